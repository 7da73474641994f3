//! One stream of values to many readers. An item is one delivery to one reader.

use std::sync::Arc;

use futures::StreamExt;
use tokio::sync::{Notify, broadcast, mpsc};
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use weirgate::{FlowExt, Subject, share_while_read};

use crate::harness::Row;
use crate::streams::{numbers, sum, sum_by};

const CAPACITY: usize = 256;

trait Value: Clone + Send + Sync + 'static {
    const NAME: &str;

    fn new(number: u64) -> Self;

    fn number(&self) -> u64;
}

impl Value for u64 {
    const NAME: &str = "`u64`";

    fn new(number: u64) -> Self {
        number
    }

    fn number(&self) -> u64 {
        *self
    }
}

impl Value for Arc<u64> {
    const NAME: &str = "`Arc`";

    fn new(number: u64) -> Self {
        Arc::new(number)
    }

    fn number(&self) -> u64 {
        **self
    }
}

impl Value for (u64, String) {
    const NAME: &str = "`String`";

    fn new(number: u64) -> Self {
        (
            number,
            String::from("an event of forty bytes or thereabouts"),
        )
    }

    fn number(&self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy)]
struct Shape {
    producers: u64,
    readers: u64,
    capacity: usize,
}

pub fn rows() -> Vec<Row> {
    let shape = |producers, readers, capacity| Shape {
        producers,
        readers,
        capacity,
    };
    vec![
        row::<u64>(shape(1, 1, CAPACITY)),
        row::<u64>(shape(1, 8, CAPACITY)),
        row::<u64>(shape(1, 64, CAPACITY)),
        row::<Arc<u64>>(shape(1, 1, CAPACITY)),
        row::<Arc<u64>>(shape(1, 8, CAPACITY)),
        row::<(u64, String)>(shape(1, 1, CAPACITY)),
        row::<(u64, String)>(shape(1, 8, CAPACITY)),
        row::<u64>(shape(4, 1, CAPACITY)),
        row::<u64>(shape(4, 8, CAPACITY)),
        row::<u64>(shape(1, 1, 1)),
        row::<u64>(shape(1, 8, 1)),
        row::<u64>(shape(1, 8, 8192)),
        replaying(shape(1, 8, CAPACITY)),
        shared(shape(1, 8, CAPACITY)),
        shared_while_read(shape(1, 8, CAPACITY)),
        Row::new("subject, `skip_lag`, half of the values lost", skip_lag)
            .peer("`broadcast`", skip_lag_broadcast),
        Row::new("subject, one value there and back", echo).peer("`mpsc`", echo_mpsc),
    ]
}

fn row<V: Value>(shape: Shape) -> Row {
    let Shape {
        producers,
        readers,
        capacity,
    } = shape;
    let name = format!(
        "subject, {producers} to {readers}, capacity {capacity}, {}",
        V::NAME
    );
    let ours = move |n| subject::<V>(n, shape, Subject::publish(capacity));
    with_peers::<V>(Row::new(name, ours), shape)
}

/// The peers keep no history.
fn replaying(shape: Shape) -> Row {
    let name = format!("subject, replay of 16, 1 to {}", shape.readers);
    let ours = move |n| subject::<u64>(n, shape, Subject::replay(16, shape.capacity));
    with_peers::<u64>(Row::new(name, ours), shape)
}

fn shared(shape: Shape) -> Row {
    let name = format!("subject, `share` to {}", shape.readers);
    with_peers::<u64>(Row::new(name, move |n| share(n, shape)), shape)
}

fn shared_while_read(shape: Shape) -> Row {
    let name = format!("subject, `share_while_read` to {}", shape.readers);
    Row::new(name, move |n| while_read(n, shape))
        .peer("async-broadcast", move |n| {
            while_read_async_broadcast(n, shape)
        })
        .peer("an `mpsc` each", move |n| while_read_mpsc_each(n, shape))
}

fn with_peers<V: Value>(row: Row, shape: Shape) -> Row {
    row.peer("an `mpsc` each", move |n| mpsc_each::<V>(n, shape))
        .peer("async-broadcast", move |n| async_broadcast::<V>(n, shape))
        .peer("`broadcast`, paced", move |n| {
            paced_broadcast::<V>(n, shape)
        })
}

/// The tasks of one run. Reader `r` counts value `v` as delivery number `v * readers + r`.
struct Run {
    shape: Shape,
    values: u64,
    tasks: JoinSet<u64>,
}

