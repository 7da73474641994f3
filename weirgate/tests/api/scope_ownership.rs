//! Nothing outlives a scope: not after a failure, a panic or a drop, nor through a handle.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::thread;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use weirgate::{Limiter, Outcome, Scope, first_success, scope, supervised, timeout};

use crate::scope::{Done, Error, Way, after, each_way, each_way_paused, never, timed};
use crate::support::*;

const USED_AFTER_END: &str = "this `Scope` handle was used after its scope had ended";

async fn panic_of(future: impl Future) -> String {
    let Err(payload) = AssertUnwindSafe(future).catch_unwind().await else {
        panic!("there was no panic");
    };
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.unwrap_or_else(|| *payload.downcast().unwrap())
}

async fn explode(delay: u64) -> Done {
    after(delay, Ok(())).await?;
    panic!("boom")
}

/// Is counted by `alive` until the end of a drop that is slow enough for an owner to overtake.
fn slow_to_drop(alive: &Gauge) -> (OnDrop, OnDrop) {
    (on_drop(|| thread::sleep(ms(2))), alive.enter())
}

/// Scopes within scopes, with `2^depth` leaves that never end.
fn tree(way: Way, depth: u32, alive: Gauge) -> BoxFuture<'static, Done> {
    if depth == 0 {
        return Box::pin(async move {
            let _alive = slow_to_drop(&alive);
            never().await
        });
    }
    Box::pin(scope(async move |s| {
        way.start(&s, tree(Way::Spawn, depth - 1, alive.clone()));
        way.start(&s, tree(way, depth - 1, alive));
        Ok(())
    }))
}

#[test]
fn no_descendant_is_alive_when_a_scope_has_failed() {
    each_way(async |way| {
        let alive = Gauge::default();
        let failed = scope(async |s| {
            way.start(&s, tree(way, 3, alive.clone()));
            until(|| alive.now() == 8).await;
            Done::Err("outer")
        });
        assert_eq!((failed.await, alive.now()), (Err("outer"), 0));
    });
}

#[test]
fn the_enclosing_owner_waits_for_the_children_of_a_dropped_scope() {
    each_way(async |way| {
        let alive = Gauge::default();
        let owner = timeout(ms(60_000), async {
            tokio::select! {
                _ = tree(way, 3, alive.clone()) => unreachable!(),
                () = until(|| alive.now() == 8) => {}
            }
        });
        assert_eq!((owner.await, alive.now()), (Ok(()), 0));
    });
}

#[test]
fn a_dropped_scope_with_no_owner_cancels_its_children_and_gives_no_grace() {
    each_way(async |way| {
        let child = Probe::default();
        let body = async |s| way.start(&s, child.watch(never())).map(Done::Ok).await;
        let dropped = waiting(scope(body).grace(ms(60_000)));
        until(|| child.was_started()).await;
        drop(dropped);
        until(|| child.was_dropped()).await;
    });
}

#[test]
fn a_scope_that_succeeds_waits_for_the_work_that_a_child_cancelled() {
    each_way(async |way| {
        let alive = Gauge::default();
        let watched = alive.clone();
        let done = scope(async |s| {
            way.start(&s, async move {
                let _task = Limiter::new(1, 0).submit(tree(way, 1, watched.clone()));
                until(|| watched.now() == 2).await;
                Ok(())
            });
            Ok(())
        });
        assert_eq!((done.await, alive.now()), (Ok(()), 0));
    });
}

#[test]
fn a_scope_that_fails_waits_for_the_work_in_the_value_that_it_discards() {
    each_way(async |way| {
        let alive = Gauge::default();
        let failed = scope(async |s| {
            let task = Limiter::new(1, 0).submit(tree(way, 0, alive.clone()));
            until(|| alive.now() == 1).await;
            way.start(&s, after(1, Done::Err("late")));
            Ok(task)
        });
        assert_eq!((failed.await.err(), alive.now()), (Some("late"), 0));
    });
}

#[test]
fn a_panic_resumes_in_the_parent_without_waiting_for_a_slow_sibling() {
    each_way_paused(async |way| {
        let all = scope(async |s| {
            way.start(&s, explode(10));
            way.start(&s, after(3_600_000, Ok(())));
            Ok(())
        });
        assert_eq!(timed(panic_of(all)).await, ("boom".into(), 10));

        let first = first_success(async |s| {
            way.start(&s, explode(10));
            way.start(&s, after(3_600_000, Ok(())));
        });
        assert_eq!(timed(panic_of(first)).await, ("boom".into(), 10));
    });
}

#[test]
fn a_panic_in_a_body_or_a_child_resumes_only_when_the_rest_is_gone() {
    each_way(async |way| {
        for is_in_body in [true, false] {
            let alive = Gauge::default();
            let panicking = scope(async |s| {
                way.start(&s, tree(way, 1, alive.clone()));
                until(|| alive.now() == 2).await;
                match is_in_body {
                    true => explode(0).await,
                    false => way.start(&s, explode(0)).map(Done::Ok).await,
                }
            });
            assert_eq!((panic_of(panicking).await, alive.now()), ("boom".into(), 0));
        }
    });
}

#[test]
fn a_panic_in_the_drop_of_a_cancelled_child_outranks_the_error() {
    each_way(async |way| {
        let sibling = Probe::default();
        let failed = scope(async |s| {
            let bomb = hold_forever(on_drop(|| panic!("in drop")));
            way.start(&s, bomb.map(Ok));
            way.start(&s, sibling.watch(never()));
            until(|| sibling.was_started()).await;
            Done::Err("body")
        });
        assert_eq!(panic_of(failed).await, "in drop");
        assert!(sibling.was_dropped());
    });
}

