//! The bounds and the order of `fan_out`, and of the concurrent maps where they promise the same.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::{StreamExt, stream};
use tokio::sync::{Barrier, Mutex};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use weirgate::{FlowExt, fan_out};

use crate::fan_out_forms::*;
use crate::support::*;

/// Runs `plan` over endless input until it stands still, and counts the calls of `f`.
async fn started_at_rest(plan: Plan, head: u64, rest: u64, consumer: u64) -> usize {
    let started = Arc::new(AtomicUsize::new(0));
    let count = started.clone();
    let f = move |n| {
        count.fetch_add(1, SeqCst);
        taking(if n == 0 { head } else { rest }, n)
    };
    let work = plan.run(stream::iter(0..), f, move |_| sleep(ms(consumer)));
    tokio::time::timeout(ms(999), work).await.unwrap_err();
    started.load(SeqCst)
}

#[test]
fn a_slow_item_in_fifty_does_not_idle_the_rest() {
    each_paused(ALL, async |form| {
        let start = Instant::now();
        let f = |n| taking(if n % 50 == 0 { 500 } else { 10 }, n);
        assert_eq!(form.limit(16).map(0..1_000, f).await, in_order(1_000));
        match WITH_CONSUMER.contains(&form) {
            true => assert!(start.elapsed() <= ms(2_200), "{:?}", start.elapsed()),
            false => assert_eq!(start.elapsed(), ms(1_560)),
        }
    });
}

#[test]
fn the_rest_run_ahead_of_a_slow_item_by_exactly_the_window() {
    each_paused(ALL, async |form| {
        let plan = form.limit(4).window(16);
        assert_eq!(started_at_rest(plan, 1_000, 10, 0).await, 16);

        let running = Gauge::default();
        let gauge = running.clone();
        let results = plan.map(0..100, move |n| {
            let running = gauge.enter();
            async move { (taking(if n == 0 { 1_000 } else { 10 }, n).await, running).0 }
        });
        assert_eq!((results.await, running.peak()), (in_order(100), 4));
    });
}

#[test]
fn the_default_window_is_sixteen_limits_and_collecting_has_none() {
    each_paused(ALL, async |form| {
        let started = started_at_rest(form.limit(4), 1_000, 10, 0).await;
        let expected = if WITH_CONSUMER.contains(&form) {
            64
        } else {
            301
        };
        assert_eq!(started, expected);
    });
}

#[test]
fn a_window_below_the_limit_binds_in_either_order() {
    each_paused(ALL, async |form| {
        let plan = form.limit(8).window(3);
        for plan in [plan, plan.unordered()] {
            assert_eq!(started_at_rest(plan, 1_000, 1_000, 0).await, 3);
        }
    });
}

#[test]
fn nothing_starts_while_the_consumer_is_behind_by_the_limit() {
    each_paused(WITH_CONSUMER, async |form| {
        let plan = form.limit(4).window(usize::MAX);
        for plan in [plan, plan.unordered()] {
            // One is being consumed, and the last starts with three waiting and three running.
            let started = started_at_rest(plan, 10, 20, 1_000).await;
            assert!((5..=8).contains(&started), "{started}");
        }
    });
}

#[test]
fn the_limit_is_reached_and_never_passed() {
    each(ALL, async |form| {
        // The larger ones need several pages of slots, and several turns to start.
        for limit in [1, 3, 64, 65, 1_100] {
            let (running, together) = (Gauge::default(), Arc::new(Barrier::new(limit)));
            let gauge = running.clone();
            let results = form.limit(limit).map(0..3 * limit, move |n| {
                let (running, together) = (gauge.enter(), together.clone());
                async move {
                    let _running = running;
                    together.wait().await;
                    Ok(n)
                }
            });
            assert_eq!(results.await, in_order(3 * limit));
            assert_eq!((running.peak(), running.now()), (limit, 0));
        }
    });
}

#[test]
fn the_largest_bounds_run_everything_at_once() {
    each(ALL, async |form| {
        let plan = form.limit(usize::MAX);
        for plan in [plan, plan.window(usize::MAX)] {
            let together = Arc::new(Barrier::new(1_500));
            let results = plan.map(0..1_500, move |n| {
                let together = together.clone();
                async move { (together.wait().await, Ok(n)).1 }
            });
            assert_eq!(results.await, in_order(1_500));
        }
    });
}

#[test]
fn unordered_results_come_as_they_end() {
    each_paused(ALL, async |form| {
        let f = |n| taking([30, 10, 40, 20][n], n);
        let results = form.limit(4).unordered().map(0..4, f);
        assert_eq!(results.await, Ok(vec![1, 3, 0, 2]));
    });
}

#[test]
fn an_empty_input_gives_nothing() {
    each(ALL, async |form| {
        assert_eq!(form.limit(1).map(0..0, |_| pending()).await, Ok(vec![]));
    });
}

#[test]
fn an_input_that_has_ended_is_not_polled_again() {
    each_paused(ALL, async |form| {
        // `unfold` panics if it is.
        let input = stream::unfold(0, async |n| (n < 3).then_some((n, n + 1)));
        let results = form
            .limit(8)
            .run(input, |n| taking(10, n), |_| sleep(ms(5)));
        assert_eq!(results.await, in_order(3));
    });
}

