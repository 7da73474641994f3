//! A `Task` owns its work, and the Tokio tasks beneath it stay out of sight.

use std::future::pending;
use std::thread;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use weirgate::{Limiter, Rejected, Task, TaskError};

use crate::limiter::load;
use crate::support::*;

#[test]
fn a_task_runs_without_being_awaited() {
    on_both_runtimes!(async {
        let task = Limiter::new(1, 0).submit(async { 7 });
        until(|| task.is_finished()).await;
        assert_eq!(task.await, Ok(7));
    });
}

#[test]
fn a_finished_task_has_given_back_its_permit() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        for i in 0..5_000 {
            let task = limiter.submit(async move { i });
            until(|| task.is_finished()).await;
            assert_eq!(task.await, Ok(i));
        }
    });
}

#[test]
fn a_task_wakes_its_newest_waker() {
    on_both_runtimes!(async {
        let (send, receive) = oneshot::channel();
        let mut task = waiting(Limiter::new(1, 0).submit(receive));
        assert!(task.poll().is_pending());
        send.send(7).unwrap();
        until(|| task.is_woken()).await;
        assert_eq!(task.output(), Ok(Ok(7)));
    });
}

#[test]
fn dropping_a_task_cancels_its_work() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        let (running, queued) = (Probe::default(), Probe::default());
        let first = limiter.submit(running.watch(pending::<()>()));
        let second = limiter.submit(queued.watch(pending::<()>()));
        until(|| running.was_started()).await;

        drop((second, first));
        limiter.idle().await;
        assert!(running.was_dropped() && queued.was_dropped() && !queued.was_started());
        let totals = limiter.stats().totals;
        assert_eq!(
            (totals.aborted, totals.withdrawn, totals.completed),
            (1, 1, 0)
        );
    });
}

#[test]
fn a_detached_task_runs_to_its_end_and_its_value_is_dropped() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 2);
        let values = Gauge::default();
        for _ in 0..3 {
            let value = values.enter();
            limiter.submit(yield_now().map(|()| value)).detach();
        }
        limiter.idle().await;
        assert_eq!(limiter.stats().totals.completed, 3);
        until(|| values.now() == 0).await;
    });
}

#[test]
fn cancel_returns_once_the_work_is_dropped() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        for round in 0..1_000 {
            let (running, queued) = (Probe::default(), Probe::default());
            let first = limiter.submit(running.watch(pending::<()>()));
            let second = limiter.submit(queued.watch(pending::<()>()));
            until(|| round % 2 == 0 || running.was_started()).await;

            assert_eq!(second.cancel().await, None);
            assert!(queued.was_dropped() && !queued.was_started());
            assert_eq!(first.cancel().await, None);
            assert!(running.was_dropped());
            assert_eq!(load(&limiter), (0, 0));
        }
    });
}

#[test]
fn cancel_hands_over_the_outcome_of_a_task_that_had_ended() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let task = limiter.submit(async { 7 });
        until(|| task.is_finished()).await;
        assert_eq!(task.cancel().await, Some(Ok(7)));

        limiter.close();
        let refused = limiter.submit(async { 7 }).cancel().await;
        assert_eq!(refused, Some(Err(TaskError::Rejected(Rejected::Closed))));
    });
}

/// Work that never ends, and owns `width` tasks like itself, `depth` levels down.
fn tree(limiter: Limiter, alive: Gauge, width: usize, depth: usize) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let children = if depth == 0 { 0 } else { width };
        let child = |_| limiter.submit(tree(limiter.clone(), alive.clone(), width, depth - 1));
        hold_forever((Vec::from_iter((0..children).map(child)), alive.enter())).await;
    })
}

#[test]
fn cancel_returns_once_every_descendant_is_dropped() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(usize::MAX, 0);
        for _ in 0..100 {
            let alive = Gauge::default();
            let root = limiter.submit(tree(limiter.clone(), alive.clone(), 3, 3));
            until(|| alive.now() == 40).await;
            root.cancel().await;
            assert_eq!(alive.now(), 0);
        }
    });
}

