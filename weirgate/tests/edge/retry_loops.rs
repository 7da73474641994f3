//! `Retry::start`, and delays from outside, which `run` and the loop must treat alike.

use std::future::ready;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirgate::{Retry, RetryBudget, timeout};

use crate::support::{ms, on_paused_clock};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// When a call that always fails and asks for `asked` is tried, and last when it gives up, in ms.
async fn times(asked: Option<Duration>, before: Option<u64>, until: u64) -> Vec<u128> {
    let budget = RetryBudget::unlimited();
    let retry = || {
        Retry::new([10, 100].map(ms), &budget)
            .before(before.map(|before| Instant::now() + ms(before)))
            .until(sleep(ms(until)))
    };

    let (start, mut ran) = (Instant::now(), Vec::new());
    let call = || {
        ran.push(start.elapsed().as_millis());
        ready(Err::<(), _>(asked))
    };
    let run = retry().run(call).delay_from(|&asked| asked).when(|_| true);
    assert_eq!(run.await, Err(asked));
    ran.push(start.elapsed().as_millis());

    let (start, mut looped, mut tries) = (Instant::now(), vec![0], retry().start());
    while tries.again_after(asked).await {
        looped.push(start.elapsed().as_millis());
    }
    looped.push(start.elapsed().as_millis());
    assert_eq!(ran, looped);
    ran
}

#[test]
fn an_asked_delay_lengthens_the_next_delay_and_uses_it_up() {
    on_paused_clock(async {
        assert_eq!(times(None, None, 999).await, [0, 10, 110, 110]);
        assert_eq!(times(Some(ms(0)), None, 999).await, [0, 10, 110, 110]);
        assert_eq!(times(Some(ms(50)), None, 999).await, [0, 50, 150, 150]);
    });
}

#[test]
fn an_asked_delay_counts_for_five_minutes_at_most() {
    on_paused_clock(async {
        for asked in [YEAR, Duration::MAX] {
            let times = times(Some(asked), None, 999_999).await;
            assert_eq!(times, [0, 300_000, 600_000, 600_000]);
        }
    });
}

#[test]
fn an_asked_delay_defeats_neither_before_nor_until() {
    on_paused_clock(async {
        assert_eq!(times(Some(YEAR), Some(500), 999).await, [0, 0]);
        assert_eq!(times(Some(ms(300)), Some(500), 999).await, [0, 300, 300]);
        assert_eq!(times(Some(YEAR), None, 999).await, [0, 999]);
    });
}

#[test]
fn a_loop_that_has_given_up_stays_so() {
    on_paused_clock(async {
        // An `async` block panics if it is polled after its end.
        let budget = RetryBudget::new(0.5, 0);
        let mut stopped = Retry::new([ms(1); 9], &budget).until(async {}).start();
        assert!(!stopped.again().await && !stopped.again().await);

        let budget = RetryBudget::new(0.5, 0);
        let mut denied = Retry::new([ms(1); 9], &budget).start();
        assert!(!denied.again().await);
        budget.count_first_try();
        assert!(!denied.again().await);
        assert_eq!((budget.available(), budget.denied()), (1, 1));
    });
}

#[test]
fn a_dropped_wait_has_spent_its_delay() {
    on_paused_clock(async {
        let mut tries = Retry::new([100, 5].map(ms), &RetryBudget::unlimited()).start();
        let start = Instant::now();
        assert!(timeout(ms(10), tries.again()).await.is_err());
        assert!(tries.again().await && !tries.again().await);
        assert_eq!(start.elapsed(), ms(15));
    });
}

#[test]
fn a_loop_over_borrowed_delays_can_be_spawned_and_an_unlimited_budget_stays_so() {
    on_paused_clock(async {
        let task = tokio::spawn(async {
            let (budget, delays) = (RetryBudget::unlimited(), vec![0; 10_000]);
            let mut tries = Retry::new(delays.iter().map(|&delay| ms(delay)), &budget).start();
            let mut count = 0;
            while tries.again().await {
                tries.nest(async { count += 1 }).await;
            }
            (count, budget.available())
        });
        assert_eq!(task.await.unwrap(), (10_000, u64::MAX));
    });
}
