//! An open-loop load: requests leave on schedule, however the earlier ones are doing.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use axum::body::{Body, to_bytes};
use axum::http::header::RETRY_AFTER;
use axum::http::{Request, Response, StatusCode};
use futures::{StreamExt, stream};
use hyper::body::Incoming;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout_at};
use weirgate::FlowExt;

use crate::Trial;
use crate::trial::Fate;

/// Half of what hyper's server allows, so that no request waits in the client.
const STREAMS_PER_CONNECTION: f64 = 100.0;

/// Requests at a steady rate. They use HTTP/2, so that thousands can wait on a few sockets.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// The server.
    pub address: SocketAddr,
    /// Requests a second.
    pub per_second: u32,
    /// How long they keep coming.
    pub seconds: u32,
    /// How long a client waits before it hangs up.
    pub patience: Duration,
}

impl Load {
    /// Gets `/{route}/0`, `/{route}/1` and so on, each of which should answer with its number.
    ///
    /// # Errors
    ///
    /// If a connection fails, or an answer is neither that number nor a 503 with `Retry-After`.
    pub async fn offer(self, route: &'static str) -> anyhow::Result<Trial> {
        let connections = self.connect_enough().await?;
        self.run(Trial::new(self.seconds, None), move |id| {
            let connection = connections[id as usize % connections.len()].clone();
            Some(self.get(connection, format!("{route}/{id}")))
        })
        .await
    }

    /// Calls `send` on schedule, and counts each answer in `trial`. A client that stalls gives `None`.
    pub(crate) async fn run<F>(
        self,
        mut trial: Trial,
        mut send: impl FnMut(u32) -> Option<F>,
    ) -> anyhow::Result<Trial>
    where
        F: Future<Output = anyhow::Result<Response<String>>> + Send + 'static,
    {
        let start = Instant::now();
        let fates = stream::iter(0..self.per_second * self.seconds)
            .then(async |id| {
                let due = start + Duration::from_secs(id.into()) / self.per_second;
                sleep_until(due).await;
                (id, due)
            })
            .map(|(id, due)| (id, due, send(id)))
            .map_concurrent(usize::MAX, async move |(id, due, answer)| {
                let Some(answer) = answer else {
                    return Ok(Fate::Stalled);
                };
                let Ok(answer) = timeout_at(due + self.patience, answer).await else {
                    return Ok(Fate::Unanswered);
                };
                // Latency counts from the schedule, so that a late sender hides nothing.
                judge(id, &answer?, due.elapsed())
            })
            .unordered();

        let mut fates = pin!(fates);
        while let Some(fate) = fates.next().await {
            trial.count(fate?, start.elapsed());
        }
        Ok(trial)
    }

    /// The text of one page of the server.
    ///
    /// # Errors
    ///
    /// If no whole answer comes.
    pub async fn fetch(self, path: &str) -> anyhow::Result<String> {
        let answer = self.get(self.connect().await?, path.to_owned()).await?;
        Ok(answer.into_body())
    }

    /// HTTP/2 connections for all the requests that can be waiting at once.
    pub(crate) async fn connect_enough(self) -> anyhow::Result<Vec<SendRequest<Body>>> {
        let most_waiting = f64::from(self.per_second) * self.patience.as_secs_f64();
        let mut connections = Vec::new();
        for _ in 0..(most_waiting / STREAMS_PER_CONNECTION).ceil() as usize {
            connections.push(self.connect().await?);
        }
        Ok(connections)
    }

    pub(crate) async fn socket(self) -> anyhow::Result<TokioIo<TcpStream>> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        Ok(TokioIo::new(socket))
    }

    async fn connect(self) -> anyhow::Result<SendRequest<Body>> {
        let (sender, connection) = handshake(TokioExecutor::new(), self.socket().await?).await?;
        // It ends with its last sender, and its errors reach the requests.
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn get(
        self,
        mut connection: SendRequest<Body>,
        path: String,
    ) -> anyhow::Result<Response<String>> {
        let request = Request::get(format!("http://{}/{path}", self.address));
        let response = connection.send_request(request.body(Body::empty())?);
        read_text(response.await?).await
    }
}

pub(crate) async fn read_text(response: Response<Incoming>) -> anyhow::Result<Response<String>> {
    let (head, body) = response.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await?;
    Ok(Response::from_parts(head, String::from_utf8(body.into())?))
}

fn judge(id: u32, answer: &Response<String>, latency: Duration) -> anyhow::Result<Fate> {
    let says_when = answer.headers().contains_key(RETRY_AFTER);
    match answer.status() {
        StatusCode::OK if *answer.body() == id.to_string() => Ok(Fate::Served(latency)),
        StatusCode::SERVICE_UNAVAILABLE if says_when => Ok(Fate::Refused),
        _ => bail!("request {id} got a wrong answer: {answer:?}"),
    }
}
