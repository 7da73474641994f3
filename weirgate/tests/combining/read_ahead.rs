//! The two operators that spawn: bounds, ownership, context and failures.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::task::yield_now;
use tokio::time::sleep;
use weirgate::{FlowExt, Overflow, context, timeout};

use crate::support::{
    Gauge, Probe, current_thread, ms, on_both_runtimes, on_paused_clock, until, without_hanging,
};
use crate::timeline::{Timeline, record};

type Numbers = BoxStream<'static, u64>;

/// Each way to read one stream ahead without loss, by 4 items.
const READERS: [fn(Numbers) -> Numbers; 2] = [
    |input| input.prefetch(4, Overflow::Wait).boxed(),
    |input| {
        stream::iter([input])
            .concat_map_eager(2, 4, |inner| inner)
            .boxed()
    },
];

/// Yields before some of the items.
fn uneven<S: Stream + Send>(input: S, seed: u64) -> impl Stream<Item = S::Item> + Send
where
    S::Item: Send,
{
    let mut rng = Rng::with_seed(seed);
    let odds = [1, 4, 200][rng.usize(..3)];
    input.then(move |item| {
        let yields = rng.u8(..odds) == 0;
        async move {
            if yields {
                yield_now().await;
            }
            item
        }
    })
}

async fn panic_message(future: impl Future) -> String {
    let payload = AssertUnwindSafe(future)
        .catch_unwind()
        .await
        .err()
        .expect("it panics");
    let text = payload.downcast_ref::<&str>().map(ToString::to_string);
    text.unwrap_or_else(|| *payload.downcast().unwrap())
}

#[test]
fn an_item_that_comes_with_the_end_arrives() {
    on_paused_clock(async {
        let input = Timeline {
            items: vec![(100, 1)],
            end: 100,
        };
        assert_eq!(
            record(input.play().prefetch(1, Overflow::DropNewest), 0).await,
            input
        );
    });
}

#[test]
fn a_consumer_that_keeps_up_loses_nothing_to_a_burst() {
    on_paused_clock(async {
        for overflow in [Overflow::DropNewest, Overflow::DropOldest] {
            assert_eq!(
                stream::iter(0..100).prefetch(4, overflow).count().await,
                100
            );
        }
    });
}

#[test]
fn reading_starts_at_the_first_poll_and_stays_exactly_the_capacity_ahead() {
    on_both_runtimes!(async {
        for reader in READERS {
            let read = Arc::new(AtomicUsize::new(0));
            let counter = read.clone();
            let input = stream::iter(0..).inspect(move |_| _ = counter.fetch_add(1, SeqCst));
            let mut stream = reader(input.boxed());
            yield_now().await;
            assert_eq!(read.load(SeqCst), 0);
            for taken in 1..200 {
                assert_eq!(stream.next().await, Some(taken as u64 - 1));
                until(|| read.load(SeqCst) >= taken + 4).await;
                yield_now().await;
                assert_eq!(read.load(SeqCst), taken + 4);
            }
        }
    });
}

#[test]
fn a_slow_head_holds_back_endless_short_inners() {
    on_both_runtimes!(async {
        let (items, mut started) = (Gauge::default(), 0);
        let mut stream = stream::iter(0..).concat_map_eager(4, 2, |n| {
            started += 1;
            let items = items.clone();
            let length = if n == 0 { 3 } else { n };
            stream::iter(0..length).map(move |_| items.enter())
        });
        drop(stream.next().await);
        // The head has two more, and the others have 1, 2 and 2 of 3.
        until(|| items.now() == 7).await;
        for _ in 0..100 {
            assert!(items.now() <= 7);
            yield_now().await;
        }
        drop(stream);
        assert_eq!(started, 4);
    });
}

