//! gRPC answers 200 to everything, and puts its status in a header or a trailer.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use crate::retry_after;

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub(crate) const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
const MAX_TIMEOUT_COUNT: u128 = 99_999_999;
/// The finest first.
const TIMEOUT_UNITS: [(u8, Duration); 6] = [
    (b'n', Duration::from_nanos(1)),
    (b'u', Duration::from_micros(1)),
    (b'm', Duration::from_millis(1)),
    (b'S', Duration::from_secs(1)),
    (b'M', Duration::from_secs(60)),
    (b'H', Duration::from_secs(3600)),
];
/// A century, which any clock can add.
const MAX_TIMEOUT: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavor {
    Native,
    Web,
    WebText,
}

/// What the content type says, if it is one of gRPC's.
pub(crate) fn flavor(headers: &HeaderMap) -> Option<Flavor> {
    let content_type = headers.get(CONTENT_TYPE)?.as_bytes();
    let flavors = [
        ("application/grpc-web-text", Flavor::WebText),
        ("application/grpc-web", Flavor::Web),
        ("application/grpc", Flavor::Native),
    ];
    flavors.into_iter().find_map(|(name, flavor)| {
        let start = content_type.get(..name.len())?;
        start
            .eq_ignore_ascii_case(name.as_bytes())
            .then_some(flavor)
    })
}

pub(crate) fn is_health_check(request: &Parts) -> bool {
    let method = request.uri.path().strip_prefix("/grpc.health.v1.Health/");
    matches!(method, Some("Check" | "List" | "Watch")) && flavor(&request.headers).is_some()
}

/// The caller's `grpc-timeout`, if it is well formed: up to eight digits, and a unit.
pub(crate) fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let (unit, digits) = headers.get(TIMEOUT)?.as_bytes().split_last()?;
    let (_, unit) = TIMEOUT_UNITS.iter().find(|(letter, _)| letter == unit)?;
    let count = str::from_utf8(digits).ok()?.parse().ok()?;
    (digits.len() <= 8 && digits[0] != b'+').then(|| unit.saturating_mul(count).min(MAX_TIMEOUT))
}

/// Sets `grpc-timeout` to `time`, rounded down, unless it is shorter already.
pub(crate) fn shorten_timeout(headers: &mut HeaderMap, time: Duration) {
    if timeout(headers).is_some_and(|present| present <= time) {
        return;
    }
    // The protocol has no timeout of zero.
    let nanos = time.min(MAX_TIMEOUT).as_nanos().max(1);
    let value = TIMEOUT_UNITS.iter().find_map(|&(letter, unit)| {
        let count = nanos / unit.as_nanos();
        (count <= MAX_TIMEOUT_COUNT).then(|| format!("{count}{}", char::from(letter)))
    });
    let value = value.expect("a century fits in hours").try_into();
    headers.insert(TIMEOUT, value.expect("digits and a letter"));
}

/// The wait that a server asks for with an error. A negative one means "do not retry", and is none.
pub(crate) fn pushback(fields: &HeaderMap) -> Option<Duration> {
    fields.get(STATUS).filter(|code| *code != "0")?;
    retry_after::number(fields, &PUSHBACK).map(Duration::from_millis)
}

/// The fields that say `status` to a gRPC caller.
pub(crate) fn status_fields(status: StatusCode) -> HeaderMap {
    let (code, message) = match status {
        StatusCode::TOO_MANY_REQUESTS => ("8", "too many requests"),
        StatusCode::GATEWAY_TIMEOUT => ("4", "deadline exceeded"),
        StatusCode::REQUEST_TIMEOUT => ("4", "the client stalled"),
        _ => ("14", "service unavailable"),
    };
    let fields = [(STATUS, code), (MESSAGE, message)];
    HeaderMap::from_iter(fields.map(|(name, value)| (name, HeaderValue::from_static(value))))
}

/// Turns one of the layer's own answers into a trailers-only response. Its headers stay.
pub(crate) fn translate(response: &mut Response<Bytes>, content_type: HeaderValue) {
    let status = std::mem::take(response.status_mut());
    *response.body_mut() = Bytes::new();
    let headers = response.headers_mut();
    headers.remove(CONTENT_LENGTH);
    headers.insert(CONTENT_TYPE, content_type);
    for (name, value) in &status_fields(status) {
        headers.entry(name).or_insert_with(|| value.clone());
    }
    let seconds = |value: &HeaderValue| value.to_str().ok()?.parse::<u32>().ok();
    if let Some(seconds) = headers.get(RETRY_AFTER).and_then(seconds) {
        let millis = u64::from(seconds) * 1000;
        headers.entry(PUSHBACK).or_insert(millis.into());
    }
}

/// Whether the status is RESOURCE_EXHAUSTED, which is gRPC's 429.
pub(crate) fn is_exhausted(fields: &HeaderMap) -> bool {
    fields.get(STATUS).is_some_and(|code| code == "8")
}

pub(crate) fn is_server_error(fields: &HeaderMap) -> bool {
    let code = fields.get(STATUS).map(HeaderValue::as_bytes);
    code.is_some_and(is_server_error_code)
}

/// Whether the status is UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE or DATA_LOSS.
pub(crate) fn is_server_error_code(code: &[u8]) -> bool {
    matches!(code, b"2" | b"4" | b"13" | b"14" | b"15")
}
