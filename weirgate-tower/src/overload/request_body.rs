//! A request's body as its handler sees it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::budget::Kept;
use super::error::Cut;
use super::frames::plus;
use super::framing::Framing;
use super::progress::Progress;
use super::{BoxError, FrameResult, into_bytes};
use crate::grpc::Flavor;

/// The body of a request that has passed an [`Overload`](crate::Overload).
///
/// It gives the bytes and trailers that the client sent, first those that were read while the
/// request waited. If the client is ended for stalling, it fails with
/// [`ClientStalled`](crate::ClientStalled).
pub struct RequestBody<B> {
    pub(super) kept: Option<Box<Kept>>,
    /// Trailers or an error that came after `kept`.
    pub(super) last: Option<Box<FrameResult>>,
    /// `None` once it has ended.
    pub(super) rest: Option<B>,
    /// `None` if the client is not watched.
    pub(super) progress: Option<Arc<Progress>>,
    /// For a gRPC stream, whose client may be silent between messages.
    pub(super) framing: Option<Box<Framing>>,
}

impl<B: Body<Error: Into<BoxError>> + Unpin> RequestBody<B> {
    pub(super) fn unwatched(body: B) -> Self {
        let mut new = Self::default();
        new.rest = (!body.is_end_stream()).then_some(body);
        new
    }

    pub(super) fn watched(body: B, is_grpc: bool) -> Self {
        let mut new = Self::unwatched(body);
        if let Some(body) = &new.rest {
            new.progress = Some(Arc::default());
            let is_stream = is_grpc && body.size_hint().exact().is_none();
            new.framing = is_stream.then(|| Framing::new(Flavor::Native));
        }
        new
    }

    /// The bytes that the client has promised and not yet sent, if it has promised any.
    pub(super) fn missing(&self) -> Option<usize> {
        let rest = self.rest.as_ref()?;
        let missing = match &self.framing {
            Some(framing) => framing.missing_of_first()?,
            None => rest.size_hint().exact()?.try_into().unwrap_or(usize::MAX),
        };
        (missing > 0).then_some(missing)
    }

    /// The next frame from the client.
    pub(super) fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        let frame = ready!(self.poll_timed(cx));
        let data = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref());
        if data.is_none() || self.rest.as_ref().is_some_and(B::is_end_stream) {
            self.rest = None;
        }
        if let (Some(framing), Some(data)) = (&mut self.framing, data) {
            framing.advance(data);
        }
        match (&self.progress, data) {
            (Some(progress), Some(data)) if !self.may_be_silent() => progress.add(data.len()),
            (Some(progress), _) => progress.reset(),
            (None, _) => {}
        }
        Poll::Ready(frame)
    }

    fn may_be_silent(&self) -> bool {
        self.framing
            .as_deref()
            .is_some_and(Framing::is_between_messages)
    }

    fn poll_timed(&mut self, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        let may_be_silent = self.may_be_silent();
        let Some(rest) = self.rest.as_mut().map(Pin::new) else {
            return Poll::Ready(None);
        };
        let Some(progress) = &self.progress else {
            return into_bytes(rest.poll_frame(cx));
        };
        let waker = progress.waker_for(cx.waker()).map_err(Cut::error)?;
        // Before the poll, so that a wake from another thread cannot come first.
        if !may_be_silent {
            progress.start_waiting();
        }
        into_bytes(rest.poll_frame(&mut Context::from_waker(&waker)))
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        if let Some(chunk) = self.kept.as_deref_mut().and_then(Kept::pop) {
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        match self.last.take() {
            Some(last) => Poll::Ready(Some(*last)),
            None => self.poll_rest(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.kept.as_ref().is_none_or(|kept| kept.len == 0)
            && self.last.is_none()
            && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let kept = self.kept.as_ref().map_or(0, |kept| kept.len as u64);
        let rest = self.rest.as_ref();
        plus(rest.map_or(SizeHint::with_exact(0), B::size_hint), kept)
    }
}

impl<B> Drop for RequestBody<B> {
    fn drop(&mut self) {
        if let Some(progress) = &self.progress {
            progress.reset();
        }
    }
}

/// An empty body, for inner layers that make requests of their own.
impl<B> Default for RequestBody<B> {
    fn default() -> Self {
        Self {
            kept: None,
            last: None,
            rest: None,
            progress: None,
            framing: None,
        }
    }
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
