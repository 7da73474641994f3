//! A scope's limit, the slots that waiting children lend, and `ready`.

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::yield_now;
use tokio::time::sleep;
use weirgate::{Scope, scope};

use crate::scope::{Done, Error, Way, after, each_way, each_way_paused, timed};
use crate::support::*;

async fn busy(running: Gauge) -> Done {
    let _running = running.enter();
    yield_now().await;
    Ok(())
}

#[test]
fn no_child_starts_after_a_failure() {
    each_way_paused(async |way| {
        let children: Vec<_> = (0..100).map(|_| Probe::default()).collect();
        let failed = scope(async |s| {
            way.start(&s, children[0].watch(after(10, Done::Err("first"))));
            for child in &children[1..] {
                way.start(&s, child.watch(after(100, Ok(()))));
            }
            Ok(())
        });
        assert_eq!(timed(failed.limit(2)).await, (Err("first"), 10));
        let started = children.iter().filter(|child| child.was_started());
        assert_eq!(started.count(), 2);
        assert!(children.iter().all(Probe::was_dropped));
    });
}

#[test]
fn forks_and_spawns_share_one_limit_in_fork_order() {
    on_paused_clock(async {
        let ends = scope(async |s| {
            let start = tokio::time::Instant::now();
            let ways = [Way::Fork, Way::Spawn, Way::Spawn].repeat(2).into_iter();
            let work = move || after(100, Ok(())).map(move |_| Ok(start.elapsed().as_millis()));
            let children: Vec<_> = ways.map(|way| way.start(&s, work())).collect();
            Ok(futures::future::join_all(children).await)
        });
        assert_eq!(ends.limit(2).await, Ok(vec![100, 100, 200, 200, 300, 300]));
    });
}

#[test]
#[should_panic(expected = "`limit` must be at least 1")]
fn a_limit_of_zero_panics_at_the_call() {
    drop(scope(async |_| Done::Ok(())).limit(0));
}

#[test]
fn the_largest_limit_has_room_to_lend() {
    each_way(async |way| {
        let leaves = scope(|s| count_leaves(way, s, 3, Gauge::default()));
        assert_eq!(leaves.limit(usize::MAX).await, Ok(8));
    });
}

fn count_leaves(
    way: Way,
    s: Scope<'static, Error>,
    depth: u32,
    running: Gauge,
) -> BoxFuture<'static, Result<u32, Error>> {
    Box::pin(async move {
        if depth == 0 {
            return busy(running).await.map(|()| 1);
        }
        let half = || way.start(&s, count_leaves(way, s.clone(), depth - 1, running.clone()));
        let (left, right) = (half(), half());
        let leaves = left.await + right.await;
        busy(running).await.map(|()| leaves)
    })
}

#[test]
fn a_child_lends_its_slot_while_it_awaits_another_and_takes_it_back() {
    each_way(async |way| {
        for limit in [1, 3] {
            let running = Gauge::default();
            let leaves = scope(|s| count_leaves(way, s, 8, running.clone()));
            assert_eq!(leaves.limit(limit).await, Ok(256));
            assert!(running.peak() <= limit, "{} ran", running.peak());
        }
    });
}

#[test]
fn a_child_that_is_cancelled_while_it_lends_leaves_the_limit_as_it_was() {
    each_way_paused(async |way| {
        let done = scope(async |s: Scope<'static, Error>| {
            let handle = s.clone();
            let lender = async move { way.start(&handle, after(100, Ok(()))).map(Done::Ok).await };
            let lender = way.start(&s, lender);
            after(10, Ok(())).await?;
            lender.cancel();
            way.start(&s, after(100, Ok(())));
            way.start(&s, after(100, Ok(())));
            Ok(())
        });
        assert_eq!(timed(done.limit(1)).await, (Ok(()), 300));
    });
}

/// Starts children for as long as `ready` lets it. `alive` counts the unstarted ones too.
async fn produce(way: Way, s: Scope<'static, Error>, alive: Gauge) -> Done {
    for _ in 0..3_000 {
        s.ready().await;
        let alive = alive.enter();
        way.start(&s, async move {
            let _alive = alive;
            yield_now().await;
            Ok(())
        });
    }
    Ok(())
}

#[test]
fn ready_keeps_a_body_from_piling_up_children() {
    each_way(async |way| {
        let alive = Gauge::default();
        let done = scope(|s| produce(way, s, alive.clone()));
        assert_eq!(done.limit(4).await, Ok(()));
        assert!(alive.peak() <= 4, "{} were alive", alive.peak());
    });
}

#[test]
fn ready_keeps_unstarted_forks_from_piling_up_without_a_limit() {
    on_both_runtimes!(async {
        let unstarted = Gauge::default();
        let done = scope(async |s| {
            for _ in 0..10_000 {
                s.ready().await;
                let unstarted = unstarted.enter();
                s.fork(async move {
                    drop(unstarted);
                    busy(Gauge::default()).await
                });
            }
            Ok(())
        });
        assert_eq!(done.await, Ok(()));
        assert!(unstarted.peak() <= 128, "{} waited", unstarted.peak());
    });
}

#[test]
fn a_child_lends_its_slot_while_it_awaits_ready() {
    each_way(async |way| {
        let alive = Gauge::default();
        let done = scope(async |s| {
            way.start(&s, produce(way, s.clone(), alive.clone()))
                .map(Done::Ok)
                .await
        });
        assert_eq!(done.limit(1).await, Ok(()));
        assert_eq!(alive.peak(), 1);
    });
}

#[test]
fn a_child_lends_its_slot_while_a_scope_inside_it_awaits_ready() {
    each_way(async |way| {
        let alive = Gauge::default();
        let done = scope(async |s| {
            let producer = produce(way, s.clone(), alive.clone());
            way.start(&s, scope(|_| producer)).map(Done::Ok).await
        });
        assert_eq!(done.limit(1).await, Ok(()));
        assert_eq!(alive.peak(), 1);
    });
}

#[test]
fn a_child_that_has_stopped_waiting_for_a_sibling_keeps_its_slot() {
    on_paused_clock(async {
        let running = Gauge::default();
        let work = async |duration| {
            let _running = running.enter();
            sleep(duration).await;
            Ok::<_, ()>(())
        };
        let done = scope(async |s| {
            let mut sibling = s.fork(work(ms(1000)));
            s.fork(async {
                assert!(weirgate::timeout(ms(10), &mut sibling).await.is_err());
                let result = work(ms(100)).await;
                drop(sibling);
                result
            });
            sleep(ms(20)).await;
            s.fork(work(ms(10)));
            Ok(())
        });
        assert_eq!(done.limit(2).await, Ok(()));
        assert_eq!(running.peak(), 2);
    });
}
