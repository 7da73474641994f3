//! When each kind of scope ends, and with what. Most tests run with `fork` and with `spawn`.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use weirgate::scope::rule::Policy;
use weirgate::{
    Child, DeadlineExceeded, Limiter, Outcome, Scope, context, first_success, race, scope,
    supervised, timeout,
};

use crate::support::*;

pub type Error = &'static str;
pub type Done = Result<(), Error>;

/// How a test starts its children.
#[derive(Debug, Clone, Copy)]
pub enum Way {
    Fork,
    Spawn,
}

impl Way {
    pub fn start<T, P>(
        self,
        scope: &Scope<'_, Error, P>,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Child<P::Value>
    where
        P: Policy<T, Value: Send + 'static> + Send + 'static,
    {
        match self {
            Self::Fork => scope.fork(work),
            Self::Spawn => scope.spawn(work),
        }
    }
}

pub fn each_way<F: Future<Output = ()> + Send + 'static>(test: impl Fn(Way) -> F) {
    for way in [Way::Fork, Way::Spawn] {
        println!("{way:?}");
        on_both_runtimes!(test(way));
    }
}

pub fn each_way_paused<F: Future<Output = ()> + Send + 'static>(test: impl Fn(Way) -> F) {
    for way in [Way::Fork, Way::Spawn] {
        println!("{way:?}");
        on_paused_clock(test(way));
    }
}

pub async fn after<T>(delay: u64, result: Result<T, Error>) -> Result<T, Error> {
    sleep(ms(delay)).await;
    result
}

/// The output, and the milliseconds that it took.
pub async fn timed<F: Future>(future: F) -> (F::Output, u128) {
    let start = Instant::now();
    (future.await, start.elapsed().as_millis())
}

pub async fn never() -> Done {
    pending().await
}

const TRIO: [(u64, Result<u32, Error>); 3] = [(100, Ok(1)), (50, Err("b")), (200, Ok(3))];

