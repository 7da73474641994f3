//! `any`, `race` and `zip`.

use std::future::pending;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use weirgate::{Rejected, Task, TaskError, TaskGroup, any, race, zip};

use crate::support::{Gauge, ms, on_both_runtimes, on_paused_clock, until, waiting};
use crate::timeout::nest;

async fn after<T>(delay: u64, value: T) -> T {
    sleep(ms(delay)).await;
    value
}

#[test]
fn any_gives_the_first_to_end_and_the_others_in_order_still_running() {
    on_paused_clock(async {
        let (group, start) = (TaskGroup::new(), Instant::now());
        let mut tasks = Vec::from([100, 50, 300, 200].map(|at| group.spawn(after(at, at))));
        for (expected, at) in [(1, 50), (0, 100), (1, 200), (0, 300)] {
            let (index, outcome, others) = any(tasks).await;
            assert_eq!(
                (index, outcome, start.elapsed()),
                (expected, Ok(at), ms(at))
            );
            tasks = others;
        }
        assert!(tasks.is_empty());
    });
}

#[test]
fn any_finds_the_last_of_many_tasks() {
    on_both_runtimes!(async {
        let group = TaskGroup::new();
        let mut tasks: Vec<_> = (0..1_000).map(|_| group.spawn(pending())).collect();
        tasks.push(group.spawn(async { 7 }));
        let (index, outcome, others) = any(tasks).await;
        assert_eq!((index, outcome, others.len()), (1_000, Ok(7), 1_000));
    });
}

#[test]
#[should_panic = "`tasks` must not be empty"]
fn any_of_no_tasks_panics() {
    drop(any(Vec::<Task<()>>::new()));
}

#[test]
#[should_panic = "`tasks` must not be empty"]
fn a_race_of_no_tasks_panics() {
    drop(race(Vec::<Task<()>>::new()));
}

#[tokio::test]
#[should_panic = "polled after it ended"]
async fn any_panics_and_does_not_hang_if_it_is_polled_again() {
    let group = TaskGroup::new();
    let mut first = any([group.spawn(async {})]);
    _ = (&mut first).await;
    drop(waiting(first));
}

#[test]
fn a_race_gives_the_first_outcome_even_if_it_is_bad() {
    on_paused_clock(async {
        let (group, start) = (TaskGroup::new(), Instant::now());
        let entries = [(100, Ok(1)), (50, Err("B")), (200, Ok(3))];
        let tasks = entries.map(|(at, result)| group.spawn(after(at, result)));
        assert_eq!(race(tasks).await, Ok(Err("B")));
        assert_eq!(start.elapsed(), ms(50));
        assert_eq!(group.stats().totals.aborted, 2);
    });
}

#[test]
fn a_race_returns_when_its_losers_are_gone_at_any_depth() {
    on_both_runtimes!(async {
        let (group, alive) = (TaskGroup::new(), Gauge::default());
        let loser = group.spawn(nest(&alive, 9));
        until(|| alive.now() == 9).await;
        assert_eq!(race([loser, group.spawn(async {})]).await, Ok(()));
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn zip_gives_both_values_when_the_slower_is_there() {
    on_paused_clock(async {
        let (group, start) = (TaskGroup::new(), Instant::now());
        let both = zip(group.spawn(after(100, 1)), group.spawn(after(50, "two")));
        assert_eq!((both.await, start.elapsed()), (Ok((1, "two")), ms(100)));
    });
}

#[test]
fn zip_gives_an_error_from_either_side_as_soon_as_the_other_is_gone() {
    on_both_runtimes!(async {
        let (group, alive) = (TaskGroup::new(), Gauge::default());
        let endless = [(); 2].map(|()| group.spawn(nest(&alive, 5)));
        let [left, right] = endless;
        until(|| alive.now() == 10).await;

        let error = zip(left, group.spawn(async { panic!("right") })).await;
        assert!(matches!(error, Err(TaskError::Panicked(panic)) if panic.message() == "right"));
        assert_eq!(alive.now(), 5);

        group.close();
        let error = zip(group.spawn(async {}), right).await;
        assert_eq!((error, alive.now()), (Err(Rejected::Closed.into()), 0));
    });
}

#[test]
fn dropping_a_combinator_cancels_its_tasks() {
    on_both_runtimes!(async {
        let group = TaskGroup::new();
        let task = || group.spawn(pending::<()>());
        drop((any([task()]), race([task()]), zip(task(), task())));
        drop((waiting(race([task()])), waiting(zip(task(), task()))));
        until(|| group.stats().totals.aborted == 7).await;
    });
}

#[test]
fn a_race_wakes_its_newest_waker() {
    on_paused_clock(async {
        let (group, (go, wait)) = (TaskGroup::new(), oneshot::channel());
        let mut first = waiting(race([group.spawn(wait)]));
        assert!(first.poll().is_pending());
        go.send(7).unwrap();
        until(|| group.stats().active == 0).await;
        assert_eq!(first.output(), Ok(Ok(7)));
    });
}
