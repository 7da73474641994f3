//! The subject's public calls.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use super::shared::Shared;
use super::{Emit, Reader, RecvError, SubjectStats, Subscription, TryEmitError};
use crate::sync::Ordering;

/// Sends each value to every reader, and ends with a completion or a failure that they all see.
///
/// Nothing is lost unless you ask for that: `emit` waits while the slowest reader is `capacity`
/// values behind. Clones are producers of the same subject, and all readers see their values in one
/// order. If the last producer is dropped without [`complete`](Self::complete) or
/// [`fail`](Self::fail), readers get [`RecvError::Abandoned`].
///
/// ```
/// use futures::TryStreamExt;
/// use weirgate::Subject;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let prices = Subject::<u32>::behavior(100, 256);
/// let early = prices.subscribe();
/// prices.emit(101).await?;
/// let late = prices.subscribe();
/// prices.emit(102).await?;
/// prices.complete();
///
/// assert_eq!(early.try_collect::<Vec<_>>().await?, [100, 101, 102]);
/// assert_eq!(late.try_collect::<Vec<_>>().await?, [101, 102]);
/// # Ok(()) }
/// ```
///
/// Values are cloned under the subject's lock, so put large ones in an `Arc`.
#[doc(alias("SharedFlow", "PublishSubject", "BehaviorSubject", "ReplaySubject"))]
pub struct Subject<T, E = Infallible>(pub(super) Arc<Shared<T, E>>);

impl<T, E> Subject<T, E> {
    /// Waits for room, and gives `value` to every reader. Waiting producers are served in turn.
    ///
    /// With no reader, the value goes only to the history, and is counted as `unheard`.
    ///
    /// # Errors
    ///
    /// [`Closed`](crate::Closed) gives the value back if the subject has completed or failed.
    ///
    /// # Cancel safety
    ///
    /// If the call is dropped before it returns, no reader gets the value.
    #[inline]
    pub fn emit(&self, value: T) -> Emit<'_, T, E> {
        Emit::new(&self.0, value)
    }

    /// As [`emit`](Self::emit), if there is room now.
    ///
    /// # Errors
    ///
    /// [`TryEmitError`] gives the value back, and says why.
    #[inline]
    pub fn try_emit(&self, value: T) -> Result<(), TryEmitError<T>> {
        let mut state = self.0.state.lock();
        if state.completion.is_some() {
            return Err(TryEmitError::Closed(value));
        }
        if !state.can_emit_now() {
            drop(state);
            self.0.monitor.note_held_up();
            return Err(TryEmitError::Full(value));
        }
        self.0.push(state, value);
        Ok(())
    }

    /// Ends the subject. Readers get what was emitted, and then their streams end.
    ///
    /// A subject ends only once: false means that it has already completed or failed.
    pub fn complete(&self) -> bool {
        self.0.end(Ok(()))
    }

    /// As [`complete`](Self::complete), and every reader gets [`RecvError::Failed`] last.
    pub fn fail(&self, error: E) -> bool {
        self.0.end(Err(RecvError::Failed(error)))
    }

    /// A handle that can only read. It does not keep the subject from being abandoned.
    pub fn reader(&self) -> Reader<T, E> {
        Reader(self.0.clone())
    }

    /// Waits until there are `count` subscriptions. False if the subject ends first.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call changes nothing.
    #[doc(alias("awaitCollector", "awaitCollectors"))]
    pub async fn wait_for_subscribers(&self, count: usize) -> bool {
        let outcome = self.0.wait_for(|state| match state.completion {
            Some(_) => Some(false),
            None => (state.cursors.len() >= count).then_some(true),
        });
        outcome.await
    }

    /// Waits until there is no subscription, which is at once if there is none now.
    ///
    /// A subscription counts until it is dropped or has reached the subject's end. So a producer
    /// can stop when nobody reads, or wait after [`complete`](Self::complete) until all have read
    /// everything. The wait goes on if a new reader comes before it has seen the last one leave.
    ///
    /// ```
    /// use futures::StreamExt;
    /// use weirgate::Subject;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let ticks = Subject::<u32>::publish(4);
    /// let reader = tokio::spawn(ticks.subscribe().take(3).count());
    /// tokio::select! {
    ///     () = ticks.unsubscribed() => {}
    ///     () = async { while ticks.emit(1).await.is_ok() {} } => {}
    /// }
    /// assert_eq!(reader.await.unwrap(), 3);
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the call changes nothing.
    #[doc(alias("subscriptionCount", "awaitClose", "doOnCancel", "closed"))]
    pub async fn unsubscribed(&self) {
        self.0
            .wait_for(|state| state.cursors.is_empty().then_some(()))
            .await;
    }

    /// The live subscriptions.
    pub fn subscriber_count(&self) -> usize {
        self.0.state.lock().cursors.len()
    }

    /// One consistent snapshot of the subject.
    pub fn stats(&self) -> SubjectStats {
        self.0.stats()
    }
}

impl<T: Clone, E> Subject<T, E> {
    /// Adds a reader. It gets the history, if there is one, and every value emitted after this call.
    #[track_caller]
    pub fn subscribe(&self) -> Subscription<T, E> {
        Subscription::new(&self.0)
    }

    /// The newest value in the history. A `publish` subject has none.
    pub fn latest(&self) -> Option<T> {
        self.0.latest()
    }
}

impl<T, E> Clone for Subject<T, E> {
    fn clone(&self) -> Self {
        self.0.producers.fetch_add(1, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

impl<T, E> Drop for Subject<T, E> {
    fn drop(&mut self) {
        if self.0.producers.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.end(Err(RecvError::Abandoned));
        }
    }
}

impl<T, E> fmt::Debug for Subject<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subject").field(&self.stats()).finish()
    }
}
