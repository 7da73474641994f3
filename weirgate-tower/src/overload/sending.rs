//! A response's own body beside its permit, and how the end of one is counted on the other.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http_body::{Body, Frame, SizeHint};
use weirgate::Admit;

use super::frames::plus;
use super::framing::Framing;
use super::{BoxError, FrameResult, into_bytes};
use crate::grpc;
use crate::held::Held;

/// A longer frame is handed on in parts, so that a slow reader is seen to move.
const MAX_FRAME: usize = 64 * 1024;

pub(super) struct Sending<B, A: Admit> {
    /// Before the permit, so that it is dropped first.
    body: B,
    rest_of_frame: Bytes,
    pub(super) held: Held<A>,
    /// Bytes left of a known length. A server may drop the body after them without asking for its end.
    unsent: Option<u64>,
}

/// What the request says about its response.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub(super) is_head: bool,
    pub(super) is_grpc: bool,
}

impl<B: Body, A: Admit> Sending<B, A> {
    pub(super) fn new(head: &Parts, body: B, mut held: Held<A>, asked: Asked) -> Self {
        let (status, headers) = (head.status, &head.headers);
        if status.is_server_error() || (asked.is_grpc && grpc::is_server_error(headers)) {
            held.mark_failed();
        }
        let declared = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let unsent = body.size_hint().exact().or_else(declared);
        let is_never_sent = asked.is_head
            || status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        if is_never_sent || unsent == Some(0) || body.is_end_stream() {
            held.mark_completed();
        }
        Self {
            body,
            rest_of_frame: Bytes::new(),
            held,
            unsent,
        }
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.rest_of_frame.is_empty() && self.body.is_end_stream()
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        plus(self.body.size_hint(), self.rest_of_frame.len() as u64)
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin, A: Admit> Sending<B, A> {
    /// The next frame, and whether the body is over with it.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        web: Option<&mut Framing>,
    ) -> (Poll<Option<FrameResult>>, bool) {
        let polled = self.poll_part(cx);
        let is_over = match &polled {
            Poll::Pending => false,
            Poll::Ready(None) => true,
            Poll::Ready(Some(Ok(frame))) => {
                self.count(frame, web);
                frame.is_trailers() || self.is_end_stream()
            }
            Poll::Ready(Some(Err(_))) => {
                self.held.mark_failed();
                true
            }
        };
        if is_over || self.unsent == Some(0) {
            self.held.mark_completed();
        }
        (polled, is_over)
    }

    fn poll_part(&mut self, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        if self.rest_of_frame.is_empty() {
            let mut polled = into_bytes(Pin::new(&mut self.body).poll_frame(cx));
            // The last frame goes whole, since the permit goes back with it.
            if let Poll::Ready(Some(Ok(frame))) = &mut polled
                && let Some(data) = frame.data_mut()
                && data.len() > MAX_FRAME
                && self.unsent != Some(data.len() as u64)
                && !self.body.is_end_stream()
            {
                self.rest_of_frame = data.split_off(MAX_FRAME);
            }
            return polled;
        }
        let len = self.rest_of_frame.len().min(MAX_FRAME);
        Poll::Ready(Some(Ok(Frame::data(self.rest_of_frame.split_to(len)))))
    }

    fn count(&mut self, frame: &Frame<Bytes>, web: Option<&mut Framing>) {
        let mut has_failed = frame.trailers_ref().is_some_and(grpc::is_server_error);
        if let Some(data) = frame.data_ref() {
            self.unsent = self.unsent.map(|it| it.saturating_sub(data.len() as u64));
            if let Some(web) = web {
                web.advance(data);
                has_failed = web.has_server_error();
            }
        }
        if has_failed {
            self.held.mark_failed();
        }
    }
}