impl Run {
    fn new(count: u64, shape: Shape) -> Self {
        let (values, tasks) = (count / shape.readers, JoinSet::new());
        Self {
            shape,
            values,
            tasks,
        }
    }

    fn share_of(&self, producer: u64) -> impl Iterator<Item = u64> + use<> {
        (producer..self.values).step_by(self.shape.producers as usize)
    }

    async fn sum(self) -> u64 {
        let readers = self.shape.readers;
        let values: u64 = self.tasks.join_all().await.into_iter().sum();
        values * readers + self.values * (0..readers).sum::<u64>()
    }
}

/// Spawns the readers and producers of a run. A macro, as closures cannot lend to `Send` futures.
macro_rules! run {
    ($run:ident, $subscribe:expr, |$reader:ident| $receive:expr, $sender:ident, |$number:ident| $send:expr) => {{
        for _ in 0..$run.shape.readers {
            let (mut $reader, values) = ($subscribe, $run.values);
            $run.tasks.spawn(async move {
                let mut sum = 0;
                for _ in 0..values {
                    sum += $receive.number();
                }
                sum
            });
        }
        for producer in 0..$run.shape.producers {
            let ($sender, numbers) = ($sender.clone(), $run.share_of(producer));
            $run.tasks.spawn(async move {
                for $number in numbers {
                    $send;
                }
                0
            });
        }
        $run.sum().await
    }};
}

async fn subject<V: Value>(count: u64, shape: Shape, subject: Subject<V>) -> u64 {
    let mut run = Run::new(count, shape);
    run!(
        run,
        subject.subscribe(),
        |reader| reader.next().await.unwrap().unwrap(),
        subject,
        |number| subject.emit(V::new(number)).await.unwrap()
    )
}

async fn share(count: u64, shape: Shape) -> u64 {
    let mut run = Run::new(count, shape);
    let subject = Subject::<u64>::publish(shape.capacity);
    for _ in 0..shape.readers {
        run.tasks.spawn(sum_by(subject.subscribe(), Result::unwrap));
    }
    let _feed = numbers(0..run.values).share(subject);
    run.sum().await
}

/// The source has no end, so it is the readers' leaving that stops it.
async fn while_read(count: u64, shape: Shape) -> u64 {
    let mut run = Run::new(count, shape);
    let subject = Subject::<u64>::publish(shape.capacity);
    for _ in 0..shape.readers {
        let values = subject.subscribe().take(run.values as usize);
        run.tasks.spawn(sum_by(values, Result::unwrap));
    }
    let _feed = share_while_read(subject, || numbers(0..u64::MAX));
    run.sum().await
}

/// The peers see that their readers have left only at the next value, which costs them less.
async fn while_read_async_broadcast(count: u64, shape: Shape) -> u64 {
    let mut run = Run::new(count, shape);
    let (mut sender, receiver) = async_broadcast::broadcast::<u64>(shape.capacity);
    let (_inactive, joined) = (receiver.deactivate(), Notify::new());
    sender.set_await_active(false);
    for _ in 0..shape.readers {
        run.tasks
            .spawn(sum(sender.new_receiver().take(run.values as usize)));
        joined.notify_one();
    }
    let _feed = AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            joined.notified().await;
            let mut source = numbers(0..u64::MAX);
            while let Some(number) = source.next().await
                && sender.broadcast_direct(number).await.is_ok()
            {}
        }
    }));
    run.sum().await
}

async fn while_read_mpsc_each(count: u64, shape: Shape) -> u64 {
    let mut run = Run::new(count, shape);
    let (join, mut joined) = mpsc::unbounded_channel();
    for _ in 0..shape.readers {
        let (sender, receiver) = mpsc::channel(shape.capacity);
        run.tasks
            .spawn(sum(ReceiverStream::new(receiver).take(run.values as usize)));
        join.send(sender).unwrap();
    }
    let _feed = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(first) = joined.recv().await {
            let (mut senders, mut source) = (vec![first], numbers(0..u64::MAX));
            while !senders.is_empty()
                && let Some(number) = source.next().await
            {
                senders.extend(std::iter::from_fn(|| joined.try_recv().ok()));
                let mut has_gaps = false;
                for sender in &senders {
                    has_gaps |= sender.send(number).await.is_err();
                }
                if has_gaps {
                    senders.retain(|sender| !sender.is_closed());
                }
            }
        }
    }));
    run.sum().await
}

