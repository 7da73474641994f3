//! User code that panics, or that calls back into the limiter from a drop or a wake.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use tokio::task::yield_now;
use weirgate::{Limiter, Rejected, Task, TaskError};

use crate::limiter::load;
use crate::support::*;

#[track_caller]
fn assert_panicked(outcome: Result<(), TaskError>, message: &str) {
    match outcome {
        Err(TaskError::Panicked(panic)) => assert_eq!(panic.message(), message),
        other => panic!("expected a panic, got {other:?}"),
    }
}

#[test]
fn a_job_that_panics_reports_its_message_and_the_next_job_runs() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 3);
        let row = 7;
        let literal = limiter.submit(async { panic!("no rows") });
        let formatted = limiter.submit(async move { panic!("bad row {row}") });
        limiter.submit(async { panic!("nobody listens") }).detach();
        let next = limiter.submit(async { 7 });

        assert_panicked(literal.await, "no rows");
        assert_panicked(formatted.await, "bad row 7");
        assert_eq!(next.await, Ok(7));
        assert_eq!(load(&limiter), (0, 0));
        let totals = limiter.stats().totals;
        assert_eq!((totals.panicked, totals.completed), (3, 1));
    });
}

#[test]
fn a_panic_in_run_reaches_the_caller_and_is_counted() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let run = AssertUnwindSafe(limiter.run(async { panic!("no rows") }));
        let payload = run
            .catch_unwind()
            .await
            .map(drop::<Result<(), _>>)
            .unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"no rows"));

        let shared = limiter.clone();
        let spawned = tokio::spawn(async move { shared.run(async { panic!("no rows") }).await });
        assert!(spawned.await.unwrap_err().is_panic());
        assert_eq!(load(&limiter), (0, 0));
        assert_eq!(limiter.stats().totals.panicked, 2);
    });
}

/// Takes a job that owns `guard()` through each way of being dropped, each on a new limiter,
/// which must come to rest afterwards. A panic may reach whoever caused the drop.
async fn drop_a_job_in_every_way(guard: fn(&Limiter) -> OnDrop) {
    fn caught<T>(f: impl FnOnce() -> T) {
        _ = catch_unwind(AssertUnwindSafe(|| drop(f())));
    }
    for way in [
        "finished",
        "unread",
        "aborted",
        "refused",
        "withdrawn",
        "closed",
        "timed out",
        "shut down",
    ] {
        let max_wait = if way == "timed out" {
            ms(5)
        } else {
            Duration::MAX
        };
        let limiter = Limiter::builder(1, 2).max_wait(max_wait).build();
        let (guard, probe) = (guard(&limiter), Probe::default());
        let endless = |guard| limiter.submit(probe.watch(hold_forever(guard)));
        let filler = || limiter.submit(async {});
        let mut neighbours: Vec<Task<()>> = Vec::new();

        match way {
            "finished" => {
                let owner = poll_fn(move |_| Poll::Ready(_ = &guard));
                neighbours.extend([limiter.submit(owner), filler()]);
            }
            "unread" => {
                let task = limiter.submit(yield_now().map(|()| guard));
                neighbours.push(filler());
                caught(|| task.detach());
            }
            "aborted" => {
                let task = endless(guard);
                neighbours.push(filler());
                until(|| probe.was_started()).await;
                caught(|| task);
            }
            "shut down" => {
                neighbours.extend([endless(guard), filler()]);
                until(|| probe.was_started()).await;
                limiter.shutdown(Duration::ZERO).await;
            }
            _ => {
                let _permit = limiter.try_acquire().unwrap();
                if way == "refused" {
                    neighbours.extend([filler(), filler()]);
                    caught(|| endless(guard));
                } else {
                    neighbours.extend([endless(guard), filler()]);
                }
                match way {
                    "withdrawn" => caught(|| neighbours.remove(0)),
                    "closed" => caught(|| limiter.close()),
                    _ => until(|| probe.was_dropped()).await,
                }
            }
        }
        println!("waiting after a job was {way}");
        until(|| neighbours.iter().all(Task::is_finished)).await;
        limiter.idle().await;
    }
}

#[test]
fn a_drop_may_call_back_into_the_limiter() {
    on_both_runtimes!(drop_a_job_in_every_way(|limiter| {
        let limiter = limiter.clone();
        on_drop(move || {
            limiter.set_limit(limiter.stats().limit);
            drop(limiter.try_acquire());
            drop(limiter.submit(async {}));
            limiter.submit(async {}).detach();
        })
    }));
}

#[test]
fn a_drop_that_panics_strands_no_other_job_and_no_permit() {
    on_both_runtimes!(drop_a_job_in_every_way(|_| on_drop(|| panic!("in a drop"))));
}

#[test]
fn a_waker_may_call_back_into_the_limiter_when_woken_or_dropped() {
    struct Reentrant(Limiter);
    impl Wake for Reentrant {
        fn wake(self: Arc<Self>) {
            self.0.set_limit(1);
        }
    }
    impl Drop for Reentrant {
        fn drop(&mut self) {
            self.0.set_limit(1);
        }
    }

    without_hanging("by hand", || {
        let limiter = Limiter::new(1, 3);
        let poll = |future: std::pin::Pin<&mut _>| {
            let waker = Waker::from(Arc::new(Reentrant(limiter.clone())));
            Future::poll(future, &mut Context::from_waker(&waker))
        };
        let permit = limiter.try_acquire().unwrap();
        let (mut granted, mut cancelled) = (pin!(limiter.acquire()), pin!(limiter.acquire()));
        let mut withdrawn = Box::pin(limiter.acquire());
        for _ in 0..2 {
            for waiter in [granted.as_mut(), cancelled.as_mut(), withdrawn.as_mut()] {
                assert!(poll(waiter).is_pending());
            }
        }

        drop((withdrawn, permit));
        limiter.close();
        assert!(matches!(poll(granted), Poll::Ready(Ok(_))));
        assert!(matches!(
            poll(cancelled),
            Poll::Ready(Err(Rejected::Cancelled))
        ));
    });
}

#[test]
fn work_is_dropped_before_its_permit_passes_on() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let (send, active_at_drop) = std::sync::mpsc::channel();
        let witness = || {
            let (limiter, send) = (limiter.clone(), send.clone());
            on_drop(move || send.send(limiter.stats().active).unwrap())
        };
        let ready = |guard: OnDrop| poll_fn(move |_| Poll::Ready(_ = &guard));

        limiter.run(ready(witness())).await.unwrap();
        drop(waiting(limiter.run(hold_forever(witness()))));
        limiter.submit(ready(witness())).await.unwrap();
        limiter.submit(hold_forever(witness())).cancel().await;
        assert_eq!(Vec::from_iter(active_at_drop.try_iter()), [1; 4]);
    });
}

#[test]
fn dropping_a_long_chain_of_queued_tasks_does_not_recurse() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, usize::MAX);
        let mut last = limiter.submit(std::future::pending::<()>());
        for _ in 0..20_000 {
            last = limiter.submit(last.map(drop));
        }
        last.cancel().await;
        assert_eq!(load(&limiter), (0, 0));
    });
}
