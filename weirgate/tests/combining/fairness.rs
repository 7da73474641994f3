//! Endless inputs, backlogs, and inputs that spend the task's whole budget.

use std::future::{pending, ready};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::consume_budget;
use weirgate::{FlowExt, Overflow, race_streams};

use crate::support::{Gauge, on_both_runtimes, on_paused_clock, waiting};

/// A channel that holds `items` and stays open. Reading it takes budget.
fn backlog(items: impl IntoIterator<Item = u64>) -> BoxStream<'static, u64> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    for item in items {
        sender.send(item).unwrap();
    }
    let read = stream::poll_fn(move |cx| {
        let _open = &sender;
        receiver.poll_recv(cx)
    });
    read.boxed()
}

async fn spend_every_budget() -> u64 {
    loop {
        consume_budget().await;
    }
}

fn hog() -> BoxStream<'static, u64> {
    stream::once(spend_every_budget()).boxed()
}

fn first<T: Send + 'static>(
    count: usize,
    stream: impl Stream<Item = T> + Send + 'static,
) -> BoxFuture<'static, Vec<T>> {
    Box::pin(stream.take(count).collect())
}

#[test]
fn with_latest_from_reads_the_state_first_and_ends_with_the_main_stream() {
    on_both_runtimes!(async {
        let pairs = stream::iter([1, 2]).with_latest_from(backlog(0..1000));
        assert_eq!(pairs.collect::<Vec<_>>().await, [(1, 999), (2, 999)]);
    });
}

#[test]
fn a_backlog_longer_than_a_budget_is_read_to_its_end() {
    on_both_runtimes!(async {
        assert_eq!(
            first(2, backlog(0..1000).switch_map(stream::repeat)).await,
            [999, 999]
        );

        let clicks = backlog(0..1000).take(1000);
        let saves = clicks.exhaust_map(|n| stream::iter([n]));
        assert_eq!(saves.collect::<Vec<_>>().await, [0]);
    });
}

#[test]
fn an_open_gate_drops_nothing_when_the_budget_is_spent() {
    on_both_runtimes!(async {
        let (open, opened) = oneshot::channel();
        open.send(()).unwrap();
        while tokio::task::coop::has_budget_remaining() {
            consume_budget().await;
        }
        assert_eq!(first(2, stream::iter(0..).skip_until(opened)).await, [0, 1]);
    });
}

#[test]
fn an_endless_input_does_not_starve_the_other() {
    on_both_runtimes!(async {
        let pairs = backlog([1, 2]).with_latest_from(stream::repeat(7));
        assert_eq!(first(2, pairs).await, [(1, 7), (2, 7)]);

        let pairs = stream::repeat(7).combine_latest(backlog([1, 2]));
        assert_eq!(first(3, pairs).await, [(7, 1), (7, 1), (7, 2)]);

        let switched = stream::repeat(7).switch_map(|n| backlog([n]));
        assert_eq!(first(2, switched).await, [7, 7]);

        let exhausted = stream::iter(7..).exhaust_map(|n| backlog([n, n]));
        assert_eq!(first(2, exhausted).await, [7, 7]);

        let eager = stream::iter(7..).concat_map_eager(usize::MAX, usize::MAX, |n| backlog([n]));
        assert_eq!(first(1, eager).await, [7]);

        assert_eq!(
            first(2, race_streams([stream::iter(7..), stream::iter(0..)])).await,
            [7, 8]
        );
    });
}

#[test]
fn an_input_that_spends_every_budget_does_not_starve_the_other() {
    on_both_runtimes!(async {
        let one_then_hog = || stream::iter([7]).chain(hog());
        let pairs = backlog([1, 2]).with_latest_from(one_then_hog());
        assert_eq!(first(2, pairs).await, [(1, 7), (2, 7)]);

        let pairs = one_then_hog().combine_latest(backlog([1, 2]));
        assert_eq!(first(2, pairs).await, [(7, 1), (7, 2)]);

        assert_eq!(
            first(1, one_then_hog().switch_map(|n| backlog([n]))).await,
            [7]
        );
        assert_eq!(
            first(1, one_then_hog().exhaust_map(|n| backlog([n]))).await,
            [7]
        );
        assert_eq!(
            first(1, one_then_hog().concat_map_eager(2, 2, |n| backlog([n]))).await,
            [7]
        );
        assert_eq!(first(1, race_streams([hog(), backlog([1])])).await, [1]);
        assert_eq!(
            backlog([1])
                .take(1)
                .skip_until(spend_every_budget())
                .count()
                .await,
            0
        );
    });
}

