//! Work that ends in awkward ways: by its own child, in a drop, or at the end of a long line.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;
use weirgate::{Limiter, Task, TaskGroup, context, scope};

const LONG: Duration = Duration::from_secs(60);

/// A running task on the group's thread, and a count that falls to 1 after its slow drop.
fn endless(group: &TaskGroup) -> (Task<()>, Arc<()>) {
    struct Slow(#[allow(dead_code)] Arc<()>);
    impl Drop for Slow {
        fn drop(&mut self) {
            std::thread::sleep(Duration::from_millis(30));
        }
    }
    let alive = Arc::new(());
    let held = Slow(alive.clone());
    let task = group.spawn(async move {
        let _held = held;
        pending().await
    });
    (task, alive)
}

fn elsewhere() -> TaskGroup {
    TaskGroup::with_threads("elsewhere", 1).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_child_that_cancels_the_task_of_its_limited_scope_ends() {
    let group = TaskGroup::new();
    let (send, own) = oneshot::channel::<Task<_>>();
    let work = scope(async |s| {
        s.spawn(async {
            drop(own.await);
            Ok(())
        });
        s.spawn(async { Ok(()) });
        pending::<Result<(), ()>>().await
    });
    send.send(group.spawn(work.limit(1))).unwrap();
    timeout(LONG, group.idle()).await.expect("deadlock");
}

#[tokio::test(start_paused = true)]
async fn a_context_value_that_panics_in_its_drop_does_not_keep_the_slot() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in drop");
        }
    }
    let limiter = Limiter::new(1, 1);
    let (task,) = context::with_value(Bomb, async { (limiter.submit(async {}),) }).await;
    let outcome = timeout(LONG, task).await;
    assert_eq!((outcome.is_ok(), limiter.stats().active), (true, 0));
}

#[tokio::test]
async fn a_task_waits_for_the_task_that_its_context_value_owned() {
    let group = elsewhere();
    let (inner, alive) = endless(&group);
    let limiter = Limiter::new(1, 0);
    let (task,) = context::with_value(inner, async { (limiter.submit(async {}),) }).await;
    task.await.unwrap();
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[tokio::test]
async fn work_that_starts_its_successor_from_a_limited_scope_can_go_on_for_ever() {
    fn start(group: TaskGroup, left: u32) {
        let own = group.clone();
        let round = scope(async move |s| {
            s.fork(async move {
                if left > 0 {
                    start(own, left - 1);
                }
                Ok(())
            });
            Ok::<_, ()>(())
        });
        group.spawn(round.limit(1)).detach();
    }
    let group = TaskGroup::new();
    start(group.clone(), 100_000);
    group.idle().await;
    assert!(group.shutdown(LONG).await.is_clean());
}

#[tokio::test]
async fn on_ok_gives_its_error_once_the_work_that_it_cancelled_is_dropped() {
    use futures::{StreamExt, stream};
    use weirgate::FlowExt;

    let alive = Arc::new(());
    let work = async |_held| pending::<()>().await;
    let input = stream::iter([Ok(alive.clone()), Err(())]);
    let mut outputs = input.on_ok(|items| items.map_concurrent(4, work));
    assert_eq!(outputs.next().await, Some(Err(())));
    assert_eq!(Arc::strong_count(&alive), 1);
}
