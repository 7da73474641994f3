//! What the request's body and the response's have in common.

use std::task::Poll;

use bytes::{Buf, Bytes};
use http_body::{Frame, SizeHint};

use crate::BoxError;

pub(super) type FrameResult = Result<Frame<Bytes>, BoxError>;

/// Copies nothing if the data is `Bytes` already.
pub(super) fn into_bytes(
    polled: Poll<Option<Result<Frame<impl Buf>, impl Into<BoxError>>>>,
) -> Poll<Option<FrameResult>> {
    polled
        .map_ok(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())))
        .map_err(Into::into)
}

pub(super) fn plus(mut hint: SizeHint, bytes: u64) -> SizeHint {
    if let Some(upper) = hint.upper() {
        hint.set_upper(upper.saturating_add(bytes));
    }
    hint.set_lower(hint.lower().saturating_add(bytes));
    hint
}
