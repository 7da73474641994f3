//! A [`Load`] of uploads, some of which stop halfway and never hang up.

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_LENGTH, HOST};
use axum::http::{Request, Response, Version};
use futures::{StreamExt, stream};
use hyper::client::conn::{http1, http2};
use tokio::sync::watch;

use crate::load::read_text;
use crate::{Load, Trial};

const BODY_BYTES: usize = 256 * 1024;
const CLIENTS_PER_STALL: u32 = 20;

/// Posts of 256 KiB, each with its `Content-Length`.
#[derive(Debug, Clone, Copy)]
pub struct Uploads {
    /// The server and the schedule.
    pub load: Load,
    /// Over HTTP/2 all clients share a few connections, as behind a proxy. Otherwise each has its own.
    pub version: Version,
    /// Whether every twentieth client sends half of its body, and then nothing until the load ends.
    pub has_stalls: bool,
    /// The id of the server's process, to measure its memory in place of this one's.
    pub server: Option<u32>,
}

impl Uploads {
    /// As [`Load::offer`], with `POST`.
    ///
    /// # Errors
    ///
    /// As [`Load::offer`]. What a stalled client gets is not judged.
    pub async fn offer(self, route: &'static str) -> anyhow::Result<Trial> {
        let shared = match self.version {
            Version::HTTP_2 => self.load.connect_enough().await?,
            _ => Vec::new(),
        };
        let bytes = Bytes::from(vec![b'x'; BODY_BYTES]);
        let running = watch::Sender::new(());

        let trial = Trial::new(self.load.seconds, self.server);
        let send = |id: u32| {
            // The turn shifts with each stall, so that the stalls fall on every connection.
            let turn = (id + id / CLIENTS_PER_STALL) as usize;
            let connection = turn.checked_rem(shared.len()).map(|it| shared[it].clone());
            let post = |body| self.post(connection, format!("/{route}/{id}"), body);
            if self.has_stalls && (id + 1).is_multiple_of(CLIENTS_PER_STALL) {
                tokio::spawn(post(half_of(&bytes, running.subscribe())));
                return None;
            }
            Some(post(bytes.clone().into()))
        };
        self.load.run(trial, send).await
    }

    async fn post(
        self,
        shared: Option<http2::SendRequest<Body>>,
        path: String,
        body: Body,
    ) -> anyhow::Result<Response<String>> {
        let address = self.load.address;
        let post = |uri| Request::post(uri).header(CONTENT_LENGTH, BODY_BYTES);
        let response = if let Some(mut sender) = shared {
            let request = post(format!("http://{address}{path}"));
            sender.send_request(request.body(body)?).await?
        } else {
            let (mut sender, connection) = http1::handshake(self.load.socket().await?).await?;
            tokio::spawn(connection);
            let request = post(path).header(HOST, address.to_string());
            sender.send_request(request.body(body)?).await?
        };
        read_text(response).await
    }
}

/// A body that gives half of `bytes`, and fails only when the sender of `running` is dropped.
fn half_of(bytes: &Bytes, mut running: watch::Receiver<()>) -> Body {
    let half = stream::iter([Ok(bytes.slice(..bytes.len() / 2))]);
    let silence = stream::once(async move { running.changed().await.map(|()| Bytes::new()) });
    Body::from_stream(half.chain(silence))
}