#[test]
fn cancelling_a_long_chain_of_tasks_does_not_recurse() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(usize::MAX, 0);
        let alive = Gauge::default();
        let root = limiter.submit(tree(limiter.clone(), alive.clone(), 1, 20_000));
        until(|| alive.now() == 20_001).await;
        root.cancel().await;
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn a_task_ends_only_once_the_tasks_that_it_dropped_are_gone() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(usize::MAX, 0);
        for _ in 0..100 {
            let alive = Gauge::default();
            let (shared, gauge) = (limiter.clone(), alive.clone());
            let parent = limiter.submit(async move {
                let _child = shared.submit(tree(shared.clone(), gauge.clone(), 2, 2));
                until(|| gauge.now() == 7).await;
            });
            parent.await.unwrap();
            assert_eq!(alive.now(), 0);
        }
    });
}

#[test]
fn a_task_may_drop_its_own_handle() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let probe = Probe::default();
        let (send, own_handle) = oneshot::channel::<Task<()>>();
        let task = limiter.submit(probe.watch(async {
            drop(own_handle.await);
            pending().await
        }));
        send.send(task).unwrap();
        limiter.idle().await;
        assert!(probe.was_started() && probe.was_dropped());
    });
}

#[test]
fn tasks_that_own_each_other_still_end() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(2, 0);
        for _ in 0..1_000 {
            let [(to_a, a), (to_b, b)] = [(); 2].map(|()| {
                let (send, other) = oneshot::channel::<Task<()>>();
                (send, limiter.submit(other.map(drop)))
            });
            to_a.send(b).unwrap();
            // On another thread, `a` may have cancelled `b` already.
            _ = to_b.send(a);
            limiter.idle().await;
        }
    });
}

#[test]
fn cancel_waits_for_a_task_inside_the_value_that_nobody_will_read() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(3, 0);
        let probe = Probe::default();
        let inner = limiter.submit(probe.watch(pending::<()>()));
        let middle = limiter.submit(std::future::ready(inner));
        until(|| middle.is_finished() && probe.was_started()).await;
        limiter.submit(hold_forever(middle)).cancel().await;
        assert!(probe.was_dropped());
    });
}

#[test]
fn a_job_that_blocks_its_thread_does_not_hold_up_the_next() {
    run_guarded("multi-thread", multi_thread, async {
        let limiter = Limiter::new(2, 0);
        for _ in 0..100 {
            let (send, receive) = std::sync::mpsc::channel();
            let first =
                limiter.submit(async move { tokio::task::block_in_place(|| receive.recv()) });
            let second = limiter.submit(async move { send.send(7) });
            assert_eq!((first.await, second.await), (Ok(Ok(7)), Ok(Ok(()))));
        }
    });
}

#[test]
fn a_job_runs_on_the_runtime_where_it_was_handed_in() {
    without_hanging("two runtimes", || {
        let runtimes = [multi_thread(), multi_thread()];
        let limiter = Limiter::new(1, 20);
        let permit = limiter.try_acquire().unwrap();
        let tasks = Vec::from_iter(runtimes.iter().cycle().take(20).map(|runtime| {
            let _current = runtime.enter();
            let home = runtime.handle().id();
            limiter.submit(async move { Handle::current().id() == home })
        }));

        thread::spawn(|| drop(permit)).join().unwrap();
        assert_eq!(
            futures::executor::block_on(join_all(tasks)),
            vec![Ok(true); 20]
        );
    });
}

#[test]
fn submit_outside_a_runtime_panics_and_takes_no_permit() {
    let limiter = Limiter::new(1, 0);
    let shared = limiter.clone();
    assert!(
        thread::spawn(move || shared.submit(async {}))
            .join()
            .is_err()
    );
    assert_eq!(load(&limiter), (0, 0));
}

#[test]
fn no_tokio_task_is_left_though_the_limiter_lives() {
    on_paused_clock(async {
        let tokio_tasks = || Handle::current().metrics().num_alive_tasks();
        let before = tokio_tasks();
        let limiter = Limiter::builder(8, 64).max_wait(ms(3_600_000)).build();
        let gate = CancellationToken::new();
        let tasks = [(); 64].map(|()| limiter.submit(gate.clone().cancelled_owned()));
        sleep(ms(1)).await;
        assert!(tokio_tasks() > before);

        gate.cancel();
        join_all(tasks).await;
        sleep(ms(60_000)).await;
        assert_eq!(tokio_tasks(), before);
        assert_eq!(limiter.submit(async { 7 }).await, Ok(7));
    });
}

