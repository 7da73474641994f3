//! What a tonic client sees.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::routing::post;
use bytes::{Buf, BufMut};
use futures::{StreamExt, stream};
use http::uri::PathAndQuery;
use tokio::net::TcpSocket;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Endpoint;
use tonic::{Code, Status, Streaming};
use tower::Layer;
use weirgate::Limiter;
use weirgate_tower::{LimitLayer, OverloadLayer};

use crate::support::{PATIENCE, Protocol, Server, endings, serve};

/// Every message is one byte.
#[derive(Clone, Copy)]
struct OneByte;

impl Codec for OneByte {
    type Encode = u8;
    type Decode = u8;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for OneByte {
    type Item = u8;
    type Error = Status;

    fn encode(&mut self, byte: u8, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_u8(byte);
        Ok(())
    }
}

impl Decoder for OneByte {
    type Item = u8;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<u8>, Status> {
        Ok(Some(buffer.get_u8()))
    }
}

const STAY_OPEN: u8 = u8::MAX;

/// Echoes the byte, and then ends with it as the status code.
async fn start(layer: OverloadLayer) -> Server {
    let echo = tower::service_fn(|request: tonic::Request<u8>| async move {
        let byte = request.into_inner();
        let rest = match byte {
            0 => stream::empty().boxed(),
            STAY_OPEN => stream::pending().boxed(),
            code => stream::iter([Err(Status::new(i32::from(code).into(), ""))]).boxed(),
        };
        Ok(tonic::Response::new(stream::iter([Ok(byte)]).chain(rest)))
    });
    let handler = move |request: Request| async move {
        let mut grpc = tonic::server::Grpc::new(OneByte);
        grpc.server_streaming(echo, request).await
    };
    let app = Router::new().route("/test/Echo", post(handler));
    serve(Protocol::Http2, app.layer(layer)).await
}

async fn call(server: Server, byte: u8) -> Result<Streaming<u8>, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{}", server.address)).unwrap();
    let mut client = tonic::client::Grpc::new(endpoint.connect().await.unwrap());
    client.ready().await.unwrap();
    let (request, path) = (
        tonic::Request::new(byte),
        PathAndQuery::from_static("/test/Echo"),
    );
    let response = client.server_streaming(request, path, OneByte).await?;
    Ok(response.into_inner())
}

async fn last_status(mut messages: Streaming<u8>) -> Code {
    let read = async {
        while messages.message().await?.is_some() {}
        Ok::<_, Status>(())
    };
    let ending = tokio::time::timeout(PATIENCE, read).await.unwrap();
    ending.map_or_else(|status| status.code(), |()| Code::Ok)
}

#[tokio::test]
async fn a_refusal_is_unavailable_or_resource_exhausted() {
    let limiter = Limiter::new(1, 0);
    let _busy = limiter.acquire().await.unwrap();
    let layer = OverloadLayer::new(limiter);

    let status = call(start(layer.clone()).await, 0).await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::Unavailable, "service unavailable")
    );
    let status = call(start(layer.too_many_requests()).await, 0)
        .await
        .unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
}

#[tokio::test]
async fn a_client_behind_a_limit_sees_a_server_that_is_down_as_unavailable() {
    // Bound and not listening, so that the port is nobody else's.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = Endpoint::from_shared(format!("http://{}", socket.local_addr().unwrap()));
    let channel = LimitLayer::new(Limiter::new(1, 0)).layer(endpoint.unwrap().connect_lazy());
    let call = tokio::spawn(async move {
        let mut client = tonic::client::Grpc::new(channel);
        client.ready().await.unwrap();
        let path = PathAndQuery::from_static("/test/Echo");
        client.unary(tonic::Request::new(0), path, OneByte).await
    });
    assert_eq!(call.await.unwrap().unwrap_err().code(), Code::Unavailable);
}

#[tokio::test]
async fn only_a_status_that_blames_the_server_counts_as_a_failure() {
    let limiter = Limiter::new(3, 0);
    let server = start(OverloadLayer::new(limiter.clone())).await;
    for code in [Code::Ok, Code::NotFound, Code::Internal] {
        assert_eq!(
            last_status(call(server, code as u8).await.unwrap()).await,
            code
        );
    }
    assert_eq!(endings(&limiter).await, (2, 1, 0));
}

#[tokio::test]
async fn a_stream_that_outlasts_the_grace_ends_as_unavailable() {
    let limiter = Limiter::new(1, 0);
    let server = start(OverloadLayer::new(limiter.clone())).await;
    let mut messages = call(server, STAY_OPEN).await.unwrap();
    assert_eq!(messages.message().await.unwrap(), Some(STAY_OPEN));
    limiter.shutdown(Duration::ZERO).await;
    assert_eq!(last_status(messages).await, Code::Unavailable);
}
