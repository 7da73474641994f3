//! Inputs and consumers on the paused clock. Times are milliseconds.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use fastrand::Rng;
use futures::stream::FusedStream;
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::support::ms;

/// Items with their times, and the time of the end.
#[derive(Debug, Clone, PartialEq)]
pub struct Timeline<T = u64> {
    pub items: Vec<(u64, T)>,
    pub end: u64,
}

impl Timeline {
    /// Up to 8 items, numbered from `first`. Times are multiples of 10, so ties are common.
    pub fn random(rng: &mut Rng, first: u64) -> Self {
        let mut now = 0;
        let count = rng.u64(0..=8);
        let mut tick = || {
            now += 10 * rng.u64(0..4);
            now
        };
        let items = (first..first + count).map(|item| (tick(), item)).collect();
        Self { items, end: tick() }
    }

    /// Plays from now. The stream is not `Unpin`, has an exact size hint, and panics after its end.
    pub fn play(&self) -> impl Stream<Item = u64> + Send + use<> {
        let (start, end) = (Instant::now(), self.end);
        let wait = move |time| async move {
            if Instant::now() < start + ms(time) {
                sleep_until(start + ms(time)).await;
            }
        };
        let items = stream::iter(self.items.clone()).then(move |(time, item)| async move {
            wait(time).await;
            item
        });
        let mut end = Box::pin(wait(end));
        items.chain(NoItems(move |cx: &mut Context<'_>| end.as_mut().poll(cx)))
    }

    /// The index of the first item that is not yet there at `now`.
    pub fn due(&self, now: u64) -> usize {
        self.items.partition_point(|&(time, _)| time <= now)
    }
}

/// Ends when its closure is ready.
struct NoItems<F>(F);

impl<F: FnMut(&mut Context<'_>) -> Poll<()> + Unpin> Stream for NoItems<F> {
    type Item = u64;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<u64>> {
        (self.0)(cx).map(|()| None)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(0))
    }
}

/// Reads a stream to its end, resting for `pause` after each item.
///
/// It cancels `next` every few milliseconds, and checks the size hints and the fusing.
pub async fn record<S>(stream: S, pause: u64) -> Timeline<S::Item>
where
    S: FusedStream + Send,
{
    let start = Instant::now();
    let now = || start.elapsed().as_millis() as u64;
    let mut stream = pin!(stream);
    let (mut items, mut hints) = (Vec::new(), Vec::new());
    loop {
        hints.push((items.len(), stream.size_hint()));
        let was_terminated = stream.is_terminated();
        match timeout(ms(7), stream.next()).await {
            Ok(Some(item)) => items.push((now(), item)),
            Ok(None) => break,
            Err(_) => continue,
        }
        assert!(!was_terminated);
        if pause > 0 {
            sleep(ms(pause)).await;
        }
    }
    let end = now();
    assert!(stream.is_terminated() && stream.next().await.is_none());
    assert_eq!(stream.size_hint(), (0, Some(0)));
    for (taken, (least, most)) in hints {
        let left = items.len() - taken;
        assert!(
            (least..=most.unwrap_or(left)).contains(&left),
            "{left} left, hint {least}, {most:?}"
        );
    }
    Timeline { items, end }
}

/// What [`record`] should see. `step` plays one millisecond in which the consumer is asking.
pub fn model<T>(pause: u64, mut step: impl FnMut(u64) -> Poll<Option<T>>) -> Timeline<T> {
    let (mut now, mut items) = (0, Vec::new());
    loop {
        match step(now) {
            Poll::Ready(Some(item)) => {
                items.push((now, item));
                now += pause;
            }
            Poll::Ready(None) => return Timeline { items, end: now },
            Poll::Pending => now += 1,
        }
    }
}

/// A model's place in a timeline that started at `start`.
pub struct Cursor<'a> {
    timeline: &'a Timeline,
    start: u64,
    read: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(timeline: &'a Timeline, start: u64) -> Self {
        Self {
            timeline,
            start,
            read: 0,
        }
    }

    pub fn next(&mut self, now: u64) -> Poll<Option<u64>> {
        if self.read < self.timeline.due(now - self.start) {
            self.read += 1;
            return Poll::Ready(Some(self.timeline.items[self.read - 1].1));
        }
        match self.has_ended(now) {
            true => Poll::Ready(None),
            false => Poll::Pending,
        }
    }

    /// Reads all that is there, and gives the last of it.
    pub fn newest(&mut self, now: u64) -> Option<u64> {
        let mut newest = None;
        while let Poll::Ready(Some(item)) = self.next(now) {
            newest = Some(item);
        }
        newest
    }

    pub fn has_ended(&self, now: u64) -> bool {
        self.read == self.timeline.items.len() && now >= self.start + self.timeline.end
    }
}