#[test]
fn cancel_waits_for_a_running_task_that_queued_work_owns() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        let probe = Probe::default();
        let inner = limiter.submit(probe.watch(pending::<()>()));
        let outer = limiter.submit(inner);
        until(|| probe.was_started()).await;
        outer.cancel().await;
        assert!(probe.was_dropped());
    });
}

#[test]
fn an_owner_waits_for_a_task_in_the_outcome_of_a_child_that_was_still_settling() {
    without_hanging("two runtimes", || {
        // Work on `far` is dropped only when the test drives that runtime.
        let (near, far) = (current_thread(), current_thread());
        let limiter = Limiter::new(4, 0);
        let probe = Probe::default();
        let returned = {
            let _far = far.enter();
            limiter.submit(probe.watch(pending::<()>()))
        };
        let inner = limiter.clone();
        let work = async move {
            let cancelled = inner.submit(pending::<()>());
            let (ending, ended) = oneshot::channel::<()>();
            let child = inner.submit(async move {
                drop((ending, cancelled));
                Some(returned)
            });
            let _ = ended.await;
            drop(child);
        };

        let parent = {
            let _near = near.enter();
            limiter.submit(work)
        };
        near.block_on(async {
            for _ in 0..20 {
                yield_now().await;
            }
        });
        assert!(!probe.was_dropped());
        assert!(!parent.is_finished(), "ended before the work it cancelled");
        far.block_on(until(|| probe.was_dropped()));
        assert_eq!(near.block_on(parent), Ok(()));
    });
}

#[test]
fn an_outcome_is_not_held_up_by_a_next_job_that_blocks() {
    run_guarded("multi-thread", multi_thread, async {
        let limiter = Limiter::new(1, 1);
        let (heard, hear) = std::sync::mpsc::channel();
        let first = limiter.submit(sleep(ms(20)));
        let next = limiter.submit(async move { hear.recv_timeout(ms(2_000)) });

        first.await.unwrap();
        let _ = heard.send(());
        assert_eq!(next.await, Ok(Ok(())));
    });
}

#[test]
fn a_waker_that_panics_does_not_lose_the_next_job() {
    struct Panics;
    impl std::task::Wake for Panics {
        fn wake(self: std::sync::Arc<Self>) {
            panic!("in a waker");
        }
    }
    on_paused_clock(async {
        let limiter = Limiter::new(1, 1);
        let mut first = limiter.submit(async {});
        let next = limiter.submit(async {});
        let waker = std::sync::Arc::new(Panics).into();
        let polled = first.poll_unpin(&mut std::task::Context::from_waker(&waker));
        assert!(polled.is_pending());

        assert!(tokio::time::timeout(ms(1_000), next).await.is_ok());
        assert_eq!(load(&limiter), (0, 0));
    });
}

#[test]
fn a_refused_task_reports_a_panic_in_the_drop_of_its_work() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let _permit = limiter.try_acquire().unwrap();
        let task = limiter.submit(hold_forever(on_drop(|| panic!("in drop"))));
        assert!(matches!(task.await, Err(TaskError::Panicked(it)) if it.message() == "in drop"));
        assert_eq!(limiter.stats().totals.full, 1);
    });
}

#[test]
fn a_refused_task_ends_only_once_the_task_that_its_work_owned_is_gone() {
    on_both_runtimes!(async {
        let (limiter, probe) = (Limiter::new(1, 0), Probe::default());
        let running = limiter.submit(probe.watch(pending::<()>()));
        let refused = limiter.submit(hold_forever(running));
        assert_eq!(refused.await, Err(Rejected::Full.into()));
        assert!(probe.was_dropped());
    });
}

#[test]
fn cancelling_a_refused_task_gives_its_refusal() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let _permit = limiter.try_acquire().unwrap();
        let task = limiter.submit(async {});
        assert!(task.is_finished());
        assert_eq!(task.cancel().await, Some(Err(Rejected::Full.into())));
    });
}

#[test]
fn a_chain_of_refused_work_that_submits_as_it_is_dropped_does_not_recurse() {
    fn submit_chain(limiter: Limiter, links: u64) {
        if links > 0 {
            let rest = limiter.clone();
            let guard = on_drop(move || submit_chain(rest, links - 1));
            limiter.submit(hold_forever(guard)).detach();
        }
    }
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let _permit = limiter.try_acquire().unwrap();
        submit_chain(limiter.clone(), 100_000);
        assert_eq!(limiter.stats().totals.full, 100_000);
    });
}
