//! Inputs and consumers that keep to a schedule, in milliseconds of the paused clock.

use std::marker::PhantomPinned;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use futures::stream::{FusedStream, Stream, StreamExt};
use tokio::time::{Instant, Sleep, sleep, sleep_until, timeout};

use crate::support::ms;

pin_project_lite::pin_project! {
    /// Item n, counted from 1, is there from the nth time on. The last time is the end's.
    pub struct Timeline {
        start: Instant,
        times: Vec<u64>,
        given: usize,
        sleep: Pin<Box<Sleep>>,
        #[pin]
        not_unpin: PhantomPinned,
    }
}

pub fn timeline(times: &[u64]) -> Timeline {
    Timeline {
        start: Instant::now(),
        times: times.to_vec(),
        given: 0,
        sleep: Box::pin(sleep_until(Instant::now())),
        not_unpin: PhantomPinned,
    }
}

impl Stream for Timeline {
    type Item = usize;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        let this = self.project();
        let time = this.times.get(*this.given).expect("polled after its end");
        let due = *this.start + ms(*time);
        if Instant::now() < due {
            this.sleep.as_mut().reset(due);
            ready!(this.sleep.as_mut().poll(cx));
        }
        *this.given += 1;
        Poll::Ready((*this.given < this.times.len()).then_some(*this.given))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.times.len() - 1 - self.given;
        (left, Some(left))
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Consumer {
    /// How long it is busy with each output.
    pub pause: u64,
    /// After how long it drops a `next()` and starts another.
    pub patience: Option<u64>,
}

/// The outputs with their times, and the time of the end.
pub type Record<T> = (Vec<(T, u64)>, u64);

impl Consumer {
    /// Also checks every size hint on the way, and that the stream is fused.
    pub async fn record<S: FusedStream>(self, stream: S) -> Record<S::Item> {
        let start = Instant::now();
        let now = || start.elapsed().as_millis() as u64;
        let mut stream = pin!(stream);
        let (mut outputs, mut hints) = (Vec::new(), Vec::new());
        loop {
            hints.push((outputs.len(), stream.size_hint(), stream.is_terminated()));
            match timeout(ms(self.patience.unwrap_or(1 << 30)), stream.next()).await {
                Ok(Some(output)) => outputs.push((output, now())),
                Ok(None) => break,
                Err(_) => continue,
            }
            if self.pause > 0 {
                sleep(ms(self.pause)).await;
            }
        }
        for (seen, (least, most), was_terminated) in hints {
            let left = outputs.len() - seen;
            assert!(least <= left && most.is_some_and(|most| left <= most));
            assert!(!was_terminated || left == 0);
        }
        assert!(stream.is_terminated() && stream.next().await.is_none());
        assert_eq!(stream.size_hint(), (0, Some(0)));
        (outputs, now())
    }
}

/// What a consumer that is never busy sees.
pub async fn outputs<S: FusedStream>(stream: S) -> Vec<(S::Item, u64)> {
    Consumer::default().record(stream).await.0
}
