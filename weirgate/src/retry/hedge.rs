//! A second try beside a first that is slow.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::RetryBudget;
use super::nesting::Marks;
use crate::clock::{self, Timer};
use crate::context::is_cancelled;
use crate::owner::{Owned, owned};

/// Awaits `call`, and calls it once more if it has not ended after `delay`. The first success wins.
///
/// The second try is paid for from `budget`, and is not made by work that has been
/// [asked to wind up](is_cancelled). The loser is dropped, so the call must be safe to repeat and to
/// cancel. A first try that fails before the delay is not repeated: that is what
/// [`Retry`](crate::Retry) is for. Set `delay` near the call's 95th percentile.
///
/// ```
/// use std::time::Duration;
/// use weirgate::{RetryBudget, hedge};
///
/// # async fn read_replica() -> std::io::Result<u32> { Ok(42) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let budget = RetryBudget::new(0.05, 10);
/// assert_eq!(hedge(Duration::from_millis(30), &budget, read_replica).await?, 42);
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// The error of the last try to end, if none succeeds.
///
/// # Cancel safety
///
/// Dropping the call drops both tries.
pub fn hedge<F, Fut, T, E>(
    delay: Duration,
    budget: &RetryBudget,
    call: F,
) -> Hedge<'_, F, Fut, Result<T, E>>
where
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    let tries = owned(Tries {
        call,
        budget,
        delay: Some(delay),
        due: None,
        first: None,
        second: None,
        timer: Timer::default(),
        marks: Default::default(),
    });
    Hedge { tries }
}

pin_project! {
    /// The future of [`hedge`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Hedge<'a, F, Fut, O> {
        #[pin]
        tries: Owned<Tries<'a, F, Fut>, O>,
    }
}

pin_project! {
    struct Tries<'a, F, Fut> {
        call: F,
        budget: &'a RetryBudget,
        // Becomes `due` at the first poll.
        delay: Option<Duration>,
        due: Option<Instant>,
        #[pin]
        first: Option<Fut>,
        #[pin]
        second: Option<Fut>,
        marks: [Marks; 2],
        #[pin]
        timer: Timer,
    }
}

impl<F: FnMut() -> Fut, Fut: Future<Output = Result<T, E>>, T, E> Future for Tries<'_, F, Fut> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let [first_marks, second_marks] = this.marks;
        if let Some(delay) = this.delay.take() {
            *first_marks = Marks::first_try(this.budget);
            *this.due = clock::after(delay);
            first_marks.enter(|| this.first.set(Some((this.call)())));
        }
        if let Some(result) = poll_try(this.first.as_mut(), first_marks, cx)
            && (result.is_ok() || this.second.is_none())
        {
            return Poll::Ready(result);
        }
        if this.timer.poll_until(*this.due, cx).is_ready() {
            *this.due = None;
            if !is_cancelled() && this.budget.try_spend() {
                *second_marks = Marks::extra_try(this.budget);
                second_marks.enter(|| this.second.set(Some((this.call)())));
            }
        }
        match poll_try(this.second, second_marks, cx) {
            Some(result) if result.is_ok() || this.first.is_none() => Poll::Ready(result),
            _ => Poll::Pending,
        }
    }
}

/// The result of a try that ends now.
fn poll_try<F: Future>(
    mut slot: Pin<&mut Option<F>>,
    marks: &Marks,
    cx: &mut Context<'_>,
) -> Option<F::Output> {
    let future = slot.as_mut().as_pin_mut()?;
    let Poll::Ready(result) = marks.enter(|| future.poll(cx)) else {
        return None;
    };
    slot.set(None);
    Some(result)
}

impl<F, Fut, O> Future for Hedge<'_, F, Fut, O> {
    type Output = O;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().tries.poll(cx)
    }
}

opaque_debug!(Hedge<'a, F, Fut, O>);