#[test]
fn a_loop_over_endless_input_lets_other_tasks_run() {
    async fn yields(stream: impl Stream) {
        tokio::select! {
            biased;
            _ = tokio::spawn(ready(())) => {}
            _ = stream.count() => panic!("the stream ended"),
        }
    }
    on_paused_clock(async {
        let (endless, silent) = (|| stream::repeat(7), stream::pending::<u64>);
        yields(endless().skip_until(pending::<()>())).await;
        yields(endless().with_latest_from(silent())).await;
        yields(silent().with_latest_from(endless())).await;
        yields(endless().combine_latest(silent())).await;
        yields(endless().switch_map(|_| silent())).await;
        yields(endless().map_latest(|_| pending::<()>())).await;
        yields(endless().exhaust_map(|_| silent())).await;
        yields(endless().exhaust_map(|_| stream::empty::<u64>())).await;
        yields(endless().concat_map_eager(2, 2, |_| stream::empty::<u64>())).await;
        yields(endless().prefetch(usize::MAX, Overflow::Wait)).await;
        yields(endless().prefetch(1, Overflow::DropOldest)).await;
    });
}

#[test]
fn streams_that_have_lost_are_dropped_at_once() {
    on_paused_clock(async {
        let alive = Gauge::default();
        let counted = |n| {
            let guard = alive.enter();
            stream::repeat(n).inspect(move |_| {
                let _held = &guard;
            })
        };
        let mut switched = pin!(stream::iter(1..=3).switch_map(counted));
        assert_eq!((switched.next().await, alive.peak()), (Some(3), 1));

        let mut race = race_streams([4, 5, 6].map(counted));
        assert_eq!((race.next().await, alive.now()), (Some(4), 2));
    });
}

#[test]
fn the_flatteners_take_borrowed_items_and_boxed_streams_inside_a_task() {
    on_both_runtimes!(async {
        let ids = vec![1, 2];
        let rows = |id: &u64| stream::iter([*id]).boxed();
        let switched = stream::iter(&ids).switch_map(rows);
        assert_eq!(switched.collect::<Vec<_>>().await, [2]);
        let latest = stream::iter(&ids).map_latest(async |id| *id);
        assert_eq!(latest.collect::<Vec<_>>().await, [2]);
        let mut exhausted = stream::iter(&ids).exhaust_map(|id| stream::iter([id]).boxed());
        assert_eq!(exhausted.next().await, Some(&1));
        let eager = stream::iter(&ids).concat_map_eager(2, 2, |id| backlog([*id]).take(1));
        assert_eq!(eager.collect::<Vec<_>>().await, ids);
    });
}

#[test]
fn an_input_that_was_long_idle_is_read_as_soon_as_it_has_an_item() {
    on_both_runtimes!(async {
        let (state, states) = futures::channel::mpsc::unbounded();
        let mut pairs = stream::repeat(()).with_latest_from(states);
        for value in 0..100 {
            state.unbounded_send(value).unwrap();
            for _ in 0..=value % 7 {
                assert_eq!(pairs.next().await, Some(((), value)));
            }
        }
    });
}

#[test]
fn an_input_that_was_long_idle_wakes_the_newest_waker() {
    for polls in 0..8 {
        let (query, queries) = futures::channel::mpsc::unbounded();
        let mut hits = queries.switch_map(stream::repeat);
        let mut stale = Context::from_waker(Waker::noop());
        for _ in 0..polls {
            assert!(hits.poll_next_unpin(&mut stale).is_pending());
        }
        let next = waiting(hits.next());
        query.unbounded_send(7).unwrap();
        assert_eq!(next.output(), Some(7));
    }
}

#[test]
fn an_input_that_needs_no_budget_takes_turns_with_one_that_does() {
    on_both_runtimes!(async {
        let pairs = stream::iter(0..).combine_latest(backlog(0..1000));
        assert_eq!(first(1999, pairs).await.last(), Some(&(999, 999)));
    });
}

/// An input with one item, which calls `before` first. So would another thread that got in between
/// an operator's look at its other input and at this one.
fn sent_after(before: impl FnOnce()) -> impl Stream<Item = char> {
    stream::once(async {
        before();
        'a'
    })
}

#[test]
fn an_item_sent_after_the_gate_opened_is_not_skipped() {
    on_both_runtimes!(async {
        let (open, opened) = oneshot::channel();
        let items = sent_after(|| open.send(()).unwrap()).skip_until(opened);
        assert_eq!(items.collect::<Vec<_>>().await, ['a']);
    });
}

#[test]
fn an_item_sent_after_a_state_is_paired_with_it() {
    on_both_runtimes!(async {
        let (state, states) = futures::channel::mpsc::unbounded();
        let set = |value| {
            let state = state.clone();
            move || state.unbounded_send(value).unwrap()
        };
        let items = sent_after(set(1)).chain(sent_after(set(2)));
        let pairs = items.with_latest_from(states);
        assert_eq!(pairs.collect::<Vec<_>>().await, [('a', 1), ('a', 2)]);
    });
}

#[test]
fn many_idle_prefetches_leave_the_budget_to_an_input_that_is_ready() {
    on_paused_clock(async {
        let idle = || stream::pending::<u64>().prefetch(1, Overflow::Wait);
        let mut idle: Vec<_> = std::iter::repeat_with(idle).take(1000).collect();
        for stream in &mut idle {
            assert!(futures::poll!(stream.next()).is_pending());
        }
        assert_eq!(futures::poll!(backlog([7]).next()), Poll::Ready(Some(7)));
    });
}
