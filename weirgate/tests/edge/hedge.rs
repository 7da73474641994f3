use std::future::pending;

use tokio::time::{Instant, sleep};
use weirgate::{RetryBudget, TaskGroup, hedge};

use crate::support::{Probe, ms, on_both_runtimes, on_paused_clock, until};

/// When a call ends, in ms from its start, and how.
type Ending = (u64, Result<char, char>);

async fn hedged_at_100(budget: &RetryBudget, tries: [Ending; 2]) -> Ending {
    let (start, mut tries) = (Instant::now(), tries.into_iter());
    let result = hedge(ms(100), budget, || {
        let (takes, result) = tries.next().expect("a third try");
        async move {
            sleep(ms(takes)).await;
            result
        }
    });
    let result = result.await;
    (start.elapsed().as_millis() as u64, result)
}

#[test]
fn the_first_success_wins_or_else_the_last_error() {
    on_paused_clock(async {
        let (a, b) = ('a', 'b');
        for (tries, expected, cost) in [
            ([(50, Ok(a)), (1, Ok(b))], (50, Ok(a)), 0),
            ([(50, Err(a)), (1, Ok(b))], (50, Err(a)), 0),
            ([(100, Ok(a)), (1, Ok(b))], (100, Ok(a)), 0),
            ([(500, Ok(a)), (10, Ok(b))], (110, Ok(b)), 1),
            ([(150, Ok(a)), (500, Ok(b))], (150, Ok(a)), 1),
            ([(150, Err(a)), (500, Ok(b))], (600, Ok(b)), 1),
            ([(500, Ok(a)), (10, Err(b))], (500, Ok(a)), 1),
            ([(500, Err(a)), (10, Err(b))], (500, Err(a)), 1),
            ([(150, Err(a)), (90, Err(b))], (190, Err(b)), 1),
        ] {
            let budget = RetryBudget::new(0.0, 5);
            assert_eq!(hedged_at_100(&budget, tries).await, expected, "{tries:?}");
            assert_eq!(budget.available(), 5 - cost, "{tries:?}");
        }
    });
}

const SLOW_THEN_FAST: [Ending; 2] = [(500, Ok('a')), (10, Ok('b'))];

#[test]
fn a_second_try_has_to_be_earned() {
    on_paused_clock(async {
        let budget = RetryBudget::new(0.5, 0);
        assert_eq!(hedged_at_100(&budget, SLOW_THEN_FAST).await.1, Ok('a'));
        assert_eq!(hedged_at_100(&budget, SLOW_THEN_FAST).await.1, Ok('b'));
        assert_eq!(budget.denied(), 1);
    });
}

#[test]
fn work_that_is_winding_up_starts_no_second_try() {
    on_paused_clock(async {
        let (group, budget) = (TaskGroup::new(), RetryBudget::new(0.0, 5));
        let task = group.spawn(async move { hedged_at_100(&budget, SLOW_THEN_FAST).await });
        group.shutdown(ms(5_000)).await;
        assert_eq!(task.await, Ok((500, Ok('a'))));
    });
}

#[test]
fn the_losers_tasks_are_gone_when_a_hedge_returns() {
    on_both_runtimes!(async {
        let (group, loser) = (TaskGroup::new(), Probe::default());
        let mut tries = 0;
        let call = || {
            tries += 1;
            let (is_first, group, loser) = (tries == 1, &group, &loser);
            async move {
                if is_first {
                    return group.spawn(loser.watch(pending())).await;
                }
                until(|| loser.was_started()).await;
                Ok(7)
            }
        };
        assert_eq!(hedge(ms(0), &RetryBudget::new(0.0, 1), call).await, Ok(7));
        assert!(loser.was_dropped());
    });
}