#[test]
fn every_item_arrives_in_order_or_is_counted_at_any_pace() {
    on_both_runtimes!(async {
        for seed in 0..60 {
            let capacity = [1, 2, 7, 64, usize::MAX][seed as usize % 5];
            let count = [0, 1, 1000, 1000][seed as usize % 4];
            for overflow in [Overflow::Wait, Overflow::DropNewest, Overflow::DropOldest] {
                let mut stream = uneven(stream::iter(0..count), seed).prefetch(capacity, overflow);
                let seen: Vec<u64> = uneven(&mut stream, !seed).collect().await;
                assert!(seen.is_sorted_by(|a, b| a < b));
                assert_eq!(seen.len() as u64 + stream.dropped(), count);
                match overflow {
                    Overflow::Wait => assert_eq!(stream.dropped(), 0),
                    Overflow::DropNewest => assert_eq!(seen.first().copied(), (0..count).next()),
                    Overflow::DropOldest => assert_eq!(seen.last().copied(), count.checked_sub(1)),
                }
            }
            let page = |n: u64| n * 20..n * 20 + n % 20;
            let pages = 0..count.min(50);
            let inner = |n| uneven(stream::iter(page(n)), seed + n);
            let rows = stream::iter(pages.clone()).concat_map_eager(3, capacity, inner);
            let seen: Vec<_> = uneven(rows, !seed).collect().await;
            assert_eq!(seen, pages.flat_map(page).collect::<Vec<_>>());
        }
    });
}

#[test]
fn a_drop_cancels_the_reading_and_an_owner_waits_for_that() {
    on_both_runtimes!(async {
        for reader in READERS {
            let probe = Probe::default();
            let stuck = stream::once(probe.watch(std::future::pending()));
            let mut stream = reader(stream::iter([1]).chain(stuck).boxed());
            let first = timeout(ms(60_000), async move { stream.next().await }).await;
            assert_eq!(first, Ok(Some(1)));
            assert!(probe.was_dropped());
        }
    });
}

#[test]
fn the_input_sees_the_context_but_outlives_a_timeout_on_one_next() {
    on_paused_clock(async {
        for reader in READERS {
            let input = stream::once(async {
                assert!(context::deadline().is_some());
                sleep(ms(50)).await;
                assert_eq!(context::deadline(), None);
                context::get::<u64>().unwrap()
            });
            let mut stream = reader(input.boxed());
            let first = context::with_value(7_u64, timeout(ms(10), stream.next()));
            assert!(first.await.is_err());
            assert_eq!(stream.next().await, Some(7));
        }
    });
}

#[test]
fn a_panic_resumes_in_the_consumer_after_the_items_before_it() {
    on_both_runtimes!(async {
        for reader in READERS {
            let input = stream::iter(0..).inspect(|&n| assert!(n < 2, "bad row"));
            let mut stream = reader(input.boxed());
            assert_eq!(
                (stream.next().await, stream.next().await),
                (Some(0), Some(1))
            );
            assert_eq!(panic_message(stream.next()).await, "bad row");
        }
    });
}

#[test]
fn a_runtime_that_shuts_down_is_not_a_clean_end() {
    without_hanging("two runtimes", || {
        for reader in READERS {
            let mut stream = reader(stream::iter(0..100).boxed());
            assert_eq!(current_thread().block_on(stream.next()), Some(0));
            let message = current_thread().block_on(panic_message(stream.count()));
            assert!(message.contains("its runtime shut down"), "{message}");
        }
    });
}

#[test]
fn a_bound_of_zero_panics_and_is_named() {
    on_paused_clock(async {
        let input = stream::empty::<u64>;
        let prefetch = async { drop(input().prefetch(0, Overflow::Wait)) };
        assert_eq!(
            panic_message(prefetch).await,
            "`capacity` must be at least 1"
        );
        for (limit, buffer, name) in [(0, 1, "limit"), (1, 0, "buffer")] {
            let eager = async { drop(input().concat_map_eager(limit, buffer, stream::repeat)) };
            assert_eq!(
                panic_message(eager).await,
                format!("`{name}` must be at least 1")
            );
        }
    });
}
