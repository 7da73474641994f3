//! Subjects that remember: behavior and replay. The producer and the reader share a task.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::Mutex;

use futures::{StreamExt, stream};
use tokio::sync::{broadcast, watch};
use weirgate::Subject;

use crate::drive::each;
use crate::harness::Row;
use crate::streams::{sum, sum_by};

const CAPACITY: usize = 256;
const HISTORY: usize = 16;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("subject, behavior, `emit` and `latest`", latest).peer("`watch`", borrowed),
        Row::new("subject, behavior, `emit` and `next`", next).peer("`watch`", changed),
        Row::new("subject, replay of 16, per new reader", replay)
            .peer("`VecDeque` + `broadcast`", replay_by_hand),
    ]
}

async fn latest(count: u64) -> u64 {
    let subject = Subject::<u64>::behavior(0, CAPACITY);
    each(count, async |n| {
        subject.emit(n).await.unwrap();
        subject.latest().unwrap()
    })
    .await
}

async fn borrowed(count: u64) -> u64 {
    let sender = watch::Sender::new(0);
    each(count, async |n| {
        sender.send_replace(n);
        *sender.borrow()
    })
    .await
}

async fn next(count: u64) -> u64 {
    let subject = Subject::<u64>::behavior(0, CAPACITY);
    let mut reader = subject.subscribe();
    let mut sum = reader.next().await.unwrap().unwrap();
    for number in 0..count {
        subject.emit(number).await.unwrap();
        sum += reader.next().await.unwrap().unwrap();
    }
    sum
}

async fn changed(count: u64) -> u64 {
    let (sender, mut reader) = watch::channel(0);
    let mut sum = 0;
    for number in 0..count {
        sender.send(number).unwrap();
        reader.changed().await.unwrap();
        sum += *reader.borrow_and_update();
    }
    sum
}

async fn replay(count: u64) -> u64 {
    let subject = Subject::<u64>::replay(HISTORY, CAPACITY);
    for _ in 0..HISTORY {
        subject.emit(0).await.unwrap();
    }
    each(count, async |n| {
        n + sum_by(subject.subscribe().take(HISTORY), Result::unwrap).await
    })
    .await
}

async fn replay_by_hand(count: u64) -> u64 {
    let history = Mutex::new(VecDeque::from([0; HISTORY]));
    let sender = broadcast::Sender::<u64>::new(CAPACITY);
    // Both under the lock, so that no value falls between the history and the channel.
    let subscribe = || {
        let history = history.lock().unwrap();
        (history.clone(), sender.subscribe())
    };
    each(count, async |n| {
        let (past, _live) = subscribe();
        n + sum(stream::iter(past).map(black_box)).await
    })
    .await
}