#[test]
fn results_are_handed_on_while_the_input_waits() {
    each(WITH_CONSUMER, async |form| {
        let (sender, input) = futures::channel::mpsc::unbounded();
        sender.unbounded_send(0).unwrap();
        let ask_for_next = move |n| {
            match n {
                999 => sender.close_channel(),
                _ => sender.unbounded_send(n + 1).unwrap(),
            }
            async {}
        };
        let results = form.limit(4).run(input, async |n| Ok(n), ask_for_next);
        assert_eq!(results.await, in_order(1_000));
    });
}

#[test]
fn a_slow_consumer_causes_no_false_timeouts() {
    each_paused(WITH_CONSUMER, async |form| {
        let f = async |n| {
            let mut random = fastrand::Rng::with_seed(n as u64);
            let steps = async {
                sleep(ms(random.u64(1..=19))).await;
                sleep(ms(random.u64(1..=19))).await;
                n
            };
            tokio::time::timeout(ms(100), steps).await.or(Err(n))
        };
        let input = stream::iter(0..100);
        let results = form.limit(4).run(input, f, |_| sleep(ms(200)));
        assert_eq!(results.await, in_order(100));
    });
}

#[test]
fn the_items_and_the_consumer_can_share_a_mutex() {
    each(WITH_CONSUMER, async |form| {
        let mutex = Arc::new(Mutex::new(()));
        let hold = move || {
            let mutex = mutex.clone();
            async move { drop((mutex.lock().await, yield_now().await)) }
        };
        let item_hold = hold.clone();
        let f = move |n| futures::FutureExt::map(item_hold(), move |()| Ok(n));
        let results = form.limit(4).run(stream::iter(0..100), f, move |_| hold());
        assert_eq!(results.await, in_order(100));
    });
}

#[test]
fn the_first_error_in_time_ends_it_and_nothing_starts_afterwards() {
    each_paused(FALLIBLE, async |form| {
        let start = Instant::now();
        let results = form.limit(2).map(0.., async |n| match n {
            0 => Err(taking(500, n).await?),
            1 => Err(taking(10, n).await?),
            _ => unreachable!(),
        });
        assert_eq!((results.await, start.elapsed()), (Err(1), ms(10)));
    });
}

#[test]
fn an_error_does_not_wait_for_a_busy_consumer() {
    each(FALLIBLE, async |form| {
        let f = async |n| {
            if n == 0 {
                Ok(n)
            } else {
                (yield_now().await, Err(n)).1
            }
        };
        let consumer = Probe::default();
        let probe = consumer.clone();
        let consume = move |_| probe.watch(pending());
        assert_eq!(
            form.limit(2).run(stream::iter(0..2), f, consume).await,
            Err(1)
        );
        assert_eq!(consumer.was_dropped(), WITH_CONSUMER.contains(&form));
    });
}

#[test]
fn the_consumers_error_ends_it_and_drops_the_items() {
    on_both_runtimes!(async {
        let running = Gauge::default();
        let f = async |n| {
            if n > 0 {
                hold_forever(running.enter()).await;
            }
            Ok(n)
        };
        let fail = async |n| (until(|| running.now() == 4).await, Err::<(), _>(n)).1;
        assert_eq!(fan_out(0.., 4, f).try_for_each(fail).await, Err(0));
        assert_eq!(running.now(), 0);
        assert_eq!(
            fan_out(0.., 4, f).try_fold((), |(), n| fail(n)).await,
            Err(0)
        );
        assert_eq!(running.now(), 0);
    });
}

#[tokio::test]
async fn plain_terminals_keep_errors_as_values() {
    let parsed = fan_out(["1", "x", "3"], 2, async |text| {
        text.parse::<u8>().or(Err(text))
    });
    assert_eq!(parsed.collect().await, [Ok(1), Err("x"), Ok(3)]);
}

#[test]
fn a_zero_bound_panics_at_the_call_and_is_named() {
    fn refuses(name: &str, call: fn()) {
        let payload = std::panic::catch_unwind(call).unwrap_err();
        let message: String = *payload.downcast().unwrap();
        assert_eq!(message, format!("`{name}` must be at least 1"));
    }
    fn input() -> impl futures::Stream<Item = u8> {
        stream::empty().fuse()
    }
    async fn f(_: u8) {}
    refuses("limit", || drop(fan_out([1], 0, f)));
    refuses("limit", || drop(input().fan_out(0, f)));
    refuses("limit", || drop(input().map_concurrent(0, f)));
    refuses("limit", || drop(input().map_per_key(0, |n| *n, f)));
    refuses("window", || drop(fan_out([1], 1, f).window(0)));
    refuses("window", || drop(input().map_concurrent(1, f).window(0)));
}

#[test]
fn on_the_paused_clock_a_neighbour_always_gets_the_same_turn() {
    on_paused_clock(async {
        let mut turns = std::collections::HashSet::new();
        for _ in 0..30 {
            let done = Arc::new(AtomicUsize::new(0));
            let seen = done.clone();
            let neighbour = tokio::spawn(async move { seen.load(SeqCst) });
            let count = |_| async { done.fetch_add(1, SeqCst) };
            fan_out(0..20_000, 8, count).collect().await;
            turns.insert(neighbour.await.unwrap());
        }
        assert_eq!(turns.len(), 1, "{turns:?}");
    });
}
