//! A server on loopback, and a client that speaks one version of HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use weirgate::{Limiter, Stats};

/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Makes each `async fn(Protocol)` a test for both protocols on both runtime flavours.
macro_rules! over_both_protocols {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            over_both_protocols!(@one $name, http1, Http1, "multi_thread");
            over_both_protocols!(@one $name, http2, Http2, "multi_thread");
            over_both_protocols!(@one $name, http1_on_one_thread, Http1, "current_thread");
            over_both_protocols!(@one $name, http2_on_one_thread, Http2, "current_thread");
        }
    )*};
    (@one $name:ident, $test:ident, $protocol:ident, $flavor:literal) => {
        #[tokio::test(flavor = $flavor)]
        async fn $test() {
            let test = super::$name($crate::support::Protocol::$protocol);
            tokio::time::timeout($crate::support::PATIENCE, test).await.expect("the test hung");
        }
    };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

#[derive(Clone, Copy)]
pub struct Server {
    pub address: SocketAddr,
    pub protocol: Protocol,
}

/// Dropping it hangs up.
pub struct Reply {
    pub response: Response<Incoming>,
    _connection: JoinSet<hyper::Result<()>>,
}

pub async fn serve(protocol: Protocol, app: Router) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    Server { address, protocol }
}

impl Server {
    pub async fn get(self, path: &str) -> Reply {
        self.send("GET", path, Body::empty()).await
    }

    pub async fn send(self, method: &str, path: &str, body: Body) -> Reply {
        self.ask(self.request(method, path).body(body).unwrap())
            .await
    }

    pub fn request(self, method: &str, path: &str) -> http::request::Builder {
        let uri = format!("http://{}{path}", self.address);
        Request::builder().method(method).uri(uri)
    }

    /// Posts `first` of the `length` bytes that it promises, and then stays open and silent.
    pub async fn stall(self, path: &str, first: &'static [u8], length: usize) -> Reply {
        let request = self.request("POST", path).header("content-length", length);
        self.ask(request.body(idle_after(first)).unwrap()).await
    }

    /// Sends one request on a connection of its own.
    pub async fn ask(self, request: Request<Body>) -> Reply {
        let io = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let mut connection = JoinSet::new();
        let response = match self.protocol {
            Protocol::Http1 => {
                let (mut sender, driver) = http1::handshake(io).await.unwrap();
                connection.spawn(driver);
                sender.send_request(request).await
            }
            Protocol::Http2 => {
                let handshake = http2::handshake(TokioExecutor::new(), io);
                let (mut sender, driver) = handshake.await.unwrap();
                connection.spawn(driver);
                sender.send_request(request).await
            }
        };
        Reply {
            response: response.unwrap(),
            _connection: connection,
        }
    }

    /// Starts `count` requests. Dropping the set hangs up on all of them.
    pub fn crowd(self, count: usize, path: &'static str) -> JoinSet<u16> {
        (0..count)
            .map(|_| async move { self.get(path).await.status() })
            .collect()
    }
}

impl Reply {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub async fn bytes(mut self) -> hyper::Result<Bytes> {
        Ok(self.response.body_mut().collect().await?.to_bytes())
    }
}

/// A body that gives `first`, and then stays open and silent.
pub fn idle_after(first: &'static [u8]) -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>(first)]).chain(stream::pending()))
}

/// Waits for the other end of a socket to bring the limiter to a state.
pub async fn until(limiter: &Limiter, is_reached: impl Fn(Stats) -> bool) -> Stats {
    loop {
        let stats = limiter.stats();
        if is_reached(stats) {
            return stats;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// The completed, failed and aborted totals, once nothing is running.
pub async fn endings(limiter: &Limiter) -> (u64, u64, u64) {
    let totals = until(limiter, |stats| stats.active == 0).await.totals;
    (totals.completed, totals.failed, totals.aborted)
}

/// Holds handlers and bodies up until the test opens it.
#[derive(Clone, Default)]
pub struct Door(tokio::sync::watch::Sender<bool>);

impl Door {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub async fn pass(self) {
        self.0
            .subscribe()
            .wait_for(|is_open| *is_open)
            .await
            .unwrap();
    }

    pub fn handler(&self) -> axum::routing::MethodRouter {
        let door = self.clone();
        axum::routing::any(move || door.pass())
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
