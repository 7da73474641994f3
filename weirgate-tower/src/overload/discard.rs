//! Reads and throws away the body of a request that no handler will get.
//!
//! A connection that is closed with bytes unread is reset, and a client that writes before it reads
//! would never see its answer.

use std::future::poll_fn;
use std::time::Duration;

use http_body::Body;
use tokio::runtime::Handle;
use tokio::task::coop;
use tokio::time::{Instant, timeout};

use super::{BoxError, RequestBody};

const MAX_BYTES: usize = 64 * 1024 * 1024;
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// Short, since a connection has few streams, and a reset does not cost the client its response.
const MAX_SILENCE_HTTP2: Duration = Duration::from_millis(250);

/// Reads the rest of `body` in the background.
pub(super) fn discard<B>(mut body: RequestBody<B>, is_multiplexed: bool)
where
    B: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
{
    let Ok(runtime) = Handle::try_current() else {
        return;
    };
    let silence = match is_multiplexed {
        true => MAX_SILENCE_HTTP2,
        false => MAX_SILENCE,
    };
    (body.progress, body.framing) = (None, None);
    runtime.spawn(async move {
        let (start, mut bytes) = (Instant::now(), 0);
        while bytes < MAX_BYTES
            && start.elapsed() < MAX_TIME
            && let Ok(Some(Ok(frame))) = timeout(silence, poll_fn(|cx| body.poll_rest(cx))).await
        {
            bytes += frame.data_ref().map_or(0, |data| data.len());
            coop::consume_budget().await;
        }
    });
}