#[test]
fn a_supervised_panic_in_a_poll_or_a_drop_is_an_outcome() {
    each_way(async |way| {
        let outcomes = supervised(async |s| {
            way.start(&s, explode(0)).await;
            let bomb = hold_forever(on_drop(|| panic!("in drop")));
            way.start(&s, bomb.map(Ok)).cancel();
            way.start(&s, after(1, Ok(())));
        });
        let [Outcome::Panicked(a), Outcome::Panicked(b), Outcome::Ok(())] = &outcomes.await[..]
        else {
            panic!("wrong outcomes");
        };
        assert_eq!((a.message(), b.message()), ("boom", "in drop"));
    });
}

#[test]
fn a_child_started_after_the_decision_is_dropped_unstarted() {
    each_way(async |way| {
        let late = Probe::default();
        let failed = scope(async |s: Scope<'static, Error>| {
            let work = late.watch(never());
            let _starter = on_drop(move || drop(way.start(&s, work)));
            never().await
        });
        assert!(failed.timeout(ms(1)).await.is_err());
        assert!(late.was_dropped() && !late.was_started());
    });
}

#[test]
fn a_late_fork_may_panic_in_its_drop_while_the_scope_ends() {
    on_paused_clock(async {
        let (send, handle) = oneshot::channel();
        let outcomes = supervised(async |s: Scope<'static, Error, _>| {
            send.send((s.fork(never()), s)).unwrap();
        });
        let mut in_grace = waiting(outcomes.timeout(ms(1)).grace(ms(100)));
        tokio::time::sleep(ms(2)).await;
        assert!(in_grace.poll().is_pending());
        let ((last, s), in_grace) = (handle.await.unwrap(), Mutex::new(in_grace));

        let (send, ended) = oneshot::channel();
        let bomb = on_drop(move || {
            last.cancel();
            send.send(in_grace.into_inner().unwrap().output()).unwrap();
            panic!("in drop");
        });
        s.fork(hold_forever(bomb).map(Ok));
        assert_eq!(
            ended.await.unwrap(),
            [Outcome::Cancelled, Outcome::Cancelled]
        );
    });
}

#[test]
fn a_handle_used_after_its_scope_panics_and_says_why() {
    each_way(async |way| {
        for result in [Ok(()), Err("failed")] {
            let mut handle = None;
            let ended = scope(async |s| {
                handle = Some(s);
                result
            });
            assert_eq!(ended.limit(1).await, result);
            let s = handle.unwrap();
            let start = async { drop(way.start(&s, never())) };
            assert_eq!(panic_of(start).await, USED_AFTER_END);
            assert_eq!(panic_of(s.ready()).await, USED_AFTER_END);
        }
    });
}

#[test]
fn a_wait_for_ready_outside_the_scope_panics_when_the_scope_ends() {
    each_way(async |way| {
        let mut outsider = None;
        let failed = scope(async |s: Scope<'static, Error>| {
            way.start(&s, never());
            outsider = Some(waiting(panic_of(async move { s.ready().await })));
            Done::Err("failed")
        });
        assert_eq!(failed.limit(1).await, Err("failed"));
        assert_eq!(outsider.unwrap().output(), USED_AFTER_END);
    });
}

#[test]
fn a_child_carried_out_of_a_scope_keeps_its_value() {
    each_way(async |way| {
        let child = scope(async |s| Ok(way.start(&s, after(1, Ok(7))))).await;
        assert_eq!(child.unwrap().await, 7);
    });
}

#[test]
fn a_child_awaited_outside_a_scope_that_fails_or_is_dropped_panics() {
    each_way(async |way| {
        for is_dropped in [false, true] {
            let (send, outsider) = oneshot::channel();
            let ending = scope(async |s| {
                _ = send.send(tokio::spawn(panic_of(way.start(&s, never()))));
                after(2, Done::Err("failed")).await
            });
            match is_dropped {
                true => drop(waiting(ending)),
                false => assert_eq!(ending.await, Err("failed")),
            }
            let message = outsider.await.unwrap().await.unwrap();
            assert!(message.contains("its scope ended before it did"));
        }
    });
}

#[test]
fn a_runtime_that_shuts_down_drops_its_scopes_and_their_children() {
    for runtime in [current_thread, multi_thread] {
        without_hanging("shutdown", move || {
            let (runtime, alive) = (runtime(), Gauge::default());
            runtime.spawn(tree(Way::Fork, 3, alive.clone()));
            runtime.block_on(until(|| alive.now() == 8));
            drop(runtime);
            assert_eq!(alive.now(), 0);
        });
    }
}

#[test]
fn a_scope_that_outlives_the_runtime_of_its_children_does_not_hang() {
    let held = Arc::new(());
    let work = || hold_forever(held.clone()).map(Done::Ok);
    let runtime = current_thread();
    let entered = runtime.enter();
    let all = waiting(panic_of(scope(async |s| {
        s.spawn(work()).map(Done::Ok).await
    })));
    let each = waiting(supervised(async |s| (0..2).for_each(|_| _ = s.spawn(work()))).limit(1));
    drop(entered);
    drop(runtime);

    assert!(all.output().contains("its runtime shut down"));
    assert_eq!(each.output(), [Outcome::Cancelled, Outcome::Cancelled]);
    assert_eq!(Arc::strong_count(&held), 1);
}
