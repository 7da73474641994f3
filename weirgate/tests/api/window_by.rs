//! Windows by weight, on fan-outs and each map.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use weirgate::{FlowExt, Pool, fan_out};

use crate::support::*;

/// Its place in the input, its weight and its time.
type Item = (usize, usize, u64);

/// Runs the items in one of three ways. Gives when each was handed on, in that order.
async fn run(way: usize, items: &[Item], max: usize, is_ordered: bool) -> Vec<(usize, u64)> {
    let (start, seen) = (Instant::now(), Mutex::new(Vec::new()));
    let work = async |(n, _, time): Item| {
        sleep(ms(time)).await;
        n
    };
    let note = async |n| {
        seen.lock()
            .unwrap()
            .push((n, start.elapsed().as_millis() as u64))
    };
    let (input, weight) = (stream::iter(items.to_vec()), |item: &Item| item.1);
    macro_rules! consume {
        ($map:expr) => {{
            let map = $map.window_by(max, weight);
            if is_ordered { map } else { map.unordered() }
                .for_each(note)
                .await
        }};
    }
    match way {
        0 => consume!(input.fan_out(64, work)),
        1 => consume!(input.map_concurrent(64, work)),
        _ => consume!(input.map_per_key(64, |item| item.0, work)),
    }
    seen.into_inner().unwrap()
}

/// When each item is handed on, if it starts as soon as its weight fits.
fn model(items: &[Item], max: usize, is_ordered: bool) -> Vec<(usize, u64)> {
    let (mut now, mut ends) = (0, Vec::<(usize, u64)>::new());
    for &(n, weight, time) in items {
        loop {
            let held = Vec::from_iter(ends.iter().filter(|it| it.1 > now).map(|it| items[it.0].1));
            if held.is_empty() || held.iter().sum::<usize>() + weight <= max {
                break;
            }
            now += 1;
        }
        let earliest = ends.last().filter(|_| is_ordered).map_or(0, |it| it.1);
        ends.push((n, earliest.max(now + time)));
    }
    ends
}

#[test]
fn items_start_in_order_as_soon_as_their_weight_fits() {
    on_paused_clock(async {
        let first_is_slowest = (0..10).map(|n| (n, 40, if n == 0 { 100 } else { 10 }));
        let mut cases = vec![(Vec::from_iter(first_is_slowest), 100)];
        for mut rng in (0..150).map(fastrand::Rng::with_seed) {
            let items = (0..25)
                .map(|n| (n, rng.usize(..12), rng.u64(1..9)))
                .collect();
            cases.push((items, rng.usize(1..30)));
        }
        for (items, max) in cases {
            for (way, is_ordered) in (0..3).flat_map(|way| [(way, true), (way, false)]) {
                let mut seen = run(way, &items, max, is_ordered).await;
                if !is_ordered {
                    seen.sort_unstable();
                }
                assert_eq!(
                    seen,
                    model(&items, max, is_ordered),
                    "{way} {max} {items:?}"
                );
            }
        }
    });
}

#[test]
fn map_cpu_takes_no_more_than_the_weight_and_one_item() {
    on_both_runtimes!(async {
        let (pool, taken) = (Pool::blocking(2, 8), Arc::new(Mutex::new(0)));
        let count = taken.clone();
        let input = stream::iter(0..500).inspect(move |_| *count.lock().unwrap() += 1);
        let mut results = input.map_cpu(&pool, |n| n).window_by(100, |_| 30);
        for n in 0..500 {
            assert_eq!(results.next().await, Some(Ok(n)));
            assert!(*taken.lock().unwrap() <= n + 4);
        }
        assert_eq!(results.next().await, None);
    });
}

#[test]
fn two_windows_both_hold_and_weights_do_not_overflow() {
    on_paused_clock(async {
        let start = Instant::now();
        let windows = fan_out([1, 1, 1, usize::MAX, usize::MAX], 8, |_| sleep(ms(10)))
            .window_by(usize::MAX, |&weight| weight)
            .window_by(2, |_| 1);
        assert_eq!(windows.collect().await.len(), 5);
        assert_eq!(start.elapsed(), ms(40));
    });
}
