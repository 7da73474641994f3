use std::future::{Ready, ready};
use std::iter::repeat;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep};
use weirgate::{Retry, RetryBudget, TaskGroup, timeout};

use crate::support::{ms, on_both_runtimes, on_paused_clock};

/// A call that always fails, with the ms since it was made.
fn failing() -> impl FnMut() -> Ready<Result<(), u128>> {
    let start = Instant::now();
    move || ready(Err(start.elapsed().as_millis()))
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
        assert_eq!(timeout(ms(150), retry).await, Ok(Err(100)));
        let retry = Retry::new([Duration::MAX], &budget).run(failing());
        assert_eq!(retry.await, Err(0));
        assert_eq!((start.elapsed(), budget.available()), (ms(100), 8));
    });
}

#[test]
fn winding_up_ends_a_delay_with_the_last_error() {
    on_paused_clock(async {
        let (group, start) = (TaskGroup::new(), Instant::now());
        let delays = [10, 60_000].map(ms);
        let task = group.spawn(async move { Retry::new(delays, &ample()).run(failing()).await });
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
