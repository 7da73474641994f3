//! The task that reads a stream ahead, against its consumer.

use futures::{StreamExt, stream};
use loom::future::block_on;
use weirgate::{FlowExt, Overflow};

use crate::model;

#[test]
fn a_place_freed_as_the_feeder_starts_to_wait_is_filled() {
    model(|| {
        let items = stream::iter(0..2).prefetch(1, Overflow::Wait);
        assert_eq!(block_on(items.collect::<Vec<_>>()), [0, 1]);
    });
}

#[test]
fn a_place_freed_from_a_batch_is_filled_before_the_consumer_asks_again() {
    model(|| {
        let (fourth_read, was_read) = futures::channel::oneshot::channel();
        let fourth = stream::once(async {
            fourth_read.send(()).unwrap();
            3
        });
        let mut items = stream::iter(0..3).chain(fourth).prefetch(2, Overflow::Wait);
        block_on(async {
            assert_eq!((items.next().await, items.next().await), (Some(0), Some(1)));
            was_read.await.unwrap();
        });
    });
}

#[test]
fn an_end_that_comes_as_the_consumer_starts_to_wait_is_seen() {
    model(|| {
        let mut items = stream::empty::<()>().prefetch(1, Overflow::Wait);
        assert_eq!(block_on(items.next()), None);
    });
}

#[test]
fn an_item_taken_as_it_would_be_dropped_is_given_or_counted() {
    model(|| {
        // An end would wake the consumer, and hide an item that did not.
        let input = stream::iter(0..2).chain(stream::pending());
        let mut items = input.prefetch(1, Overflow::DropOldest);
        let mut given = 1;
        while block_on(items.next()) != Some(1) {
            given += 1;
        }
        // The count follows the drop, so it may still be on its way.
        while given + items.dropped() < 2 {
            loom::thread::yield_now();
        }
        assert_eq!(given + items.dropped(), 2);
    });
}

#[test]
fn an_unbuffered_stream_gives_its_first_item_and_gives_or_counts_the_next() {
    model(|| {
        let mut items = stream::iter(0..2).prefetch(0, Overflow::DropNewest);
        assert_eq!(block_on(items.next()), Some(0));
        let given = block_on(items.by_ref().count());
        assert_eq!(given as u64 + items.dropped(), 1);
    });
}
