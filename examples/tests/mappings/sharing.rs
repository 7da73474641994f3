//! Sharing and state.

use std::mem::replace;
use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use weirgate::{FlowExt, Subject, TaskGroup, share_while_read};

use crate::timeline::{after, all, at, timed};

fn set(state: &watch::Sender<u32>, new: u32) {
    state.send_if_modified(|old| replace(old, new) != new);
}

#[tokio::test(start_paused = true)]
async fn subjects_differ_in_what_a_late_reader_gets() {
    let kinds = [
        (Subject::<u32>::publish(4), vec![4]),
        (Subject::behavior(0, 4), vec![3, 4]),
        (Subject::replay(2, 4), vec![2, 3, 4]),
    ];
    for (subject, expected) in kinds {
        (1..=3).for_each(|n| subject.try_emit(n).unwrap());
        let late = subject.subscribe();
        subject.try_emit(4).unwrap();
        subject.complete();
        assert_eq!(all(late.map(Result::unwrap)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn share_in_lazily_starts_at_the_first_reader_and_runs_on_without_it() {
    let subject = Subject::<u32>::publish(4);
    let reader = subject.reader();
    let _feed = at([(1, 0), (2, 100), (3, 200)], 200).share(subject);
    after(50).await;
    assert_eq!(all(reader.subscribe().take(1)).await, [Ok(1)]);
    after(100).await;
    assert_eq!(all(reader.subscribe()).await, [Ok(3)]);
}

#[tokio::test(start_paused = true)]
async fn while_subscribed_runs_the_source_only_for_readers() {
    let subject = Subject::<u32>::publish(4);
    let reader = subject.reader();
    let handle = Arc::new(());
    let handles = Arc::downgrade(&handle);
    let open_sources = || handles.strong_count() - 1;
    let _feed = share_while_read(subject, move || {
        let handle = handle.clone();
        stream::iter(1..).inspect(move |_| _ = &handle)
    });
    for _ in 0..2 {
        after(10).await;
        assert_eq!(open_sources(), 0);
        let mut values = reader.subscribe();
        assert_eq!(values.next().await, Some(Ok(1)));
        assert_eq!(open_sources(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn state_flow_skips_to_the_newest_and_never_holds_up_its_writer() {
    let (state, reader) = watch::channel(0);
    let mut values = WatchStream::new(reader);
    assert_eq!(values.next().await, Some(0));
    (1..=1000).for_each(|n| set(&state, n));
    drop(state);
    assert_eq!(all(values).await, [1000]);

    let behavior = Subject::<u32>::behavior(0, 4);
    let _slow = behavior.subscribe();
    assert!((1..=1000).any(|n| behavior.try_emit(n).is_err()));
}

#[tokio::test(start_paused = true)]
async fn state_in_starts_with_its_initial_value_and_drops_repeats() {
    let (state, reader) = watch::channel(0);
    let group = TaskGroup::new();
    let _feed = group.spawn(at([(1, 10), (1, 20), (2, 30)], 40).for_each(move |n| {
        set(&state, n);
        async {}
    }));
    assert_eq!(
        timed(WatchStream::new(reader)).await,
        [(0, 0), (1, 10), (2, 30)]
    );
}
