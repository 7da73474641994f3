//! A response's own body beside its permit, and how the end of one is counted on the other.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Buf;
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http_body::{Body, Frame};
use weirgate::Admit;

use super::grpc;
use crate::held::Held;

pub(super) struct Sending<B, A: Admit> {
    /// Before the permit, so that it is dropped first.
    pub(super) body: B,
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

type Polled<B> = Poll<Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>>;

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
        Self { body, held, unsent }
    }

    /// The next frame, and whether the body is over with it.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> (Polled<B>, bool)
    where
        B: Unpin,
    {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let is_over = match &polled {
            Poll::Pending => false,
            Poll::Ready(None) => true,
            Poll::Ready(Some(Ok(frame))) => {
                self.count(frame);
                frame.is_trailers() || self.body.is_end_stream()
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

    fn count(&mut self, frame: &Frame<B::Data>) {
        if let (Some(data), Some(unsent)) = (frame.data_ref(), &mut self.unsent) {
            *unsent = unsent.saturating_sub(data.remaining() as u64);
        }
        if frame.trailers_ref().is_some_and(grpc::is_server_error) {
            self.held.mark_failed();
        }
    }
}
