//! One call through any of the layers: wait for a permit, ready the service, call it.
//!
//! 1. The service is not polled before the permit is held, so a waiter reserves nothing in it.
//! 2. The service and its future are dropped before the permit goes back.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;
use weirgate::Admit;

use crate::LimitError;
use crate::held::Held;

type Error<A, S, R> = LimitError<<S as Service<R>>::Error, <A as Admit>::Error>;

/// A response comes with its permit, since its work may not be over.
pub(crate) type Outcome<A, S, R> = Result<(<S as Service<R>>::Response, Held<A>), Error<A, S, R>>;

pin_project! {
    #[project = StageProjection]
    enum Stage<S, R, F> {
        Unsent { service: S, request: Option<R> },
        Sent { #[pin] future: F },
        Over,
    }
}

pin_project! {
    #[project = CallProjection]
    pub(crate) struct Call<A: Admit, S: Service<R>, R> {
        #[pin]
        stage: Stage<S, R, S::Future>,
        #[pin]
        acquire: Option<A::Acquire>,
        #[pin]
        revoked: Option<A::Revoked>,
        held: Option<Held<A>>,
        // For the permit, once there is one.
        label: Option<String>,
    }
}

impl<A: Admit, S: Service<R>, R> Call<A, S, R> {
    pub(crate) fn new(acquire: A::Acquire, label: Option<String>, service: S, request: R) -> Self {
        let request = Some(request);
        Self {
            stage: Stage::Unsent { service, request },
            acquire: Some(acquire),
            revoked: None,
            held: None,
            label,
        }
    }

    pub(crate) fn admitted(held: Held<A>, service: S, request: R) -> Self {
        let request = Some(request);
        Self {
            stage: Stage::Unsent { service, request },
            acquire: None,
            revoked: None,
            held: Some(held),
            label: None,
        }
    }
}

impl<S: Service<R>, R> Stage<S, R, S::Future> {
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<S::Response, S::Error>> {
        loop {
            match self.as_mut().project() {
                StageProjection::Unsent { service, request } => {
                    ready!(service.poll_ready(cx))?;
                    let future = service.call(request.take().expect("sent once"));
                    self.set(Self::Sent { future });
                }
                StageProjection::Sent { future } => return future.poll(cx),
                StageProjection::Over => unreachable!("an ended call has no permit"),
            }
        }
    }
}

impl<A: Admit, S: Service<R>, R> CallProjection<'_, A, S, R> {
    fn poll_unless_revoked(
        &mut self,
        held: &mut Held<A>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, Error<A, S, R>>> {
        // Asked first, since a process that was paused may wake with its permit long gone.
        if self.is_revoked(cx) {
            return Poll::Ready(Err(LimitError::Revoked));
        }
        let polled = held.poll_work(cx, |cx| self.stage.as_mut().poll(cx));
        // Listening has a cost, which a call that ends at once is spared.
        if polled.is_pending() && self.revoked.is_none() {
            self.revoked.set(Some(held.revoked()));
            if self.is_revoked(cx) {
                return Poll::Ready(Err(LimitError::Revoked));
            }
        }
        polled.map_err(LimitError::Inner)
    }

    fn is_revoked(&mut self, cx: &mut Context<'_>) -> bool {
        let revoked = self.revoked.as_mut().as_pin_mut();
        revoked.is_some_and(|revoked| revoked.poll(cx).is_ready())
    }
}

impl<A: Admit, S: Service<R>, R> Future for Call<A, S, R> {
    type Output = Outcome<A, S, R>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(acquire) = this.acquire.as_mut().as_pin_mut() {
            let permit = ready!(acquire.poll(cx));
            this.acquire.set(None);
            *this.held =
                Some(Held::new(permit.map_err(LimitError::Rejected)?).labelled(this.label.take()));
        }
        // Held here, the permit goes back during an unwind, and so counts as panicked.
        let mut held = this.held.take().expect("a call was polled after it ended");
        let Poll::Ready(result) = this.poll_unless_revoked(&mut held, cx) else {
            *this.held = Some(held);
            return Poll::Pending;
        };
        if let Err(LimitError::Inner(_)) = result {
            held.mark_failed();
        }
        this.stage.set(Stage::Over);
        Poll::Ready(result.map(|response| (response, held)))
    }
}
