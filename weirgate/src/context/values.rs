//! Typed values that follow work.

use std::any::{Any, TypeId};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::current::{swapped, with};
use super::value_set::{Set, Typed, Values, is_same};

/// The value of type `T` that the nearest enclosing [`with_value`] set.
#[inline]
pub fn get<T: Any + Clone>() -> Option<T> {
    // `T::clone` may set the context, so it runs after the borrow has ended.
    let found = with(|ambient| {
        let mut values = ambient.values.as_ref()?.as_slice().iter();
        values.find(|value| value.id == TypeId::of::<T>()).cloned()
    })?;
    found.value.downcast_ref().cloned()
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
    let id = TypeId::of::<T>();
    WithValue {
        future: Some(future),
        merged: Some(Set::One(Arc::new(Typed { id, value }))),
        outer: None,
        was_polled: false,
    }
}

pin_project! {
    /// The future of [`with_value`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct WithValue<F> {
        #[pin]
        future: Option<F>,
        // This future's own value, over `outer`.
        merged: Values,
        outer: Values,
        was_polled: bool,
    }

    impl<F> PinnedDrop for WithValue<F> {
        fn drop(this: Pin<&mut Self>) {
            if this.was_polled {
                let mut this = this.project();
                swapped(|ambient| &mut ambient.values, this.merged, || this.future.set(None));
            }
        }
    }
}

impl<F: Future> Future for WithValue<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        *this.was_polled = true;
        if !with(|ambient| is_same(&ambient.values, this.outer)) {
            *this.outer = with(|ambient| ambient.values.clone());
            *this.merged = this.merged.as_ref().map(|set| set.over(this.outer));
        }
        let future = this.future.as_pin_mut().expect("taken only on drop");
        swapped(
            |ambient| &mut ambient.values,
            this.merged,
            || future.poll(cx),
        )
    }
}

opaque_debug!(WithValue<F>);
