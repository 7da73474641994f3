//! A handle that is no producer.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use super::Subscription;
use super::shared::Shared;

/// Reads a [`Subject`](crate::Subject), and can neither emit nor end it. It comes from
/// [`Subject::reader`](crate::Subject::reader).
pub struct Reader<T, E = Infallible>(pub(super) Arc<Shared<T, E>>);

impl<T: Clone, E> Reader<T, E> {
    /// As [`Subject::subscribe`](crate::Subject::subscribe).
    #[track_caller]
    pub fn subscribe(&self) -> Subscription<T, E> {
        Subscription::new(&self.0)
    }

    /// The newest value in the history, without subscribing. A `publish` subject has none.
    ///
    /// ```
    /// let price = weirgate::Subject::<u32>::behavior(100, 16);
    /// let reader = price.reader();
    /// price.try_emit(101).unwrap();
    /// assert_eq!(reader.latest(), Some(101));
    /// ```
    #[doc(alias("value", "getValue", "replayCache"))]
    pub fn latest(&self) -> Option<T> {
        self.0.latest()
    }
}

impl<T, E> Clone for Reader<T, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, E> fmt::Debug for Reader<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.0.stats()).finish()
    }
}
