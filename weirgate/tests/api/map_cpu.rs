//! `map_cpu`: a stream's items on a pool's threads.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use futures::stream::{self, FusedStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::time::sleep;
use weirgate::{FlowExt, Pool, Rejected, Task, context, timeout};

use crate::pool::pools;
use crate::support::{Gauge, ms, on_both_runtimes, until, waiting};

type Count = Arc<AtomicUsize>;

/// An endless input, and the number of items that were taken from it.
fn counted() -> (impl Stream<Item = usize> + Unpin, Count) {
    let taken = Count::default();
    let count = taken.clone();
    (
        stream::repeat_with(move || count.fetch_add(1, SeqCst)),
        taken,
    )
}

fn block_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_micros(200));
    }
}

/// Holds one of the pool's threads, or a place in its queue, until the sender is dropped.
fn occupy(pool: &Pool) -> (Task<()>, mpsc::Sender<()>) {
    let (release, wait) = mpsc::channel();
    (pool.submit(move || _ = wait.recv()), release)
}

async fn assert_counts_to(end: usize, results: impl Stream<Item = Result<usize, Rejected>>) {
    let results: Vec<_> = results.collect().await;
    assert!(results.into_iter().eq((0..end).map(Ok)));
}

#[test]
fn small_items_come_in_order_and_share_jobs() {
    on_both_runtimes!(async {
        for pool in [pools(0), pools(64)].concat() {
            assert_counts_to(0, stream::empty().map_cpu(&pool, |n| n)).await;
            assert_counts_to(50_000, stream::iter(1..=50_000).map_cpu(&pool, |n| n - 1)).await;
            let totals = pool.stats().totals;
            assert!(totals.completed < 5_000 && totals.full == 0, "{totals:?}");
        }
    });
}

#[test]
fn the_size_hint_is_true_and_the_end_is_final() {
    on_both_runtimes!(async {
        let mut results = stream::iter(0..500).map_cpu(&Pool::blocking(2, 0), |n| n);
        for left in (1..=500).rev() {
            assert_eq!(results.size_hint(), (left, Some(left)));
            assert!(!results.is_terminated());
            results.next().await.unwrap().unwrap();
        }
        assert_eq!((results.next().await, results.next().await), (None, None));
        assert!(results.is_terminated());
    });
}

#[test]
fn a_borrowed_input_and_values_that_are_only_send_work_in_a_task() {
    on_both_runtimes!(async {
        let (words, extra) = (["a", "bcd"], Cell::new(1));
        let lengths = stream::iter(words.iter().map(|word| Cell::new(word.len())));
        let results = lengths.map_cpu(&Pool::blocking(2, 0), move |n| {
            Cell::new(n.get() + extra.get())
        });
        assert_eq!(
            results.collect::<Vec<_>>().await,
            [Ok(2.into()), Ok(4.into())]
        );
    });
}

#[test]
#[should_panic(expected = "`window` must be at least 1")]
fn a_window_of_zero_panics() {
    drop(
        stream::iter([1])
            .map_cpu(&Pool::blocking(1, 0), |n| n)
            .window(0),
    );
}

#[test]
fn a_short_batch_goes_when_the_input_is_pending_with_the_context_of_its_poll() {
    on_both_runtimes!(async {
        for pool in pools(0) {
            let (sender, input) = futures::channel::mpsc::unbounded();
            let mut results = input.map_cpu(&pool, |()| (context::get(), context::deadline()));
            for round in 0..100_u32 {
                sender.unbounded_send(()).unwrap();
                let next = async { (results.next().await, context::deadline()) };
                let next = context::with_value(round, timeout(ms(60_000), next));
                let (seen, deadline) = next.await.unwrap();
                assert_eq!(seen, Some(Ok((Some(round), deadline))));
            }
        }
    });
}

#[test]
fn a_stuck_item_lets_exactly_the_window_be_taken_and_the_rest_run_unpolled() {
    on_both_runtimes!(async {
        let ((input, taken), ran) = (counted(), Count::default());
        let seen = ran.clone();
        let results = input.map_cpu(&Pool::blocking(2, 0), move |n| {
            match n {
                0 => block_until(context::is_cancelled),
                // Long enough for several jobs to follow one another.
                _ => thread::sleep(ms(1)),
            }
            seen.fetch_add(1, SeqCst);
        });
        let mut results = results.window(21);
        for _ in 0..30 {
            drop(waiting(results.next()));
        }
        assert_eq!(taken.load(SeqCst), 21);
        until(|| ran.load(SeqCst) == 20).await;
        drop(waiting(results.next()));
        assert_eq!(taken.load(SeqCst), 21);
        drop(results);
        until(|| ran.load(SeqCst) == 21).await;
    });
}

