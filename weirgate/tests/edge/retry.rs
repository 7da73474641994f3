use std::future::{Ready, poll_fn, ready};
use std::iter::repeat;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use tokio::sync::oneshot;
use tokio::task::coop;
use tokio::time::{Instant, sleep};
use weirgate::{DeadlineExceeded, FlowExt, Retry, RetryBudget, TaskGroup, context, timeout};

use crate::support::{ms, on_both_runtimes, on_paused_clock};

/// A call that always fails, with the ms since it was made.
fn failing() -> impl FnMut() -> Ready<Result<(), u128>> {
    let start = Instant::now();
    move || ready(Err(start.elapsed().as_millis()))
}

/// A call that fails once, and then gives the number of its tries.
fn failing_once() -> impl FnMut() -> Ready<Result<u32, ()>> {
    let mut tries = 0;
    move || {
        tries += 1;
        ready(if tries == 1 { Err(()) } else { Ok(tries) })
    }
}

fn ample() -> RetryBudget {
    RetryBudget::new(0.0, usize::MAX)
}

#[test]
fn a_budget_earns_its_ratio_exactly() {
    for (retries, tries) in [(1, 10), (1, 3), (2, 7), (29, 100), (5, 2), (0, 1)] {
        let budget = RetryBudget::new(f64::from(retries) / f64::from(tries), 0);
        let mut spent = 0;
        for tried in 1..=10_000 {
            budget.count_first_try();
            while budget.try_spend() {
                spent += 1;
            }
            assert_eq!(spent, tried * retries / tries, "{retries} in {tries}");
        }
    }
}

#[test]
fn a_healthy_spell_saves_only_the_reserve_and_threads_spend_it_once() {
    let budget = RetryBudget::new(0.5, 1_000);
    for _ in 0..10_000 {
        budget.count_first_try();
    }
    let spend = || (0..1_000).filter(|_| budget.clone().try_spend()).count();
    let spent = thread::scope(|s| [s.spawn(spend), s.spawn(spend)].map(|t| t.join().unwrap()));
    assert_eq!((spent[0] + spent[1], budget.denied()), (1_000, 1_000));
}

#[test]
#[should_panic(expected = "`ratio`")]
fn a_ratio_that_is_no_number_panics() {
    RetryBudget::new(f64::NAN, 1);
}

#[test]
fn an_outage_adds_only_the_ratio_and_the_reserve_to_the_load() {
    on_paused_clock(async {
        let budget = RetryBudget::new(0.1, 10);
        let mut calls = 0;
        for _ in 0..1_000 {
            let call = || {
                calls += 1;
                ready(Err::<(), ()>(()))
            };
            assert!(Retry::new([ms(1); 3], &budget).run(call).await.is_err());
        }
        assert_eq!(calls, 1_110);
    });
}

#[test]
fn each_delay_of_a_backon_backoff_is_slept_and_the_last_error_returned() {
    on_paused_clock(async {
        let backoff = ExponentialBuilder::new().with_min_delay(ms(125));
        let (delays, start) = (backoff.with_max_times(3).build(), Instant::now());
        assert_eq!(Retry::new(delays, &ample()).run(failing()).await, Err(875));
        assert_eq!(start.elapsed(), ms(875));
    });
}

#[test]
fn a_lasting_error_is_not_retried_or_paid_for() {
    on_paused_clock(async {
        let budget = RetryBudget::new(0.0, 10);
        let retry = Retry::new(repeat(ms(10)), &budget).run(failing());
        assert_eq!(retry.when(|&at| at < 20).await, Err(20));
        assert_eq!(budget.available(), 8);
    });
}

#[test]
fn a_delay_that_reaches_the_deadline_or_never_ends_is_not_slept_or_paid_for() {
    on_paused_clock(async {
        let (budget, start) = (RetryBudget::new(0.0, 10), Instant::now());
        let retry = Retry::new(repeat(ms(50)), &budget).run(failing());
        let retry = async { retry.before(context::deadline()).await };
        assert_eq!(timeout(ms(150), retry).await, Ok(Err(100)));
        let retry = Retry::new([Duration::MAX], &budget).run(failing());
        assert_eq!(retry.await, Err(0));
        assert_eq!((start.elapsed(), budget.available()), (ms(100), 8));
    });
}