fn start_trio<P>(way: Way, s: &Scope<'_, Error, P>)
where
    P: Policy<u32, Value: Send + 'static> + Send + 'static,
{
    for (delay, result) in TRIO {
        way.start(s, after(delay, result));
    }
}

#[test]
fn each_rule_ends_at_its_own_time() {
    each_way_paused(async |way| {
        let all = scope(async |s| {
            start_trio(way, &s);
            Ok(())
        });
        assert_eq!(timed(all).await, (Err("b"), 50));

        let first = first_success(async |s| start_trio(way, &s));
        assert_eq!(timed(first).await, (Ok(1), 100));

        let each = || supervised(async |s| start_trio(way, &s));
        let outcomes = |last| vec![Outcome::Ok(1), Outcome::Err("b"), last];
        assert_eq!(timed(each()).await, (outcomes(Outcome::Ok(3)), 200));
        let cut_short = timed(each().timeout(ms(150))).await;
        assert_eq!(cut_short, (outcomes(Outcome::Cancelled), 150));
    });
}

#[test]
fn a_race_ends_with_the_first_outcome_even_if_it_is_bad() {
    on_paused_clock(async {
        let limiter = Limiter::new(3, 0);
        let tasks = TRIO.map(|(delay, result)| limiter.submit(after(delay, result)));
        assert_eq!(timed(race(tasks)).await, (Ok(Err("b")), 50));
    });
}

#[test]
fn a_scope_gives_its_value_once_the_children_that_nobody_awaits_have_ended() {
    each_way_paused(async |way| {
        let sum = scope(async |s| {
            way.start(&s, after(300, Ok(())));
            let (a, b) = (
                way.start(&s, after(100, Ok(1))),
                way.start(&s, after(100, Ok(2))),
            );
            Ok(timed(async { a.await + b.await }).await)
        });
        assert_eq!(timed(sum).await, (Ok((3, 100)), 300));
    });
}

#[test]
fn forks_borrow_from_the_caller() {
    on_both_runtimes!(async {
        let (words, mut lengths) = (["a".to_owned(), "bcd".to_owned()], [0; 2]);
        let pairs = words.iter().zip(&mut lengths);
        let done = scope(async |s| {
            for (word, length) in pairs {
                s.fork(async move {
                    yield_now().await;
                    *length = word.len();
                    Done::Ok(())
                });
            }
            Ok(())
        });
        assert_eq!((done.await, lengths), (Ok(()), [1, 3]));
    });
}

#[test]
fn the_error_of_a_body_or_of_a_child_cancels_the_rest() {
    each_way(async |way| {
        for culprit in ["body", "child"] {
            let sibling = Probe::default();
            let failed = scope(async |s| {
                way.start(&s, sibling.watch(never()));
                until(|| sibling.was_started()).await;
                if culprit == "child" {
                    way.start(&s, async { Done::Err("child") }).await;
                }
                Done::Err("body")
            });
            assert_eq!(failed.await, Err(culprit));
            assert!(sibling.was_dropped());
        }
    });
}

#[test]
fn first_success_gives_every_error_in_fork_order() {
    each_way_paused(async |way| {
        let (failed, time) = timed(first_success(async |s| {
            for (delay, error) in [(30, "a"), (10, "b"), (20, "c")] {
                way.start(&s, after(delay, Done::Err(error)));
            }
        }))
        .await;
        assert_eq!(failed.unwrap_err().errors(), ["a", "b", "c"]);
        assert_eq!(time, 30);
    });
}

#[test]
fn a_scope_without_children_ends_at_once() {
    on_paused_clock(async {
        let (none, time) = timed(first_success::<_, _, (), Error>(async |_| {})).await;
        assert_eq!((none.unwrap_err().into_errors(), time), (vec![], 0));
        assert_eq!(supervised::<_, _, (), Error>(async |_| {}).await, []);
    });
}

#[test]
fn first_success_waits_for_a_body_that_tries_one_child_after_another() {
    each_way(async |way| {
        let answer = first_success(async |s| {
            way.start(&s, async { Err("down") }).await;
            way.start(&s, async { Ok(2) });
            pending().await
        });
        assert_eq!(answer.await, Ok(2));
    });
}

#[test]
fn a_timeout_counts_from_the_first_poll_and_is_the_deadline_of_the_children() {
    each_way_paused(async |way| {
        let child = Probe::default();
        let slow = scope(async |s| {
            let deadline = Some(Instant::now() + ms(100));
            assert_eq!(context::deadline(), deadline);
            let seen = way.start(&s, async { Ok(context::deadline()) });
            assert_eq!(seen.await, deadline);
            way.start(&s, child.watch(never()));
            Ok(())
        });
        let slow = slow.timeout(ms(100));
        sleep(ms(500)).await;
        assert_eq!(timed(slow).await, (Err(DeadlineExceeded), 100));
        assert!(child.was_dropped());
    });
}

#[test]
fn a_scope_that_ends_in_time_keeps_its_result() {
    each_way_paused(async |way| {
        for limit in [ms(150), Duration::MAX] {
            let first = first_success(async |s| start_trio(way, &s));
            assert_eq!(first.timeout(limit).await, Ok(Ok(1)));
            let all = scope(async |s| way.start(&s, after(50, Done::Err("b"))).map(Done::Ok).await);
            assert_eq!(all.timeout(limit).await, Ok(Err("b")));
        }
    });
}

/// Waits to be cancelled, and then takes `time` to clean up.
async fn tidy(time: u64) -> Done {
    context::cancelled().await;
    after(time, Err("cleaned up")).await
}

#[test]
fn a_grace_lasts_until_the_children_have_cleaned_up_or_its_time_is_over() {
    each_way_paused(async |way| {
        for (cleanup, end) in [(30, 40), (500, 110)] {
            let child = Probe::default();
            let failed = scope(async |s| {
                way.start(&s, child.watch(tidy(cleanup)));
                way.start(&s, after(10, Done::Err("first")));
                never().await
            });
            assert_eq!(timed(failed.grace(ms(100))).await, (Err("first"), end));
            assert!(child.was_dropped());
        }
    });
}

#[test]
fn a_grace_follows_a_timeout_and_starts_no_child() {
    each_way_paused(async |way| {
        let queued = Probe::default();
        let outcomes = supervised(async |s| {
            way.start(&s, tidy(30));
            way.start(&s, queued.watch(never()));
        });
        let outcomes = outcomes.limit(1).timeout(ms(100)).grace(Duration::MAX);
        let expected = vec![Outcome::Err("cleaned up"), Outcome::Cancelled];
        assert_eq!(timed(outcomes).await, (expected, 130));
        assert!(!queued.was_started());
    });
}

#[test]
fn the_signal_of_a_grace_reaches_nested_scopes() {
    each_way_paused(async |way| {
        let failed = scope(async |s| {
            let inner = scope(async move |s| way.start(&s, tidy(30)).map(Done::Ok).await);
            way.start(&s, inner.grace(ms(1)));
            after(10, Done::Err("first")).await
        });
        assert_eq!(timed(failed.grace(ms(100))).await, (Err("first"), 40));
        assert!(!context::is_cancelled());
    });
}

#[test]
fn a_cancelled_child_is_dropped_and_the_scope_goes_on() {
    each_way(async |way| {
        let (running, queued) = (Probe::default(), Probe::default());
        let outcomes = supervised(async |s| {
            let first = way.start(&s, running.watch(never()));
            let second = way.start(&s, queued.watch(never()));
            way.start(&s, async { Ok(()) });
            until(|| running.was_started()).await;
            second.cancel();
            until(|| queued.was_dropped()).await;
            first.cancel();
        });
        let expected = [Outcome::Cancelled, Outcome::Cancelled, Outcome::Ok(())];
        assert_eq!(outcomes.limit(1).await, expected);
        assert!(running.was_dropped() && !queued.was_started());
    });
}

#[test]
fn cancelling_a_child_does_not_fail_its_scope() {
    each_way(async |way| {
        let child = Probe::default();
        let done = scope(async |s| {
            way.start(&s, child.watch(never())).cancel();
            Ok(7)
        });
        assert_eq!(done.await, Ok(7));
        assert!(child.was_dropped());
    });
}

#[test]
fn values_and_deadlines_follow_a_child_and_do_not_reach_its_siblings() {
    #[derive(Debug, Clone, PartialEq)]
    struct Request(u32);

    async fn look() -> Result<(Option<Request>, Option<Instant>), Error> {
        yield_now().await;
        Ok((context::get(), context::deadline()))
    }
    each_way(async |way| {
        let seen = scope(async |s| {
            let tagged = context::with_value(Request(2), async { [way.start(&s, look())] });
            let [tagged] = tagged.await;
            let plain = way.start(&s, look());
            let deadline = context::deadline();
            assert!(deadline.is_some());
            assert_eq!(tagged.await, (Some(Request(2)), deadline));
            assert_eq!(plain.await, (Some(Request(1)), deadline));
            Ok(())
        });
        let seen = context::with_value(Request(1), timeout(ms(60_000), seen));
        assert_eq!(seen.await, Ok(Ok(())));
        assert_eq!(look().await, Ok((None, None)));
    });
}