#[test]
fn an_endless_input_stays_within_the_default_window() {
    on_both_runtimes!(async {
        let (input, taken) = counted();
        let mut results = input.map_cpu(&Pool::blocking(2, 0), |n| n);
        for n in 0..100_000 {
            assert_eq!(results.next().await, Some(Ok(n)));
            assert!(taken.load(SeqCst) - n <= 2 * 8 * 1024);
        }
    });
}

#[test]
fn items_that_turn_slow_in_mid_batch_spread_over_the_threads() {
    on_both_runtimes!(async {
        const END: usize = 20_000;
        let slow = Gauge::default();
        let seen = slow.clone();
        let results = stream::iter(0..END).map_cpu(&Pool::blocking(2, 0), move |n| {
            if END - n <= 60 && seen.peak() < 2 {
                let _running = seen.enter();
                thread::sleep(ms(10));
            }
            n
        });
        assert_counts_to(END, results).await;
        assert_eq!(slow.peak(), 2);
    });
}

#[test]
fn a_drop_stops_a_batch_between_items_and_frees_them_all() {
    on_both_runtimes!(async {
        const STUCK: usize = 20_003;
        let (pool, alive, last) = (Pool::blocking(1, 0), Gauge::default(), Count::default());
        let seen = last.clone();
        let input = stream::iter(0..).map(|n| (n, alive.enter()));
        let results = input.map_cpu(&pool, move |item| {
            seen.store(item.0, SeqCst);
            block_until(|| item.0 != STUCK || context::is_cancelled());
            item
        });
        tokio::select! {
            _ = results.count() => unreachable!(),
            () = until(|| last.load(SeqCst) == STUCK) => {}
        }
        until(|| pool.stats().active == 0 && alive.now() == 0).await;
        assert_eq!(last.load(SeqCst), STUCK);
    });
}

#[test]
fn a_panic_resumes_at_once_and_on_every_later_poll() {
    on_both_runtimes!(async {
        let mut results = stream::iter(0..2).map_cpu(&Pool::blocking(2, 0), |n| match n {
            0 => block_until(context::is_cancelled),
            _ => std::panic::panic_any(7_u8),
        });
        let caught = AssertUnwindSafe(results.next()).catch_unwind().await;
        assert_eq!(caught.unwrap_err().downcast_ref(), Some(&7_u8));
        assert!(
            AssertUnwindSafe(results.next())
                .catch_unwind()
                .await
                .is_err()
        );
    });
}

#[test]
fn a_full_pool_is_waited_for_within_its_bounds() {
    on_both_runtimes!(async {
        for queue in [0, 2] {
            let pool = Pool::blocking(2, queue);
            let others: Vec<_> = (0..2 + queue).map(|_| occupy(&pool)).collect();
            let mut results = stream::iter(0..3).map_cpu(&pool, |n| n);
            let mut next = waiting(results.next());
            // A poll that took long yields, but a wait does not wake itself.
            until(|| next.poll().is_pending() && !next.is_woken()).await;
            let stats = pool.stats();
            assert_eq!(
                (stats.active, stats.queued, stats.remaining_queue),
                (2, queue, 0)
            );
            assert_eq!(pool.run(|| ()).await, Err(Rejected::Full.into()));
            drop(others);
            until(|| next.is_woken()).await;
            drop(next);
            assert_counts_to(3, results).await;
            assert_eq!(pool.stats().totals.full, 1);
        }
    });
}

