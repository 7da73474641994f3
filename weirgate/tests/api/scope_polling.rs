//! A scope wakes the right task, polls only what was woken, and leaves time for its neighbours.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::thread;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::{consume_budget, yield_now};
use weirgate::{DeadlineExceeded, Outcome, Scope, scope, supervised};

use crate::scope::{Done, Error, Way, after, each_way, never, timed};
use crate::support::*;

#[test]
fn a_scope_and_a_child_wake_their_newest_wakers() {
    let (send, receive) = oneshot::channel();
    let (carry, mut carried) = oneshot::channel();
    let mut parent = waiting(scope(async |s| {
        carry.send(s.fork(receive)).unwrap();
        Ok(())
    }));
    let mut child = waiting(carried.try_recv().unwrap());
    assert!(parent.poll().is_pending() && child.poll().is_pending());
    assert!(!parent.is_woken() && !child.is_woken());

    send.send(7).unwrap();
    assert_eq!((parent.output(), child.output()), (Ok(()), 7));
}

#[test]
fn only_the_fork_that_was_woken_is_polled() {
    let polls = AtomicUsize::new(0);
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..200).map(|_| oneshot::channel()).unzip();
    let mut parent = waiting(scope(async |s| {
        for mut receiver in receivers {
            let polls = &polls;
            s.fork(poll_fn(move |cx| {
                polls.fetch_add(1, SeqCst);
                std::pin::Pin::new(&mut receiver).poll(cx)
            }));
        }
        Ok(())
    }));
    assert_eq!(polls.swap(0, SeqCst), 200);
    for index in [199, 64, 0] {
        senders.remove(index).send(()).unwrap();
        assert!(parent.is_woken() && parent.poll().is_pending());
        assert_eq!(polls.swap(0, SeqCst), 1);
    }
}

#[test]
fn thousands_of_children_woken_from_another_thread_end_in_fork_order() {
    each_way(async |way| {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..5_000).map(|_| oneshot::channel()).unzip();
        let outcomes = supervised(async |s| {
            for receiver in receivers {
                way.start(&s, async { Ok(receiver.await.unwrap()) });
            }
            yield_now().await;
            let mut senders: Vec<_> = senders.into_iter().enumerate().collect();
            fastrand::Rng::with_seed(1).shuffle(&mut senders);
            thread::spawn(|| (senders.into_iter()).for_each(|(i, send)| send.send(i).unwrap()));
        });
        assert!((outcomes.await.into_iter()).eq((0..5_000).map(Outcome::Ok)));
    });
}

#[test]
fn other_threads_start_children_through_a_handle() {
    each_way(async |way| {
        let outcomes = supervised(async |s| {
            let starters = [(); 2].map(|()| {
                let (s, runtime) = (s.clone(), Handle::current());
                thread::spawn(move || {
                    let _entered = runtime.enter();
                    (0..1_000).for_each(|_| drop(way.start(&s, async { Ok(()) })));
                })
            });
            until(|| starters.iter().all(|starter| starter.is_finished())).await;
        });
        assert_eq!(outcomes.await, vec![Outcome::Ok(()); 2_000]);
    });
}

#[test]
fn a_line_of_children_that_each_start_the_next_uses_no_stack() {
    fn relay(way: Way, s: Scope<'static, Error>, left: u32) -> BoxFuture<'static, Done> {
        Box::pin(async move {
            let left = left.checked_sub(1).ok_or("the last")?;
            way.start(&s, relay(way, s.clone(), left));
            Ok(())
        })
    }
    each_way(async |way| assert_eq!(scope(|s| relay(way, s, 10_000)).await, Err("the last")));
}

/// Runs `leaf` beneath `depth` scopes, all in one task.
fn nested(depth: u32, leaf: BoxFuture<'static, Done>) -> BoxFuture<'static, Done> {
    (0..depth).fold(leaf, |inner, _| {
        Box::pin(scope(async |s| s.fork(inner).map(Done::Ok).await))
    })
}

#[test]
fn scopes_nested_deeper_than_a_task_has_budget_make_progress_and_sleep() {
    on_paused_clock(async {
        let deep = nested(140, Box::pin(after(100, Ok(()))));
        assert_eq!(timed(deep).await, (Ok(()), 100));
    });
}

/// Wakes itself until `stop` is set, and spends none of Tokio's budget.
async fn spin(stop: Arc<AtomicBool>) -> Done {
    poll_fn(|cx| {
        if stop.load(SeqCst) {
            return Poll::Ready(Ok(()));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// A flag that is set once this task has let another run.
fn set_by_neighbour() -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    let shared = flag.clone();
    tokio::spawn(async move { shared.store(true, SeqCst) });
    flag
}

#[test]
fn scopes_that_always_have_work_yield_to_their_neighbours() {
    on_both_runtimes!(async {
        for depth in [1, 6] {
            let spinning = nested(depth, Box::pin(spin(set_by_neighbour())));
            assert_eq!(spinning.await, Ok(()));
        }
        let stop = set_by_neighbour();
        while !stop.load(SeqCst) {
            scope(async |_| Done::Ok(())).await.unwrap();
        }
        let stop = set_by_neighbour();
        let forking = scope(async |s| {
            while !stop.load(SeqCst) {
                s.fork(async { Done::Ok(()) }).await;
            }
            Ok(())
        });
        assert_eq!(forking.await, Ok(()));
    });
}

#[test]
fn a_busy_body_and_busy_forks_hold_up_neither_a_sibling_nor_the_timeout() {
    async fn spend_budget() -> Done {
        loop {
            consume_budget().await;
        }
    }
    each_way(async |way| {
        let busy = |last| {
            scope(async move |s| {
                way.start(&s, spend_budget());
                way.start(&s, spin(Arc::default()));
                way.start::<(), _>(&s, last);
                spend_budget().await
            })
        };
        let failing: BoxFuture<_> = Box::pin(after(1, Err("sibling")));
        assert_eq!(busy(failing).await, Err("sibling"));
        let endless = busy(Box::pin(never())).timeout(ms(1));
        assert_eq!(endless.await, Err(DeadlineExceeded));
    });
}
