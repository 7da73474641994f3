//! The host of a call: its key, and what its answers say of it.

use std::time::Duration;

use http::response::Parts;
use http::{HeaderMap, StatusCode, Uri};
use weirgate::Limiter;

use crate::held::Held;
use crate::{grpc, retry_after};

/// The key that an [`OutboundLayer`](crate::OutboundLayer) gives a request for `uri`.
///
/// It is the host in lower case, with the port unless that is the scheme's own. It is empty if `uri`
/// has no host.
///
/// ```
/// use http::Uri;
/// use weirgate_tower::host_key;
///
/// assert_eq!(host_key(&Uri::from_static("https://API.example.com:443/a")), "api.example.com");
/// assert_eq!(host_key(&Uri::from_static("http://me:secret@[::1]:8080")), "[::1]:8080");
/// ```
#[must_use]
pub fn host_key(uri: &Uri) -> String {
    let host = uri.host().unwrap_or_default().to_ascii_lowercase();
    match (uri.scheme_str(), uri.port_u16()) {
        (_, None) | (Some("http"), Some(80)) | (Some("https"), Some(443)) => host,
        (_, Some(port)) => format!("{host}:{port}"),
    }
}

/// It is told of an answer while the permit is held, so no waiter starts ahead of a pause.
pub(super) struct Host {
    pub(super) limiter: Limiter,
    pub(super) key: String,
    pub(super) max_pause: Duration,
}

impl Host {
    pub(super) fn heed_head(&self, head: &Parts, held: &mut Held<Limiter>) {
        let status = head.status;
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            held.mark_failed();
        }
        // With a 202 or a redirect, `Retry-After` is about that one resource.
        if status.is_server_error() || status.is_client_error() {
            self.pause(retry_after::uncapped(&head.headers));
        }
        self.heed_grpc_status(&head.headers, held);
    }

    pub(super) fn heed_grpc_status(&self, fields: &HeaderMap, held: &mut Held<Limiter>) {
        if grpc::is_server_error(fields) || grpc::is_exhausted(fields) {
            held.mark_failed();
        }
        self.pause(grpc::pushback(fields));
    }

    fn pause(&self, asked: Option<Duration>) {
        let time = asked.unwrap_or_default().min(self.max_pause);
        if !time.is_zero() {
            self.limiter.pause_key(&self.key, time);
        }
    }
}
