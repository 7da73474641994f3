//! Typed values that follow work.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::current::{read, swapped};

type Value = Arc<dyn Any + Send + Sync>;

/// At most one value of each type.
pub(super) type Values = Option<Arc<[Value]>>;

/// The value of type `T` that the nearest enclosing [`with_value`] set.
pub fn get<T: Any + Clone>() -> Option<T> {
    let is_wanted = |value: &&Value| value.is::<T>();
    let value = read(|ambient| ambient.values.as_ref()?.iter().find(is_wanted).cloned())?;
    value.downcast_ref().cloned()
}

/// Runs `future` with `value` in its context, and in that of all the work it starts.
///
/// Values are told apart by type, so give each its own. An inner value hides an outer one.
///
/// ```
/// use weirgate::{Limiter, context};
///
/// #[derive(Clone, Debug, PartialEq)]
/// struct RequestId(u64);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let limiter = Limiter::new(8, 64);
/// let seen = context::with_value(RequestId(7), async {
///     limiter.submit(async { context::get::<RequestId>() }).await
/// });
/// assert_eq!(seen.await, Ok(Some(RequestId(7))));
/// # }
/// ```
pub fn with_value<T: Any + Send + Sync, F: Future>(value: T, future: F) -> WithValue<F> {
    WithValue {
        future: Some(future),
        value: Arc::new(value),
        outer: None,
        merged: None,
    }
}

pin_project! {
    /// The future of [`with_value`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct WithValue<F> {
        #[pin]
        future: Option<F>,
        value: Value,
        // The values that `merged` was made from.
        outer: Values,
        merged: Values,
    }

    impl<F> PinnedDrop for WithValue<F> {
        fn drop(this: Pin<&mut Self>) {
            if this.merged.is_some() {
                let mut this = this.project();
                swapped(|ambient| &mut ambient.values, this.merged, || this.future.set(None));
            }
        }
    }
}

impl<F: Future> Future for WithValue<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let address = |values: &Values| values.as_ref().map(|values| values.as_ptr());
        if this.merged.is_none() || read(|ambient| address(&ambient.values)) != address(this.outer)
        {
            *this.outer = read(|ambient| ambient.values.clone());
            let outer = this.outer.as_deref().unwrap_or_default().iter();
            let others = outer.filter(|other| (***other).type_id() != (**this.value).type_id());
            *this.merged = Some(others.chain([&*this.value]).cloned().collect());
        }
        let future = this.future.as_pin_mut().expect("taken only on drop");
        swapped(
            |ambient| &mut ambient.values,
            this.merged,
            || future.poll(cx),
        )
    }
}

impl<F> fmt::Debug for WithValue<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithValue").finish_non_exhaustive()
    }
}
