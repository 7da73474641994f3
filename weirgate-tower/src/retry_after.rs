//! How long a server has asked its client to wait.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName};

/// One wrong header should not stop a client for a year.
pub(crate) const DEFAULT_CAP: Duration = Duration::from_secs(5 * 60);

/// The wait that a response's `Retry-After` asks for, up to five minutes.
///
/// The header has seconds or an HTTP date. A date is measured from the response's `Date` if it has
/// one, so the two clocks need not agree. It is `None` if the header is missing, malformed or in
/// the past.
///
/// ```
/// use std::time::Duration;
/// use http::{HeaderMap, header::RETRY_AFTER};
///
/// let headers = HeaderMap::from_iter([(RETRY_AFTER, 30.into())]);
/// assert_eq!(weirgate_tower::retry_after(&headers), Some(Duration::from_secs(30)));
/// ```
#[must_use]
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    uncapped(headers).map(|wait| wait.min(DEFAULT_CAP))
}

pub(crate) fn uncapped(headers: &HeaderMap) -> Option<Duration> {
    if let Some(seconds) = number(headers, &RETRY_AFTER) {
        return Some(Duration::from_secs(seconds));
    }
    let date = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok();
    let until = date(RETRY_AFTER)?;
    let now = date(DATE).unwrap_or_else(SystemTime::now);
    until.duration_since(now).ok()
}

/// A field that is all digits. A number that is too large is the largest.
pub(crate) fn number(fields: &HeaderMap, name: &HeaderName) -> Option<u64> {
    let digits = fields.get(name)?.to_str().ok()?.trim_ascii();
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.parse().unwrap_or(u64::MAX))
}
