//! What only the streams `map_concurrent` and `map_per_key` promise.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Barrier, Mutex};

use futures::stream::FusedStream;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use weirgate::{FlowExt, context};

use crate::fan_out_forms::*;
use crate::fan_out_tasks::panic_of;
use crate::support::*;

#[test]
fn items_run_in_parallel() {
    for form in SPAWNED {
        let threads = Arc::new(Barrier::new(2));
        let results = form.limit(2).map(0..2, move |n| {
            let threads = threads.clone();
            async move { (threads.wait(), Ok(n)).1 }
        });
        // Polled from outside, which leaves both of the runtime's threads to the items.
        without_hanging("parallel", || {
            assert_eq!(multi_thread().block_on(results), in_order(2))
        });
    }
}

#[test]
fn nothing_starts_before_the_first_poll_and_started_items_need_no_more() {
    on_both_runtimes!(async {
        let probe = Probe::default();
        let watch = probe.clone();
        let mut results =
            stream::iter([7]).map_concurrent(4, move |n| watch.watch(yield_now().map(move |()| n)));
        yield_now().await;
        assert!(!probe.was_started());
        let first = results.next().now_or_never().flatten();
        until(|| probe.was_dropped()).await;
        let all: Vec<_> = stream::iter(first).chain(results).collect().await;
        assert_eq!(all, [7]);
    });
}

#[test]
fn a_cancelled_next_loses_nothing() {
    async fn read(mut results: impl Stream<Item = usize> + Unpin) {
        let (mut all, mut cancelled) = (Vec::new(), 0);
        loop {
            tokio::select! {
                biased;
                next = results.next() => match next {
                    Some(n) => all.push(n),
                    None => break,
                },
                () = yield_now() => cancelled += 1,
            }
        }
        assert_eq!(Ok(all), in_order(1_000));
        assert!(cancelled > 0);
    }
    on_both_runtimes!(async {
        let f = async |n| {
            for _ in 0..n % 7 {
                yield_now().await;
            }
            n
        };
        read(stream::iter(0..1_000).map_concurrent(4, f)).await;
        read(stream::iter(0..1_000).map_per_key(4, |n| n % 3, f)).await;
    });
}

#[test]
fn the_size_hint_is_exact_and_the_end_is_final() {
    on_both_runtimes!(async {
        let mut results = stream::iter(0..10).map_concurrent(4, async |n| n);
        for n in 0..10 {
            assert_eq!(results.size_hint(), (10 - n, Some(10 - n)));
            assert!(!results.is_terminated());
            assert_eq!(results.next().await, Some(n));
        }
        assert_eq!((results.next().await, results.next().await), (None, None));
        assert!(results.is_terminated());
    });
}

#[test]
fn a_stream_that_has_panicked_never_ends_cleanly() {
    on_both_runtimes!(async {
        let mut results = stream::iter([()]).map_concurrent(4, async |()| panic!("boom"));
        assert_eq!(panic_of(results.next()).await, "boom");
        panic_of(results.next()).await;
    });
}

#[test]
fn items_lost_with_their_runtime_are_a_panic_and_not_a_short_result() {
    for runtime in [current_thread, multi_thread] {
        for (form, has_started) in SPAWNED
            .iter()
            .flat_map(|form| [(form, false), (form, true)])
        {
            let (runtime, probe) = (runtime(), Probe::default());
            let watch = probe.clone();
            let results = form.limit(2).map(0..4, move |_| watch.watch(pending()));
            let results = {
                let _entered = runtime.enter();
                waiting(results)
            };
            if has_started {
                runtime.block_on(until(|| probe.was_started()));
            }
            drop(runtime);
            assert!(results.is_woken());
            let message = panic_of(async { results.output() }).now_or_never().unwrap();
            assert!(message.contains("runtime shut down"), "{message}");
        }
    }
}

#[test]
fn an_item_has_the_values_of_the_poll_that_took_it_and_no_earlier_ones() {
    on_both_runtimes!(async {
        let (sender, input) = futures::channel::mpsc::unbounded();
        let mut results = input.map_concurrent(1, async |()| context::get::<u8>());
        for value in [Some(1), None, Some(2)] {
            sender.unbounded_send(()).unwrap();
            let seen = match value {
                Some(value) => context::with_value(value, results.next()).await,
                None => results.next().await,
            };
            assert_eq!(seen, Some(value));
        }
    });
}

