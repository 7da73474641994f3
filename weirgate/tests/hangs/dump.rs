use std::future::pending;
use std::sync::mpsc;
use std::time::Duration;

use futures::{StreamExt, stream};
use weirgate::dump::{Entry, Kind};
use weirgate::{FlowExt, dump, scope};

use crate::events::{named, on_both_flavours, sleep, until};

fn entry(name: &str) -> Option<Entry> {
    dump()
        .entries
        .into_iter()
        .find(|it| it.name.as_deref() == Some(name))
}

fn outline(entry: &Entry) -> String {
    assert_eq!(entry.site.map(|site| site.file()), Some(file!()), "{entry}");
    let children = String::from_iter(entry.children.iter().map(outline));
    format!("({} {}{children})", entry.count, entry.kind.as_str())
}

#[test]
fn the_tree_folds_equal_siblings_and_has_only_the_users_sites() {
    on_both_flavours(async || {
        let name = format!("tree {:?}", std::thread::current().id());
        let limiter = named(&name, 3, 8);
        let work = || async {
            let body = scope(async |s| {
                s.fork(pending::<Result<(), ()>>());
                s.spawn(async {
                    stream::iter(0..2)
                        .map_concurrent(2, |_| pending::<()>())
                        .next()
                        .await;
                    Ok(())
                });
                Ok(())
            });
            body.timeout(Duration::from_secs(100)).await
        };
        let jobs = [(); 5].map(|()| limiter.request().key("secret").submit(work()));
        let tree = "(1 limiter(3 task(3 scope(3 task(3 map(6 task))))))";
        until(|| outline(&entry(&name).unwrap()) == tree).await;

        let entry = entry(&name).unwrap();
        let (load, scopes) = (entry.load.unwrap(), &entry.children[0].children[0]);
        assert_eq!((load.used, load.limit, load.waiting), (3, 3, 2));
        assert!(scopes.deadline_in.is_some_and(|it| it.as_secs() > 60));
        assert!(!dump().to_string().contains("secret"));
        drop(jobs);
    });
}

#[test]
fn a_dump_is_taken_while_the_runtime_is_blocked() {
    let (limiter, (go, blocked)) = (named("blocked", 2, 0), mpsc::channel::<()>());
    let runtime = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        runtime.block_on(async {
            let _job = limiter.submit(pending::<()>());
            _ = limiter.run(async { blocked.recv() }).await;
        });
    });
    while entry("blocked").unwrap().load.unwrap().used < 2 {
        std::thread::yield_now();
    }
    let holders = entry("blocked").unwrap().children;
    let mut kinds = Vec::from_iter(holders.iter().map(|it| (it.kind, it.site.is_some())));
    kinds.sort();
    assert_eq!(kinds, [(Kind::Task, true), (Kind::Run, false)]);
    drop(go);
    runtime.join().unwrap();
}

#[tokio::test]
async fn what_has_ended_is_gone_and_a_name_cannot_forge_a_line() {
    let limiter = named("two\nlines", 1, 0);
    limiter.run(sleep(1)).await.unwrap();
    assert!(dump().to_string().contains(r#"limiter "two\nlines""#));
    assert_eq!(entry("two\nlines").unwrap().children, []);
    drop(limiter);
    until(|| entry("two\nlines").is_none()).await;
}
