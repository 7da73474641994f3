//! A child keeps its slot, and lends it to what it awaits.

use std::future::pending;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::yield_now;
use tokio::time::sleep;
use weirgate::{DeadlineExceeded, Limiter, scope, timeout};

use crate::support::*;
use crate::ways::{Done, Handle, WAYS, Way, ends};

async fn call(calls: Gauge) -> Done {
    let _call = calls.enter();
    yield_now().await;
    Ok(())
}

#[test]
fn a_child_that_queries_while_it_awaits_a_sibling_is_still_polled() {
    async fn query(db: Limiter) -> Done {
        db.run(async { sleep(ms(1)).await })
            .await
            .map_err(|_| "refused")
    }
    on_both_runtimes!(async {
        for way in WAYS {
            let db = Limiter::new(8, 1_024);
            let work = scope(async |s| {
                for _ in 0..100 {
                    let (inner, db) = (s.clone(), db.clone());
                    way.start(&s, async move {
                        tokio::join!(way.start(&inner, query(db.clone())), query(db)).1
                    });
                }
                Ok(())
            });
            assert_eq!(work.limit(16).await, Ok(()));
            assert_eq!(db.stats().totals.completed, 200);
        }
    });
}

#[test]
fn awaiting_a_sibling_does_not_let_a_childs_other_work_pass_the_limit() {
    on_both_runtimes!(async {
        for way in WAYS {
            let calls = Gauge::default();
            let work = scope(async |s| {
                for _ in 0..1_000 {
                    let (inner, calls) = (s.clone(), calls.clone());
                    way.start(&s, async move {
                        tokio::join!(way.start(&inner, async { Ok(()) }), call(calls)).1
                    });
                }
                Ok(())
            });
            assert_eq!(work.limit(4).await, Ok(()));
            assert!((1..=4).contains(&calls.peak()), "{way:?}: {}", calls.peak());
        }
    });
}

#[test]
fn a_timeout_around_a_sibling_that_never_ends_fires() {
    on_both_runtimes!(async {
        for way in WAYS {
            let work = scope(async |s| {
                let inner = s.clone();
                way.start(&s, async move {
                    let mut sibling = way.start(&inner, pending());
                    assert_eq!(timeout(ms(5), &mut sibling).await, Err(DeadlineExceeded));
                    assert!(tokio::time::timeout(ms(5), &mut sibling).await.is_err());
                    Done::Err("timed out")
                });
                Ok(())
            });
            assert_eq!(work.limit(1).await, Err("timed out"));
        }
    });
}

#[test]
fn recursion_through_futures_unordered_goes_depth_first() {
    fn visit(way: Way, s: Handle, depth: u32, live: Gauge) -> BoxFuture<'static, Done> {
        let guard = live.enter();
        Box::pin(async move {
            let _guard = guard;
            let start = |_| way.start(&s, visit(way, s.clone(), depth - 1, live.clone()));
            let children: FuturesUnordered<_> = (0..depth.min(1) * 3).map(start).collect();
            children.count().await;
            Ok(())
        })
    }
    on_both_runtimes!(async {
        for way in WAYS {
            let live = Gauge::default();
            let work = scope(|s| visit(way, s, 7, live.clone()));
            assert_eq!(work.limit(2).await, Ok(()));
            assert!(live.peak() < 200, "{way:?}: {} of 3,280", live.peak());
        }
    });
}

#[test]
fn a_slot_is_lent_through_nested_scopes_and_submitted_jobs() {
    on_both_runtimes!(async {
        for way in WAYS {
            let calls = Gauge::default();
            let work = scope(async |outer| {
                for _ in 0..20 {
                    let (s, calls) = (outer.clone(), calls.clone());
                    let nested = scope(move |inner| {
                        way.start(&inner, async move {
                            let sibling = way.start(&s, call(calls));
                            Limiter::new(1, 0).submit(sibling).await.map_err(|_| "lost")
                        })
                        .map(Ok)
                    });
                    way.start(&outer, nested.limit(1));
                }
                Ok(())
            });
            assert_eq!((work.limit(1).await, calls.peak()), (Ok(()), 1));
        }
    });
}

#[test]
fn a_child_in_ready_does_not_deadlock_with_a_sibling_that_awaits_it() {
    on_paused_clock(async {
        for way in WAYS {
            let work = scope(async |s| {
                let inner = s.clone();
                let producer = way.start(&s, async move {
                    inner.ready().await;
                    Ok(())
                });
                way.start(&s, producer.map(Ok));
                Ok(())
            });
            assert_eq!(ends(work.limit(1)).await, Ok(()));
        }
    });
}

#[test]
fn children_that_await_ready_do_not_pass_the_limit() {
    on_paused_clock(async {
        for way in WAYS {
            let calls = Gauge::default();
            let work = scope(async |s| {
                for _ in 0..1_000 {
                    let (inner, calls) = (s.clone(), calls.clone());
                    way.start(&s, async move {
                        inner.ready().await;
                        let _call = calls.enter();
                        sleep(ms(10)).await;
                        Ok(())
                    });
                }
                Ok(())
            });
            assert_eq!((ends(work.limit(4)).await, calls.peak()), (Ok(()), 4));
        }
    });
}

#[test]
fn recursion_through_ready_keeps_few_children_alive() {
    fn crawl(way: Way, s: Handle, depth: u32, live: Gauge) -> BoxFuture<'static, Done> {
        let guard = live.enter();
        Box::pin(async move {
            let _guard = guard;
            sleep(ms(1)).await;
            for _ in 0..depth.min(1) * 4 {
                s.ready().await;
                way.start(&s, crawl(way, s.clone(), depth - 1, live.clone()));
            }
            Ok(())
        })
    }
    on_paused_clock(async {
        for way in WAYS {
            let live = Gauge::default();
            assert_eq!(
                ends(scope(|s| crawl(way, s, 7, live.clone())).limit(4)).await,
                Ok(())
            );
            assert!(live.peak() < 200, "{way:?}: {} of 21,845", live.peak());
        }
    });
}

#[test]
fn a_shared_handle_that_the_body_also_awaits_is_still_lent_a_slot() {
    on_paused_clock(async {
        let work = scope(async |s: Handle| {
            let (inner, (send, shared)) = (s.clone(), tokio::sync::oneshot::channel());
            s.fork(async move {
                let a = inner.fork(sleep(ms(10)).map(Ok)).shared();
                let b = inner.fork(async { Ok(()) }).shared();
                _ = send.send(b.clone());
                FuturesUnordered::from_iter([a, b]).count().await;
                Ok(())
            });
            shared.await.unwrap().await;
            Ok(())
        });
        assert_eq!(ends(work.limit(1)).await, Ok(()));
    });
}
