//! Feeding a subject from a stream.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_core::Stream;

use super::Subject;
use crate::context::Context;
use crate::sync::Ordering;
use crate::task::{Task, spawn};

/// Feeds `subject` from the stream that `open` gives, only while the subject has readers.
///
/// The first reader opens the stream. When the last one leaves the stream is dropped, and the next
/// reader opens a new one. A reader that comes before the feed has seen the last one leave keeps
/// the old stream going. The subject's history is kept from one stream to the next.
///
/// A stream that ends completes the subject. Dropping the task stops the feed, which abandons the
/// subject if that was its last producer. As with [`share`](crate::FlowExt::share), the feed keeps
/// the caller's span and values, and not its deadline or cancel signal.
///
/// ```
/// use futures::{StreamExt, TryStreamExt, stream};
/// use weirgate::{Subject, share_while_read};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let prices = Subject::<u32>::publish(16);
/// let readers = prices.reader();
/// let _feed = share_while_read(prices, || stream::iter(100..)); // not opened yet
///
/// let first = readers.subscribe().take(3).try_collect().await;
/// assert_eq!(first, Ok(vec![100, 101, 102])); // and the endless stream is dropped
/// # }
/// ```
///
/// # Panics
///
/// Outside a Tokio runtime.
#[track_caller]
#[doc(alias("WhileSubscribed", "shareIn", "refCount", "ref_count"))]
pub fn share_while_read<F, S, T, E>(subject: Subject<T, E>, mut open: F) -> Task<()>
where
    F: FnMut() -> S + Send + 'static,
    S: Stream<Item = T> + Send + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    let feeds = async move {
        while subject.wait_for_subscribers(1).await {
            feed(open(), &subject, Ok, Until::Unread).await;
        }
    };
    spawn(feeds, Context::background())
}

/// Waits for one reader, then emits the values that `split` finds in `input` until either ends.
pub(crate) async fn share<S: Stream, T, E>(
    input: S,
    subject: Subject<T, E>,
    split: impl Fn(S::Item) -> Result<T, E>,
) {
    if subject.wait_for_subscribers(1).await {
        feed(input, &subject, split, Until::Ended).await;
    }
}

/// How long a feed lasts.
#[derive(Clone, Copy, PartialEq)]
enum Until {
    /// The input or the subject ends.
    Ended,
    /// That, or the subject has no reader.
    Unread,
}

async fn feed<S: Stream, T, E>(
    input: S,
    subject: &Subject<T, E>,
    split: impl Fn(S::Item) -> Result<T, E>,
    until: Until,
) {
    let is_unread = || until == Until::Unread && !subject.0.has_readers.load(Ordering::Relaxed);
    let mut stop = pin!(
        subject
            .0
            .wait_for(|state| (state.completion.is_some() || is_unread()).then_some(()))
    );
    let mut input = pin!(input);
    // An input that is always ready never gets as far as `stop`.
    while !is_unread() {
        let next = poll_fn(|cx| match input.as_mut().poll_next(cx) {
            Poll::Ready(item) => Poll::Ready(Some(item)),
            Poll::Pending => stop.as_mut().poll(cx).map(|()| None),
        });
        let Some(item) = next.await else { return };
        let value = match item.map(&split) {
            Some(Ok(value)) => value,
            Some(Err(error)) => {
                subject.fail(error);
                return;
            }
            None => {
                subject.complete();
                return;
            }
        };
        if subject.emit(value).await.is_err() {
            return;
        }
    }
}