/// Emits twice the capacity, and then reads what is left of it. An item is one value read.
macro_rules! lagging {
    ($count:ident, |$number:ident| $send:expr, $receive:expr) => {{
        let mut sum = 0;
        for first in (0..$count).step_by(CAPACITY) {
            let kept = first..$count.min(first + CAPACITY as u64);
            // A last round that is not full would lose nothing, and so read its padding.
            let lost = if kept.end - first == CAPACITY as u64 {
                CAPACITY
            } else {
                0
            };
            for $number in std::iter::repeat_n(0, lost).chain(kept.clone()) {
                $send;
            }
            for _ in kept {
                sum += $receive;
            }
        }
        sum
    }};
}

async fn skip_lag(count: u64) -> u64 {
    let subject = Subject::<u64>::builder(CAPACITY).lossy().build();
    let mut reader = subject.subscribe().skip_lag();
    lagging!(
        count,
        |number| subject.try_emit(number).unwrap(),
        reader.next().await.unwrap().unwrap()
    )
}

async fn skip_lag_broadcast(count: u64) -> u64 {
    let (sender, mut reader) = broadcast::channel::<u64>(CAPACITY);
    lagging!(
        count,
        |number| sender.send(number).unwrap(),
        loop {
            match reader.recv().await {
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                number => break number.unwrap(),
            }
        }
    )
}

async fn mpsc_each<V: Value>(count: u64, shape: Shape) -> u64 {
    let mut run = Run::new(count, shape);
    let channels = (0..shape.readers).map(|_| mpsc::channel::<V>(shape.capacity));
    let (senders, mut receivers): (Vec<_>, Vec<_>) = channels.unzip();
    run!(
        run,
        receivers.pop().unwrap(),
        |reader| reader.recv().await.unwrap(),
        senders,
        |number| {
            let (value, (last, others)) = (V::new(number), senders.split_last().unwrap());
            for sender in others {
                sender.send(value.clone()).await.unwrap();
            }
            last.send(value).await.unwrap();
        }
    )
}

async fn async_broadcast<V: Value>(count: u64, shape: Shape) -> u64 {
    let mut run = Run::new(count, shape);
    let (sender, receiver) = async_broadcast::broadcast::<V>(shape.capacity);
    let _inactive = receiver.deactivate();
    run!(
        run,
        sender.new_receiver(),
        |reader| reader.recv_direct().await.unwrap(),
        sender,
        |number| sender.broadcast_direct(V::new(number)).await.unwrap()
    )
}

/// Tokio's channel cannot wait, so to lose nothing its producers yield while it is full.
async fn paced_broadcast<V: Value>(count: u64, shape: Shape) -> u64 {
    const BURST: u64 = 32;
    let mut run = Run::new(count, shape);
    let burst = BURST.min(shape.capacity as u64);
    let sender = broadcast::Sender::<V>::new(shape.capacity + (burst * shape.producers) as usize);
    run!(
        run,
        sender.subscribe(),
        |reader| reader.recv().await.unwrap(),
        sender,
        |number| {
            while (number / shape.producers).is_multiple_of(burst) && sender.len() >= shape.capacity
            {
                tokio::task::yield_now().await;
            }
            assert!(sender.send(V::new(number)).is_ok());
        }
    )
}

async fn echo(count: u64) -> u64 {
    let there = Subject::<u64>::publish(CAPACITY);
    let back = Subject::<u64>::publish(CAPACITY);
    let (mut calls, mut answers) = (there.subscribe(), back.subscribe());
    tokio::spawn(async move {
        while let Some(Ok(number)) = calls.next().await {
            back.emit(number).await.unwrap();
        }
    });
    let mut sum = 0;
    for number in 0..count {
        there.emit(number).await.unwrap();
        sum += answers.next().await.unwrap().unwrap();
    }
    sum
}

async fn echo_mpsc(count: u64) -> u64 {
    let (there, mut calls) = mpsc::channel(CAPACITY);
    let (back, mut answers) = mpsc::channel(CAPACITY);
    tokio::spawn(async move {
        while let Some(number) = calls.recv().await {
            back.send(number).await.unwrap();
        }
    });
    let mut sum = 0;
    for number in 0..count {
        there.send(number).await.unwrap();
        sum += answers.recv().await.unwrap();
    }
    sum
}
