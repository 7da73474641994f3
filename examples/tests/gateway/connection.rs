//! A client on one connection, which never retries.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::{Request, Response, StatusCode, Version};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

pub const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

pub enum Connection {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Connection {
    pub async fn open(address: SocketAddr, version: Version) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let socket = TokioIo::new(socket);
        if version == Version::HTTP_2 {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), socket).await?;
            tokio::spawn(driver);
            Ok(Self::Http2(sender))
        } else {
            let (sender, driver) = http1::handshake(socket).await?;
            tokio::spawn(driver);
            Ok(Self::Http1(sender))
        }
    }

    pub async fn readiness(&mut self) -> Result<StatusCode> {
        let request = Request::get("http://gateway/ready").body(Body::empty())?;
        Ok(self.send(request).await?.status())
    }

    /// Posts to the guarded route, and fails on anything but the right answer.
    pub async fn post_item(&mut self) -> Result<()> {
        let request = Request::post("http://gateway/guarded/7").body(vec![0; 4096].into())?;
        let answer = self.send(request).await?;
        ensure!(
            answer.status() == StatusCode::OK && answer.body() == "7",
            "{answer:?}"
        );
        Ok(())
    }

    async fn send(&mut self, request: Request<Body>) -> Result<Response<String>> {
        let response = match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Self::Http2(sender) => sender.send_request(request).await?,
        };
        let (head, body) = response.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await?;
        Ok(Response::from_parts(head, String::from_utf8(body.into())?))
    }
}
