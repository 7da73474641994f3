//! Groups and pools in the dump, and their warnings.

use std::future::pending;
use std::sync::mpsc::channel;

use tokio::runtime::Handle;
use weirgate::dump::{Entry, Kind};
use weirgate::{Pool, TaskGroup, context, dump};

use crate::support::{ms, on_paused_clock};
use crate::warnings::Warnings;

fn is_at(entry: &Entry, line: u32) -> bool {
    entry.site.map(|it| (it.file(), it.line())) == Some((file!(), line))
}

fn made_at(kind: Kind, line: u32) -> Option<Entry> {
    let mut entries = dump().entries.into_iter();
    entries.find(|it| it.kind == kind && is_at(it, line))
}

#[test]
fn every_way_to_make_a_group_or_a_pool_shows_the_callers_line() {
    on_paused_clock(async {
        let groups = [
            (TaskGroup::new(), line!()),
            (TaskGroup::default(), line!()),
            (TaskGroup::on(Handle::current()), line!()),
            (TaskGroup::with_threads("own", 1).unwrap(), line!()),
            (TaskGroup::builder().name("built").build(), line!()),
        ];
        for (group, line) in groups {
            assert!(made_at(Kind::Group, line).is_some(), "{}", dump());
            drop(group);
            assert_eq!(made_at(Kind::Group, line), None);
        }
        let pools = [
            (Pool::blocking(1, 0), line!()),
            (Pool::blocking_builder(1, 0).build(), line!()),
            #[cfg(feature = "rayon")]
            (Pool::cpu(0), line!()),
            #[cfg(feature = "rayon")]
            (Pool::cpu_builder(0).name("cpu").build(), line!()),
        ];
        for (_pool, line) in pools {
            assert!(made_at(Kind::Pool, line).is_some(), "{}", dump());
        }
    });
}

#[test]
fn the_dump_shows_a_groups_tasks_at_the_callers_lines() {
    on_paused_clock(async {
        let (group, line) = (TaskGroup::builder().name("workers").build(), line!());
        let (_spawned, spawn_line) = (group.spawn(pending::<()>()), line!());
        let work = pending::<Result<(), String>>;
        let (_kept, supervise_line) = (group.supervise("index", [], work), line!());
        tokio::task::yield_now().await;

        let entry = made_at(Kind::Group, line).unwrap();
        assert_eq!(entry.name.as_deref(), Some("workers"));
        assert_eq!((entry.running, entry.children.len()), (Some(2), 2));
        for line in [spawn_line, supervise_line] {
            assert!(entry.children.iter().any(|it| is_at(it, line)), "{entry:?}");
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_runs_out_of_time_warns_once_of_the_tasks_that_are_left() {
    let warnings = Warnings::listen();
    let clean = TaskGroup::new();
    clean.spawn(context::cancelled()).detach();
    clean.shutdown(ms(100)).await;
    assert_eq!(warnings.try_next(), None);

    let group = TaskGroup::builder().name("workers").build();
    group.spawn(context::cancelled()).detach();
    let (_stuck, line) = ([(); 3].map(|()| group.spawn(pending::<()>())), line!());
    tokio::join!(group.shutdown(ms(100)), group.shutdown(ms(100)));

    let warning = warnings.next();
    let holders = format!("holders=3 x task ({}:{line})  ", file!());
    assert!(warning.contains(r#"group "workers" ("#), "{warning}");
    assert!(warning.contains(&holders), "{warning}");
    assert!(!warning.contains(" | "), "{warning}");
    assert_eq!(warnings.try_next(), None);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_stalls_names_the_job_on_its_thread() {
    let warnings = Warnings::listen();
    let builder = Pool::blocking_builder(1, 1).name("files");
    let pool = builder.stall_after(ms(20)).build();
    let (_release, released) = channel::<()>();
    let (_stuck, line) = (pool.submit(move || released.recv()), line!());
    let _queued = pool.submit(|| ());

    let warning = warnings.next();
    assert!(warning.contains(r#"pool "files" ("#), "{warning}");
    assert!(
        warning.contains(&format!("{}:{line}", file!())),
        "{warning}"
    );
}