#[test]
fn a_dropped_stream_gives_up_its_places_in_the_queue() {
    on_both_runtimes!(async {
        let pool = Pool::blocking(1, 4);
        let _other = occupy(&pool);
        let mut results = stream::iter(0..9).map_cpu(&pool, |n| n);
        drop(waiting(results.next()));
        assert_eq!(pool.stats().queued, 1);
        drop(results);
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn an_endless_stream_takes_turns_with_other_users() {
    on_both_runtimes!(async {
        for queue in [0, 4] {
            let pool = Pool::blocking(1, queue);
            let endless = stream::repeat(()).map_cpu(&pool, |()| thread::sleep(ms(1)));
            let mut endless = endless.window(100_000);
            endless.next().await;
            let other = assert_counts_to(100, stream::iter(0..100).map_cpu(&pool, |n| n));
            tokio::select! {
                _ = endless.count() => unreachable!(),
                () = other => {}
            }
        }
    });
}

#[test]
fn a_close_or_a_shutdown_refuses_each_item_that_has_no_place() {
    on_both_runtimes!(async {
        for is_shutdown in [false, true] {
            let pool = Pool::blocking(1, 0);
            let _other = occupy(&pool);
            let mut results = stream::iter(0..3).map_cpu(&pool, |n| n).window(1);
            drop(waiting(results.next()));
            match is_shutdown {
                true => drop(waiting(pool.shutdown(Duration::MAX))),
                false => pool.close(),
            }
            let expected = [Rejected::Cancelled, Rejected::Closed, Rejected::Closed];
            assert_eq!(results.collect::<Vec<_>>().await, expected.map(Err));
        }
    });
}

#[test]
fn a_shutdown_signals_the_running_item_and_starts_no_other() {
    on_both_runtimes!(async {
        let (pool, has_started) = (Pool::blocking(1, 8), Arc::new(AtomicBool::new(false)));
        let started = has_started.clone();
        let mut results = stream::iter(0..2).map_cpu(&pool, move |n| {
            started.store(true, SeqCst);
            block_until(context::is_cancelled);
            n
        });
        for _ in 0..3 {
            drop(waiting(results.next()));
        }
        until(|| has_started.load(SeqCst)).await;
        pool.shutdown(Duration::ZERO).await;
        assert_eq!(
            results.collect::<Vec<_>>().await,
            [Ok(0), Err(Rejected::Cancelled)]
        );
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Drop,
    Close,
    Panic,
}

async fn check_random_run(seed: u64, pool: Pool, running: Gauge) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (len, window) = (rng.usize(1..1500), 1 << rng.usize(0..12));
    let fault = rng
        .choice([Fault::None, Fault::Drop, Fault::Close, Fault::Panic])
        .unwrap();
    let (fault_at, handed_on, alive) = (rng.usize(..len), Count::default(), Gauge::default());
    let mut input_rng = rng.fork();
    let input = stream::iter(0..len).then(|n| {
        assert!(n - handed_on.load(SeqCst) < window, "seed {seed}");
        let (is_pending, is_slow) = (input_rng.u8(..40) == 0, input_rng.u8(..100) == 0);
        let guard = alive.enter();
        async move {
            if is_pending {
                tokio::task::yield_now().await;
            }
            (n, is_slow, guard)
        }
    });
    let results = input.map_cpu(&pool, move |(n, is_slow, guard)| {
        let _running = running.enter();
        if is_slow {
            thread::sleep(Duration::from_micros(400));
        }
        if fault == Fault::Panic && n == fault_at {
            std::panic::resume_unwind(Box::new(()));
        }
        (n, guard)
    });
    let consumer = async {
        let mut results = std::pin::pin!(results.window(window));
        while let Some(result) = results.next().await {
            let n = handed_on.fetch_add(1, SeqCst);
            match result {
                Ok((mapped, _)) => assert_eq!(mapped, n, "seed {seed}"),
                Err(why) => assert!(why != Rejected::Full && pool.stats().closed, "seed {seed}"),
            }
            match fault {
                Fault::Drop if n == fault_at => return,
                Fault::Close if n == fault_at => pool.close(),
                _ if rng.u16(..500) == 0 => sleep(ms(1)).await,
                _ => {}
            }
        }
        assert_eq!(handed_on.load(SeqCst), len, "seed {seed}");
    };
    match AssertUnwindSafe(consumer).catch_unwind().await {
        Err(payload) => assert!(payload.is::<()>(), "seed {seed}"),
        Ok(()) => assert!(fault != Fault::Panic || pool.stats().closed, "seed {seed}"),
    }
    until(|| alive.now() == 0).await;
}

#[test]
fn random_runs_that_share_a_pool_keep_order_limit_and_window() {
    on_both_runtimes!(async {
        for seed in 0..36 {
            let (threads, queue) = (1 + seed as usize % 3, seed as usize % 4);
            let (pool, running) = (Pool::blocking(threads, queue), Gauge::default());
            let run = |seed| check_random_run(seed, pool.clone(), running.clone());
            tokio::join!(run(seed), run(seed + 1000));
            until(|| pool.stats().active == 0).await;
            assert!(running.peak() <= threads, "seed {seed}");
            assert_eq!(pool.stats().totals.full, 0, "seed {seed}");
        }
    });
}
