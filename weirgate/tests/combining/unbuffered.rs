//! `prefetch(0, DropNewest)` drops what the consumer is not waiting for.

use fastrand::Rng;
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use weirgate::{FlowExt, Overflow::DropNewest};

use crate::support::{on_both_runtimes, on_paused_clock, until, waiting};
use crate::timeline::{Timeline, record};

#[test]
fn a_slow_consumer_gets_only_items_that_come_while_it_waits() {
    on_paused_clock(async {
        let items = (0..10).map(|n| (100 * n + 100, n)).collect();
        let mut stream = Timeline { items, end: 1000 }.play().prefetch(0, DropNewest);
        let seen = record(&mut stream, 130).await.items;
        assert_eq!(seen, [(100, 0), (300, 2), (500, 4), (700, 6), (900, 8)]);
        assert_eq!(stream.dropped(), 5);
    });
}

#[test]
fn a_consumer_that_keeps_up_loses_nothing_to_a_burst() {
    on_paused_clock(async {
        let count = stream::iter(0..1000).prefetch(0, DropNewest).count();
        assert_eq!(count.await, 1000);
    });
}

#[test]
fn each_wait_takes_one_item_however_often_it_is_polled() {
    on_both_runtimes!(async {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut items = stream::poll_fn(move |cx| receiver.poll_recv(cx)).prefetch(0, DropNewest);
        for round in 1..100 {
            for _ in 0..3 {
                drop(waiting(items.next()));
            }
            sender.send("wanted").unwrap();
            sender.send("early").unwrap();
            until(|| items.dropped() == 2 * round - 1).await;
            assert_eq!(items.next().await, Some("wanted"));
            sender.send("unasked").unwrap();
            until(|| items.dropped() == 2 * round).await;
        }
    });
}

#[test]
fn random_timelines_agree_with_the_model() {
    on_paused_clock(async {
        for seed in 0..500 {
            let mut rng = Rng::with_seed(seed);
            // Two tasks settle a tie either way, so items come at tens and the consumer in between.
            let (mut input, pause) = (Timeline::random(&mut rng, 0), 10 * rng.u64(..8) + 1);
            for (time, n) in &mut input.items {
                *time += 10 * *n;
            }
            input.end += 80;

            let (mut expected, mut asks_at) = (input.clone(), 0);
            expected.items.retain(|&(time, _)| {
                let is_awaited = time >= asks_at;
                if is_awaited {
                    asks_at = time + pause;
                }
                is_awaited
            });
            expected.end = input.end.max(asks_at);

            let mut stream = input.play().prefetch(0, DropNewest);
            assert_eq!(record(&mut stream, pause).await, expected, "seed {seed}");
            let lost = input.items.len() - expected.items.len();
            assert_eq!(stream.dropped(), lost as u64, "seed {seed}");
        }
    });
}
