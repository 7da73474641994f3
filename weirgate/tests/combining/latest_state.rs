//! States and items that come from several threads.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use weirgate::FlowExt;

use crate::support::on_both_runtimes;

/// Of two senders, one may take the channel's waker and be slow to call it. The other's send then
/// returns with no wake yet.
#[test]
fn a_state_whose_wake_is_late_is_still_read_before_the_next_item() {
    on_both_runtimes!(async {
        let unread = Mutex::new(None);
        let states = stream::poll_fn(|_| match unread.lock().unwrap().take() {
            None => Poll::Pending,
            state => Poll::Ready(state),
        });
        let mut pairs = stream::repeat(()).with_latest_from(states);
        for state in 0..10 {
            *unread.lock().unwrap() = Some(state);
            for _ in 0..=state {
                assert_eq!(pairs.next().await, Some(((), state)));
            }
        }
    });
}

/// Three threads each send the next number as a state, and then as an item.
fn from_three_threads(each: u64) -> [mpsc::UnboundedReceiver<u64>; 2] {
    let ((item, items), (state, states)) = (mpsc::unbounded(), mpsc::unbounded());
    let last = Arc::new(AtomicU64::new(0));
    for _ in 0..3 {
        let (item, state, last) = (item.clone(), state.clone(), last.clone());
        thread::spawn(move || {
            for _ in 0..each {
                let number = last.fetch_add(1, SeqCst);
                // The receivers are gone if the test has failed.
                _ = state.unbounded_send(number);
                _ = item.unbounded_send(number);
                thread::yield_now();
            }
        });
    }
    [items, states]
}

#[test]
fn no_item_gets_a_state_older_than_the_one_sent_before_it() {
    on_both_runtimes!(async {
        // Fewer states than may be read in a row before an item is paired.
        for _ in 0..50 {
            let [items, states] = from_three_threads(300);
            let seen = states.scan(0, |newest, state| {
                *newest = state.max(*newest);
                std::future::ready(Some(*newest))
            });
            let pairs: Vec<_> = items.with_latest_from(seen).collect().await;
            assert_eq!(pairs.len(), 900);
            assert_eq!(pairs.iter().find(|(item, state)| state < item), None);
        }
    });
}

#[test]
fn combine_latest_misses_no_item_of_either_side() {
    on_both_runtimes!(async {
        let [items, states] = from_three_threads(3000);
        let pairs = items.enumerate().combine_latest(states.enumerate());
        let last = pairs.take_last(1).map(|(item, state)| (item.0, state.0));
        assert_eq!(last.collect::<Vec<_>>().await, [(8999, 8999)]);
    });
}
