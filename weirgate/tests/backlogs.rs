//! Memory comes back after a backlog. Counting it needs a global allocator, and so its own binary.
#![cfg(not(weirgate_loom))]

use std::hint::black_box;
use std::task::{Context, Waker};
use std::time::Duration;

use allocation_counter::measure;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use weirgate::{FlowExt, Overflow, Subject};

const MILLION: usize = 1_000_000;
const CROWD: usize = 100_000;

/// Checks the bytes that are held while what `work` returns is alive.
#[track_caller]
fn assert_comes_back<T>(work: impl Future<Output = T>) {
    // The counts are per thread, so everything has to run on this one.
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let mut kept = None;
    let bytes = measure(|| kept = Some(runtime.block_on(work)));
    assert!(bytes.bytes_max > 4_000_000, "no backlog: {bytes:?}");
    assert!(bytes.bytes_current < 800_000, "{bytes:?}");
}

fn fill(subject: &Subject<usize>, count: usize) {
    (0..count).for_each(|value| subject.try_emit(value).unwrap());
}

async fn read(items: &mut (impl Stream + Unpin), count: usize) {
    assert_eq!(items.take(count).count().await, count);
}

#[test]
fn a_subject_shrinks_as_its_backlog_is_read() {
    assert_comes_back(async {
        let subject = Subject::publish(usize::MAX);
        let mut reader = subject.subscribe();
        fill(&subject, MILLION);
        read(&mut reader, MILLION - 10).await;
        (subject, reader)
    });
}

#[test]
fn a_subject_shrinks_when_its_slow_reader_leaves() {
    assert_comes_back(async {
        let subject = Subject::builder(MILLION).lossy().build();
        let _slow = subject.subscribe();
        fill(&subject, MILLION + 10);
        subject
    });
}

#[test]
fn a_history_shrinks_when_it_is_old_and_so_does_the_reader_that_got_it() {
    assert_comes_back(async {
        let age = Duration::from_secs(1);
        let subject = Subject::builder(1).replay(MILLION).max_age(age).build();
        fill(&subject, MILLION);
        let mut reader = subject.subscribe();
        read(&mut reader, MILLION).await;
        tokio::time::advance(age).await;
        fill(&subject, 1);
        read(&mut reader, 1).await;
        (subject, reader)
    });
}

#[test]
fn a_subject_shrinks_when_a_crowd_of_readers_leaves() {
    assert_comes_back(async {
        let subject = Subject::publish(1);
        let mut readers: Vec<_> = (0..CROWD).map(|_| subject.subscribe()).collect();
        let wait = |reader: &mut weirgate::Subscription<usize>| {
            while reader
                .poll_next_unpin(&mut Context::from_waker(Waker::noop()))
                .is_ready()
            {}
        };
        readers.iter_mut().for_each(wait);
        fill(&subject, 1);
        tokio::task::unconstrained(async { readers.iter_mut().for_each(wait) }).await;
        (subject, readers.pop())
    });
}

/// A million items and no end, and a future that is ready once they have all been read.
fn burst() -> (impl Stream<Item = usize>, impl Future) {
    let (sender, was_read) = oneshot::channel();
    let rest = async move {
        sender.send(()).unwrap();
        std::future::pending().await
    };
    (stream::iter(0..MILLION).chain(rest.into_stream()), was_read)
}

async fn fall_behind_and_catch_up<S: Stream + Unpin>(mut items: S, was_read: impl Future) -> S {
    read(&mut items, 1).await;
    was_read.await;
    read(&mut items, MILLION - 10).await;
    items
}

#[test]
fn a_prefetch_shrinks_as_its_backlog_is_read() {
    for overflow in [Overflow::Wait, Overflow::DropNewest, Overflow::DropOldest] {
        let (input, was_read) = burst();
        let items = input.prefetch(usize::MAX, overflow);
        assert_comes_back(fall_behind_and_catch_up(items, was_read));
    }
}

#[test]
fn concat_map_eager_shrinks_after_a_long_inner_stream() {
    let (input, was_read) = burst();
    let items = stream::iter([input]).concat_map_eager(1, usize::MAX, |inner| inner);
    assert_comes_back(fall_behind_and_catch_up(items, was_read));
}

#[test]
fn concat_map_eager_shrinks_after_many_inner_streams() {
    assert_comes_back(async {
        let input = stream::iter(0..CROWD / 4).chain(stream::pending());
        let (first, is_first_free) = oneshot::channel::<()>();
        let (mut first, mut is_first_free) = (Some(first), Some(is_first_free));
        // The first inner stream ends only when the last has started.
        let mut items = input.concat_map_eager(usize::MAX, 1, move |n| {
            drop(first.take_if(|_| n == CROWD / 4 - 1));
            futures::future::OptionFuture::from(is_first_free.take()).into_stream()
        });
        read(&mut items, CROWD / 4).await;
        items
    });
}

#[test]
fn a_buffer_of_a_usual_size_allocates_nothing_once_warm() {
    const CAPACITY: usize = 8192;
    let runtime = Builder::new_current_thread().build().unwrap();
    let subject = Subject::publish(CAPACITY);
    let mut reader = subject.subscribe();
    let mut ahead = stream::iter(0..)
        .map(black_box::<usize>)
        .prefetch(CAPACITY, Overflow::Wait);
    let mut allocations = |rounds| {
        let work = async {
            for _ in 0..rounds {
                fill(&subject, CAPACITY);
                read(&mut reader, CAPACITY).await;
                read(&mut ahead, CAPACITY).await;
            }
        };
        measure(|| runtime.block_on(work)).count_total
    };
    allocations(4);
    // The runtime allocates for each `block_on`.
    assert_eq!(allocations(20), allocations(1));
}