#[test]
fn the_earliest_of_several_deadlines_holds() {
    on_paused_clock(async {
        let (budget, start) = (ample(), Instant::now());
        let retry = Retry::new([ms(50); 9], &budget).before(start + ms(120));
        let retry = retry.run(failing()).before(None).before(start + ms(300));
        assert_eq!(retry.await, Err(100));
    });
}

#[test]
fn a_timeout_around_a_retry_ends_it_with_its_own_error() {
    on_paused_clock(async {
        let budget = ample();
        let retry = Retry::new(repeat(ms(50)), &budget).run(failing());
        assert_eq!(timeout(ms(120), retry).await, Err(DeadlineExceeded));
    });
}

#[test]
fn a_consumers_timeout_does_not_end_the_retries_of_mapped_items() {
    on_paused_clock(async {
        let item = async |_| Retry::new([ms(100)], &ample()).run(failing_once()).await;
        let mut items = pin!(stream::iter(0..100).map_concurrent(16, item));
        let mut results = Vec::new();
        while results.len() < 100 {
            if let Ok(result) = timeout(ms(50), items.next()).await {
                results.push(result.unwrap());
            }
        }
        assert_eq!(results, [Ok(2); 100]);
    });
}

#[test]
fn a_flush_in_a_drain_is_retried() {
    on_paused_clock(async {
        let group = TaskGroup::new();
        let task = group.spawn(async {
            context::cancelled().await;
            Retry::new([ms(100)], &ample()).run(failing_once()).await
        });
        assert!(group.shutdown(ms(10_000)).await.is_clean());
        assert_eq!(task.await, Ok(Ok(2)));
    });
}

#[test]
fn a_signal_during_a_try_lets_it_end_and_no_retry_is_paid_for() {
    on_paused_clock(async {
        let budget = RetryBudget::new(0.0, 10);
        let (stop, stopped) = oneshot::channel();
        let mut stop = Some(stop);
        let call = || {
            stop.take().expect("a second try").send(()).unwrap();
            async {
                sleep(ms(10)).await;
                // With the task's budget used up, a channel says that it is not ready.
                poll_fn(|cx| {
                    while let Poll::Ready(unit) = coop::poll_proceed(cx) {
                        unit.made_progress();
                    }
                    Poll::Ready(Err::<(), _>("ended"))
                })
                .await
            }
        };
        let retry = Retry::new([ms(0)], &budget).until(stopped).run(call);
        assert_eq!((retry.await, budget.available()), (Err("ended"), 10));
    });
}

#[test]
fn until_ends_a_delay_with_the_last_error() {
    on_paused_clock(async {
        let (group, start) = (TaskGroup::new(), Instant::now());
        let delays = [10, 60_000].map(ms);
        let task = group.spawn(async move {
            let budget = ample();
            let retry = Retry::new(delays, &budget).run(failing());
            retry.until(context::cancelled()).await
        });
        sleep(ms(100)).await;
        group.shutdown(ms(5_000)).await;
        assert_eq!((task.await, start.elapsed()), (Ok(Err(10)), ms(100)));
    });
}

#[test]
fn retries_without_delay_borrow_in_a_spawned_task_and_yield_to_its_neighbours() {
    async fn check(is_up: &AtomicBool) -> Result<(), std::io::Error> {
        let down = || std::io::Error::other("down");
        is_up.load(SeqCst).then_some(()).ok_or_else(down)
    }

    on_both_runtimes!(async {
        let is_up = Arc::new(AtomicBool::new(false));
        let seen = is_up.clone();
        let caller = tokio::spawn(async move {
            Retry::new(repeat(0).map(ms), &ample())
                .run(|| check(&seen))
                .when(|error| error.kind() == std::io::ErrorKind::Other)
                .await
        });
        tokio::spawn(async move { is_up.store(true, SeqCst) });
        assert!(caller.await.unwrap().is_ok());
    });
}
