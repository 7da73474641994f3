//! Order within a key, with and without failures.

use std::sync::{Arc, Mutex};

use futures::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, sleep};
use weirgate::FlowExt;

use crate::support::*;

type Log = Arc<Mutex<Vec<usize>>>;

#[test]
fn a_keys_items_go_on_while_the_consumer_is_busy() {
    for limit in [1, 32] {
        on_paused_clock(async move {
            let done = Log::default();
            let log = done.clone();
            let work = async move |n| {
                sleep(ms(10)).await;
                log.lock().unwrap().push(n);
            };
            let mut results = stream::iter(0..20)
                .map_per_key(limit, |_| (), work)
                .window(20);
            results.next().await;
            sleep(ms(1_000)).await;
            assert_eq!(*done.lock().unwrap(), Vec::from_iter(0..20));
        });
    }
}

#[test]
fn nothing_more_of_a_key_starts_after_its_error() {
    on_paused_clock(async {
        let (applied, start) = (Log::default(), Instant::now());
        let log = applied.clone();
        let apply = async move |n| {
            sleep(ms(if n == 0 { 1_000 } else { 1 })).await;
            if n == 2 {
                return Err(n);
            }
            log.lock().unwrap().push(n);
            Ok(n)
        };
        let input = stream::iter(0..=4).chain(stream::pending());
        let results = input.try_map_per_key(8, |&n| n == 0, apply);
        assert_eq!(results.collect::<Vec<_>>().await, [Ok(0), Ok(1), Err(2)]);
        assert_eq!(*applied.lock().unwrap(), [1, 0]);
        assert_eq!(start.elapsed(), ms(1_000));
    });
}

#[test]
fn the_other_items_are_dropped_before_the_error_is_handed_on() {
    on_both_runtimes!(async {
        let alive = Arc::new(());
        let items = [(0, alive.clone()), (1, alive.clone()), (1, alive.clone())];
        let work = async |(key, _held)| match key {
            0 => Err::<(), _>(()),
            _ => std::future::pending().await,
        };
        let mut results = stream::iter(items).try_map_per_key(8, |item| item.0, work);
        assert_eq!(results.next().await, Some(Err(())));
        assert_eq!(Arc::strong_count(&alive), 1);
        assert_eq!(results.next().await, None);
    });
}

async fn check_against_a_plain_loop(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (limit, keys, is_ordered) = (rng.usize(1..6), rng.usize(1..8), rng.bool());
    let item = |n| (n, rng.usize(..keys), rng.u8(..4), rng.u8(..40) == 0);
    let items: Vec<_> = (0..60).map(item).collect();
    let (started, running) = (Log::default(), Gauge::default());
    let of_key: Arc<Vec<_>> = Arc::new((0..keys).map(|_| Gauge::default()).collect());
    let (log, all, own) = (started.clone(), running.clone(), of_key.clone());
    let work = async move |(n, key, steps, fails): (usize, usize, u8, bool)| {
        let _running = (all.enter(), own[key].enter());
        log.lock().unwrap().push(n);
        for _ in 0..steps {
            tokio::task::yield_now().await;
        }
        if fails { Err(n) } else { Ok(n) }
    };
    let map = stream::iter(items.clone()).try_map_per_key(limit, |item| item.1, work);
    let map = map.window(rng.usize(1..30));
    let results: Vec<_> = if is_ordered { map } else { map.unordered() }
        .collect()
        .await;

    let first_error = items.iter().position(|item| item.3);
    assert_eq!(results.last().unwrap().is_err(), first_error.is_some());
    assert!(results.iter().rev().skip(1).all(Result::is_ok));
    if is_ordered || first_error.is_none() {
        let mut numbers = Vec::from_iter(results.iter().map(|it| it.unwrap_or_else(|n| n)));
        if !is_ordered {
            numbers.sort_unstable();
        }
        assert_eq!(
            numbers,
            Vec::from_iter(0..=first_error.unwrap_or(59)),
            "seed {seed}"
        );
    }
    for key in 0..keys {
        let mut allowed = Vec::from_iter(items.iter().filter(|it| it.1 == key).map(|it| it.0));
        allowed.truncate(
            allowed
                .iter()
                .position(|&n| items[n].3)
                .map_or(60, |at| at + 1),
        );
        let mut seen = started.lock().unwrap().clone();
        seen.retain(|&n| items[n].1 == key);
        assert!(
            allowed.starts_with(&seen) && of_key[key].peak() <= 1,
            "seed {seed}"
        );
    }
    assert!(running.peak() <= limit, "seed {seed}");
}

#[test]
fn keys_keep_their_order_and_stop_at_their_errors_on_random_inputs() {
    on_both_runtimes!(async {
        for seed in 0..400 {
            check_against_a_plain_loop(seed).await;
        }
    });
}

#[test]
fn no_item_overtakes_one_of_its_key_that_panicked() {
    run_guarded("multi-thread", multi_thread, async {
        let (applied, (gone, is_gone)) = (Log::default(), std::sync::mpsc::channel::<()>());
        let log = applied.clone();
        let work = async move |(n, _held): (usize, Option<_>)| {
            assert!(n > 0, "on purpose");
            log.lock().unwrap().push(n);
        };
        // The last item is pulled in the same poll as the others, once their lane has dropped them.
        let last = stream::once(async move {
            _ = tokio::task::block_in_place(|| is_gone.recv());
            (2, None)
        });
        let input = stream::iter([(0, None), (1, Some(gone))]).chain(last);
        let mut map = Box::pin(input.map_per_key(4, |_| (), work));
        let first = futures::poll!(std::panic::AssertUnwindSafe(map.next()).catch_unwind());
        sleep(ms(50)).await;
        assert!(!matches!(first, std::task::Poll::Ready(Ok(_))));
        assert_eq!(*applied.lock().unwrap(), []);
    });
}
