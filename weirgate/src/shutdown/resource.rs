//! What can be registered with a [`Shutdown`](super::Shutdown).

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::unless::unless;
use crate::{Drained, Limiter, Pool, TaskGroup};

/// Why a closer failed. `?` converts any error, `String` or `&str` into it.
pub type CloseError = Box<dyn Error + Send + Sync>;

/// A shared object that needs closing, such as a client or a log. Register it in an [`Arc`].
///
/// ```
/// use std::sync::Arc;
/// use weirgate::{Close, CloseError, Shutdown};
///
/// struct Journal;
///
/// impl Close for Journal {
///     async fn close(&self) -> Result<(), CloseError> {
///         Ok(())
///     }
/// }
///
/// Shutdown::new().register("journal", Arc::new(Journal))?;
/// # Ok::<(), weirgate::ShuttingDown>(())
/// ```
pub trait Close: Send + Sync + 'static {
    /// Closes the object. A shutdown calls this once, and drops the future if its time runs out.
    ///
    /// # Errors
    ///
    /// An error goes into the report, and the shutdown goes on.
    fn close(&self) -> impl Future<Output = Result<(), CloseError>> + Send;
}

/// What [`Shutdown::register`](super::Shutdown::register) takes: a handle whose clones stand for
/// one object.
///
/// Implement this for something that drains work within a grace, as a [`Limiter`] does. For
/// anything else [`Close`] is simpler.
pub trait Resource: Send + Sync + 'static {
    /// Whether this runs the producers of work, so that its time is reported as "producer stop".
    const IS_PRODUCER: bool = false;

    /// The address of the allocation that this handle keeps alive and shares with its clones.
    fn identity(&self) -> usize;

    /// Stops the resource, giving its work `grace` to end, and says what became of that work.
    ///
    /// `cut` fires if the step runs out of time or a second signal comes. Then end the work at once:
    /// the shutdown waits only 200 ms more.
    ///
    /// # Errors
    ///
    /// An error goes into the report, and the shutdown goes on.
    fn wind_down(
        &self,
        grace: Duration,
        cut: &CancellationToken,
    ) -> impl Future<Output = Result<Option<Drained>, CloseError>> + Send;
}

impl<T: Close> Resource for Arc<T> {
    fn identity(&self) -> usize {
        Arc::as_ptr(self).addr()
    }

    async fn wind_down(
        &self,
        _grace: Duration,
        cut: &CancellationToken,
    ) -> Result<Option<Drained>, CloseError> {
        unless(cut.cancelled(), self.close()).await.transpose()?;
        Ok(None)
    }
}

macro_rules! drains_work {
    ($type:ident, is_producer: $is_producer:literal) => {
        impl Resource for $type {
            const IS_PRODUCER: bool = $is_producer;

            fn identity(&self) -> usize {
                $type::identity(self)
            }

            async fn wind_down(
                &self,
                grace: Duration,
                cut: &CancellationToken,
            ) -> Result<Option<Drained>, CloseError> {
                Ok(Some(self.shutdown_or(grace, Some(cut)).await))
            }
        }
    };
}

drains_work!(Limiter, is_producer: false);
drains_work!(Pool, is_producer: false);
drains_work!(TaskGroup, is_producer: true);

/// What a closure that closes something may return: `()`, or a `Result` whose error converts into
/// a [`CloseError`].
pub trait CloseResult {
    /// Keeps only the failure.
    ///
    /// # Errors
    ///
    /// The closer's error, if it had one.
    fn into_result(self) -> Result<(), CloseError>;
}

impl CloseResult for () {
    fn into_result(self) -> Result<(), CloseError> {
        Ok(())
    }
}

impl<T, E: Into<CloseError>> CloseResult for Result<T, E> {
    fn into_result(self) -> Result<(), CloseError> {
        self.map(drop).map_err(Into::into)
    }
}
