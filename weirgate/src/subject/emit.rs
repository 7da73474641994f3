//! A producer's wait for room.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Closed;
use super::shared::Shared;
use crate::budget::{self, STEPS_PER_UNIT};
use crate::queue::Ticket;

/// The future of [`Subject::emit`](crate::Subject::emit).
#[must_use = "the value is not emitted unless this is awaited"]
pub struct Emit<'a, T, E> {
    shared: &'a Shared<T, E>,
    value: Option<T>,
    /// A producer whose ticket is no longer in the queue has a place reserved.
    ticket: Option<Ticket>,
}

impl<'a, T, E> Emit<'a, T, E> {
    #[inline]
    pub(super) fn new(shared: &'a Shared<T, E>, value: T) -> Self {
        Self {
            shared,
            value: Some(value),
            ticket: None,
        }
    }

    #[cold]
    fn withdraw(&mut self, ticket: Ticket) {
        let mut state = self.shared.state.lock();
        let waker = state.queue.remove(ticket);
        state.reserved -= u64::from(waker.is_none());
        self.shared.unlock_after_queueing(state);
    }
}

impl<T, E> Unpin for Emit<'_, T, E> {}

impl<T, E> Future for Emit<'_, T, E> {
    type Output = Result<(), Closed<T>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let shared = self.shared;
        let mut state = shared.state.lock();
        match self.ticket {
            None if state.completion.is_some() || state.can_emit_now() => {}
            None => {
                let waker = cx.waker().clone();
                self.ticket = Some(state.queue.push(waker));
                shared.unlock_after_queueing(state);
                shared.monitor.note_held_up();
                return Poll::Pending;
            }
            Some(ticket) => {
                if let Some(waker) = state.queue.get_mut(ticket) {
                    let _stale = mem::replace(waker, cx.waker().clone());
                    drop(state);
                    return Poll::Pending;
                }
            }
        }
        // Waiting is free, so that many emits that wait cannot starve one that is ready. An `Emit`
        // lives for one value, so the number of that value stands in for a count of steps.
        let pays =
            state.completion.is_some() || state.log.tail().is_multiple_of(STEPS_PER_UNIT.into());
        if pays && !budget::try_step() {
            drop(state);
            return budget::yield_now(cx);
        }
        if self.ticket.take().is_some() {
            state.reserved -= 1;
        }
        let value = self.value.take().expect("`Emit` polled after it ended");
        if state.completion.is_some() {
            return Poll::Ready(Err(Closed(value)));
        }
        shared.push(state, value);
        Poll::Ready(Ok(()))
    }
}

impl<T, E> Drop for Emit<'_, T, E> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.withdraw(ticket);
        }
    }
}

opaque_debug!(Emit<'a, T, E>);
