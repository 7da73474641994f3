//! Typed values that follow work.

use std::any::{Any, TypeId};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, iter, slice};

use pin_project_lite::pin_project;

use super::current::{read, swapped};

type Value = Arc<Typed<dyn Any + Send + Sync>>;

/// A value whose type can be read without a dynamic call.
#[derive(Debug)]
pub(super) struct Typed<T: ?Sized> {
    id: TypeId,
    value: T,
}

pub(super) type Values = Option<Set>;

/// At most one value of each type, innermost first.
///
/// No set points to an outer one, so a line of tasks keeps none of the values that it has hidden.
#[derive(Debug, Clone)]
pub(super) enum Set {
    One(Value),
    Many(Arc<[Value]>),
}

impl Set {
    #[inline]
    fn as_slice(&self) -> &[Value] {
        match self {
            Self::One(value) => slice::from_ref(value),
            Self::Many(values) => values,
        }
    }

    /// The innermost value of this set, and those of `outer` that it does not hide.
    fn over(&self, outer: &Values) -> Self {
        let own = &self.as_slice()[0];
        let outer = outer.as_ref().map_or(&[][..], Self::as_slice);
        // Unlike a filter, two slices have a known length, which saves an allocation.
        let (before, after) = match outer.iter().position(|other| other.id == own.id) {
            Some(hidden) => (&outer[..hidden], &outer[hidden + 1..]),
            None => (outer, &[][..]),
        };
        if before.is_empty() && after.is_empty() {
            return Self::One(own.clone());
        }
        let values = iter::once(own).chain(before).chain(after);
        Self::Many(values.cloned().collect())
    }
}

#[inline]
fn is_same(a: &Values, b: &Values) -> bool {
    match (a, b) {
        (None, None) => true,
        (Some(Set::One(a)), Some(Set::One(b))) => Arc::ptr_eq(a, b),
        (Some(Set::Many(a)), Some(Set::Many(b))) => Arc::ptr_eq(a, b),
        _ => false,
    }
}

/// The value of type `T` that the nearest enclosing [`with_value`] set.
#[inline]
pub fn get<T: Any + Clone>() -> Option<T> {
    // `T::clone` may set the context, so it runs after the borrow has ended.
    let found = read(|ambient| {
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
        if !read(|ambient| is_same(&ambient.values, this.outer)) {
            *this.outer = read(|ambient| ambient.values.clone());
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

impl<F> fmt::Debug for WithValue<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithValue").finish_non_exhaustive()
    }
}
