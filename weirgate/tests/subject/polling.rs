//! Subjects share their thread, and wake the right task.

use futures::future::select_all;
use futures::{FutureExt, StreamExt};
use weirgate::Subject;

use crate::support::{on_both_runtimes, on_paused_clock, waiting};

/// Repeats `step` until another task on this thread has had a turn.
async fn assert_yields(mut step: impl AsyncFnMut()) {
    let neighbour = tokio::spawn(async {});
    for _ in 0..2000 {
        step().await;
    }
    assert!(neighbour.is_finished(), "the loop never yielded");
}

#[tokio::test]
async fn loops_over_ready_calls_yield() {
    let subject = Subject::<u32>::builder(1).lossy().build();
    assert_yields(async || subject.emit(0).await.unwrap()).await;
    assert_yields(async || assert!(subject.wait_for_subscribers(0).await)).await;
    let mut reader = subject.subscribe();
    for emits in [1, 3] {
        assert_yields(async || {
            for _ in 0..emits {
                subject.try_emit(0).unwrap();
            }
            assert!(reader.next().await.is_some());
        })
        .await;
    }
    subject.complete();
    assert_yields(async || assert!(subject.emit(0).await.is_err())).await;
}

#[test]
fn emits_that_wait_leave_the_tasks_budget_to_one_that_is_ready() {
    on_both_runtimes!(async {
        let (full, free) = (Subject::<u32>::publish(1), Subject::<u32>::publish(1));
        let _idle = full.subscribe();
        full.emit(0).await.unwrap();
        let emits = (0..1000).map(|n| full.emit(n)).chain([free.emit(0)]);
        assert_eq!(select_all(emits).await.1, 1000);
    });
}

#[test]
fn the_newest_waker_is_woken() {
    let subject = Subject::<u32>::publish(1);
    let mut reader = subject.subscribe();
    let mut next = waiting(reader.next());
    assert!(next.poll().is_pending());
    subject.try_emit(1).unwrap();
    let mut emit = waiting(subject.emit(2));
    assert!(emit.poll().is_pending());
    assert_eq!(next.output(), Some(Ok(1)));
    assert_eq!(emit.output(), Ok(()));
}

#[test]
fn a_next_that_is_dropped_loses_nothing() {
    on_paused_clock(async {
        let subject = Subject::<u32>::publish(5000);
        let mut reader = subject.subscribe();
        drop(waiting(reader.next()));
        for value in 0..5000 {
            subject.try_emit(value).unwrap();
        }
        let (mut seen, mut dropped) = (Vec::new(), 0);
        while seen.len() < 5000 {
            // Once the budget is spent, `next` is pending though it has values.
            if let Some(item) = reader.next().now_or_never() {
                seen.push(item.unwrap().unwrap());
            } else {
                dropped += 1;
                tokio::task::yield_now().await;
            }
        }
        assert!(dropped > 0 && seen.into_iter().eq(0..5000));
    });
}

/// How many values a new task reads before it has to yield, if `count` are ready.
async fn reads_before_a_yield(count: u32) -> usize {
    let subject = Subject::<u32>::publish(5000);
    let mut reader = subject.subscribe();
    for value in 0..count {
        subject.try_emit(value).unwrap();
    }
    let read = async move { std::iter::from_fn(|| reader.next().now_or_never()).count() };
    tokio::spawn(read).await.unwrap()
}

#[tokio::test]
async fn when_a_reader_yields_does_not_depend_on_its_neighbours() {
    let alone = reads_before_a_yield(5000).await;
    assert!(alone < 5000);
    for count in 1..8 {
        reads_before_a_yield(count).await;
        assert_eq!(reads_before_a_yield(5000).await, alone);
    }
}