#[test]
fn keys_run_together_and_each_ones_items_in_turn() {
    on_paused_clock(async {
        let start = Instant::now();
        let items = stream::iter([('a', 30), ('a', 5), ('b', 10), ('b', 10), ('c', 1)]);
        let ended = items.map_per_key(
            2,
            |item| item.0,
            async move |(key, delay)| {
                sleep(ms(delay)).await;
                (key, start.elapsed().as_millis())
            },
        );
        let ended: Vec<_> = ended.unordered().collect().await;
        assert_eq!(
            ended,
            [('b', 10), ('b', 20), ('c', 21), ('a', 30), ('a', 35)]
        );
    });
}

#[test]
fn a_hot_key_stays_in_order_and_within_the_window() {
    on_both_runtimes!(async {
        let key = |n: usize| if n.is_multiple_of(3) { n % 100 } else { 0 };
        let (held, last_of_key) = (Gauge::default(), Arc::new(Mutex::new(HashMap::new())));
        let items = stream::iter(0..1_000).map(|n| (n, held.enter()));
        let results = items.map_per_key(
            2,
            |item| key(item.0),
            async move |(n, held)| {
                let earlier = last_of_key.lock().unwrap().insert(key(n), None);
                assert!(earlier.is_none_or(|ended| ended.is_some_and(|ended| ended < n)));
                yield_now().await;
                last_of_key.lock().unwrap().insert(key(n), Some(n));
                (n, held)
            },
        );
        let all = results.map(|(n, _)| n).collect().await;
        assert_eq!(Ok(all), in_order(1_000));
        // The window, and the result that is on its way out.
        assert!(held.peak() <= 33, "{}", held.peak());
    });
}

#[test]
fn a_key_is_forgotten_with_its_last_item() {
    on_both_runtimes!(async {
        let token = Arc::new(());
        let key = |n: &usize| (*n, token.clone());
        let mut results = stream::iter(0..1_000).map_per_key(4, key, async |n| n);
        while results.next().await.is_some() {}
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn maps_chain_deeper_than_a_task_has_budget() {
    on_both_runtimes!(async {
        let mut results = stream::iter([0, 1]).boxed();
        for _ in 0..200 {
            results = results.map_concurrent(2, async |n| n + 1).boxed();
        }
        assert_eq!(results.collect::<Vec<_>>().await, [200, 201]);
    });
}

#[test]
fn giving_up_the_order_halfway_loses_nothing() {
    on_paused_clock(async {
        let f = |n| taking([10, 50, 5, 30][n], n).map(Result::unwrap);
        let mut results = stream::iter(0..4).map_concurrent(4, f);
        assert_eq!(results.next().await, Some(0));
        assert_eq!(results.unordered().collect::<Vec<_>>().await, [2, 3, 1]);
    });
}

#[test]
fn no_clone_of_the_closure_outlives_a_stream_that_was_read_to_its_end() {
    on_both_runtimes!(async {
        let shared = Arc::new(7);
        let captured = shared.clone();
        let results = stream::iter(0..8).map_concurrent(4, async move |n| n + *captured);
        assert_eq!(results.count().await, 8);
        assert_eq!(Arc::into_inner(shared), Some(7));
    });
}

#[test]
fn the_largest_limit_takes_a_bounded_number_of_items_between_yields() {
    each(ALL, async |form| {
        let pulled = Arc::new(Mutex::new(0));
        let count = pulled.clone();
        let input = (0..).inspect(move |_| *count.lock().unwrap() += 1);
        let mut work = form.limit(usize::MAX).map(input, async |n| Ok(n));
        for _ in 0..4 {
            assert!(futures::poll!(&mut work).is_pending());
            let pulled = std::mem::take(&mut *pulled.lock().unwrap());
            assert!(pulled <= 2_048, "{pulled}");
            yield_now().await;
        }
    });
}

#[test]
fn a_timeout_around_next_that_did_not_fire_fails_no_later_item() {
    on_paused_clock(async {
        let limiter = weirgate::Limiter::new(1, 8);
        let f = async move |n| limiter.run(taking(60, n)).await.is_ok();
        let mut results = stream::iter(0..4).map_concurrent(4, f);
        for _ in 0..4 {
            assert_eq!(
                weirgate::timeout(ms(100), results.next()).await,
                Ok(Some(true))
            );
        }
    });
}

#[test]
fn a_stream_with_no_item_running_outlives_its_first_runtime() {
    let (sender, input) = futures::channel::mpsc::unbounded();
    let mut results = input.map_concurrent(1, async |n| n);
    for n in 0..2 {
        sender.unbounded_send(n).unwrap();
        assert_eq!(current_thread().block_on(results.next()), Some(n));
    }
}
