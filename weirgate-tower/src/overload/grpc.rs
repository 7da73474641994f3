//! gRPC answers 200 to everything, and puts its status in a header or a trailer.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const RESOURCE_EXHAUSTED: HeaderValue = HeaderValue::from_static("8");
const UNAVAILABLE: HeaderValue = HeaderValue::from_static("14");

/// The content type of a gRPC or gRPC-Web request.
pub(super) fn content_type(headers: &HeaderMap) -> Option<&HeaderValue> {
    let value = headers.get(CONTENT_TYPE)?;
    let (prefix, _) = value.as_bytes().split_first_chunk::<16>()?;
    prefix
        .eq_ignore_ascii_case(b"application/grpc")
        .then_some(value)
}

/// The fields that say `status` to a gRPC caller.
pub(super) fn status_fields(status: StatusCode) -> HeaderMap {
    let (code, message) = match status {
        StatusCode::TOO_MANY_REQUESTS => (RESOURCE_EXHAUSTED, "too many requests"),
        _ => (UNAVAILABLE, "service unavailable"),
    };
    HeaderMap::from_iter([(STATUS, code), (MESSAGE, HeaderValue::from_static(message))])
}

/// Whether the status is UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE or DATA_LOSS.
pub(super) fn is_server_error(fields: &HeaderMap) -> bool {
    let code = fields.get(STATUS).map(HeaderValue::as_bytes);
    matches!(code, Some(b"2" | b"4" | b"13" | b"14" | b"15"))
}
