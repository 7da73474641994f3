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
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status, Streaming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;
use weirgate::Limiter;
use weirgate_tower::{LimitLayer, OverloadLayer};

use crate::support::{PATIENCE, Protocol, Server, endings, ms, serve, until};

/// Every message is one byte.
#[derive(Clone, Copy)]
pub struct OneByte;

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
        Ok(buffer.copy_to_bytes(buffer.remaining()).first().copied())
    }
}

pub const STAY_OPEN: u8 = u8::MAX;

/// Echoes the byte, and then ends with it as the status code.
pub fn echo_routes() -> Router {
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
    Router::new().route("/test/Echo", post(handler))
}

async fn start(layer: OverloadLayer) -> Server {
    serve(Protocol::Http2, echo_routes().layer(layer)).await
}

pub async fn connect(server: Server) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{}", server.address)).unwrap();
    endpoint.connect().await.unwrap()
}

async fn call(server: Server, byte: u8) -> Result<Streaming<u8>, Status> {
    let mut client = tonic::client::Grpc::new(connect(server).await);
    client.ready().await.unwrap();
    let (request, path) = (
        tonic::Request::new(byte),
        PathAndQuery::from_static("/test/Echo"),
    );
    let response = client.server_streaming(request, path, OneByte).await?;
    Ok(response.into_inner())
}

pub async fn last_status(mut messages: Streaming<u8>) -> Code {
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
    let pushback = status.metadata().get("grpc-retry-pushback-ms");
    assert_eq!(pushback.unwrap(), "1000");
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

/// A tonic server with the health service and `routes`.
async fn start_tonic(layer: OverloadLayer, routes: Router) -> Server {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, protocol) = (incoming.local_addr().unwrap(), Protocol::Http2);
    let (reporter, health) = tonic_health::server::health_reporter();
    let mut builder = tonic::transport::Server::builder().layer(layer);
    let router = builder.add_routes(routes.into()).add_service(health);
    tokio::spawn(async move {
        let _reporter = reporter;
        router.serve_with_incoming(incoming).await
    });
    Server { address, protocol }
}

#[tokio::test]
async fn health_checks_take_no_slot_and_are_never_refused() {
    let limiter = Limiter::new(8, 0);
    let server = start_tonic(OverloadLayer::new(limiter.clone()), echo_routes()).await;
    let mut client = HealthClient::new(connect(server).await);
    let mut watches = Vec::new();
    for _ in 0..8 {
        watches.push(client.watch(HealthCheckRequest::default()).await.unwrap());
    }
    let _all = limiter.request().weight(8).try_acquire().unwrap();
    client.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(call(server, 0).await.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_calls_that_share_a_connection_are_all_served() {
    let count = tower::service_fn(async |request: tonic::Request<Streaming<u8>>| {
        tokio::time::sleep(ms(5)).await;
        let count = request.into_inner().count().await;
        Ok(tonic::Response::new(count as u8))
    });
    let handler = move |request: Request| async move {
        let mut grpc = tonic::server::Grpc::new(Padded);
        grpc.client_streaming(count, request).await
    };
    let routes = Router::new().route("/test/Count", post(handler));
    let server = start_tonic(OverloadLayer::new(Limiter::new(8, 64)), routes).await;
    let client = tonic::client::Grpc::new(connect(server).await);
    let callers = (0..32).map(|_| async {
        let mut client = client.clone();
        for _ in 0..4 {
            client.ready().await.unwrap();
            let path = PathAndQuery::from_static("/test/Count");
            let reply = client.unary(tonic::Request::new(0), path, Padded).await;
            assert_eq!(reply.unwrap().into_inner(), 1);
        }
    });
    let all = futures::future::join_all(callers);
    tokio::time::timeout(PATIENCE, all).await.unwrap();
}

/// As `OneByte`, but a 0 is sent as 256 KiB.
#[derive(Clone, Copy)]
struct Padded;

impl Codec for Padded {
    type Encode = u8;
    type Decode = u8;
    type Encoder = Self;
    type Decoder = OneByte;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> OneByte {
        OneByte
    }
}

impl Encoder for Padded {
    type Item = u8;
    type Error = Status;

    fn encode(&mut self, byte: u8, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_bytes(byte, if byte == 0 { 256 * 1024 } else { 1 });
        Ok(())
    }
}

#[tokio::test]
async fn a_stream_with_nothing_to_say_is_not_stalled_and_half_a_message_is() {
    let limiter = Limiter::builder(2, 1).max_wait(PATIENCE).build();
    let layer = OverloadLayer::new(limiter.clone()).client_timeout(ms(40));
    let read_all = post(async |_: bytes::Bytes| ());
    let server = serve(
        Protocol::Http2,
        echo_routes().route("/read", read_all).layer(layer),
    )
    .await;
    let send = move |first| async move {
        let request = server
            .request("POST", "/read")
            .header("content-type", "application/grpc");
        server
            .ask(request.body(crate::support::idle_after(first)).unwrap())
            .await
    };
    let _silent_server = call(server, STAY_OPEN).await.unwrap();
    let silent_client = tokio::spawn(send(b"\0\0\0\0\x01x"));
    until(&limiter, |stats| stats.active == 2).await;
    let waited = tokio::time::timeout(ms(400), limiter.acquire()).await;
    assert!(waited.is_err(), "a silent stream was ended");

    silent_client.abort();
    until(&limiter, |stats| stats.active == 1).await;
    let half = tokio::spawn(send(b"\0\0\0\0\x02x"));
    until(&limiter, |stats| stats.active == 2).await;
    let _freed = limiter.acquire().await.unwrap();
    assert_eq!(half.await.unwrap().response.headers()["grpc-status"], "4");
}

#[tokio::test]
async fn a_callers_deadline_ends_its_wait_and_its_stream() {
    use http_body_util::BodyExt;

    let limiter = Limiter::builder(1, 1).max_wait(PATIENCE).build();
    let server = start(OverloadLayer::new(limiter.clone())).await;
    // Not through tonic, whose client would end the call by itself.
    let call = async |timeout| {
        let request = server.request("POST", "/test/Echo");
        let request = request
            .header("content-type", "application/grpc")
            .header("grpc-timeout", timeout);
        server
            .ask(request.body(vec![0, 0, 0, 0, 1, STAY_OPEN].into()).unwrap())
            .await
    };
    let busy = limiter.acquire().await.unwrap();
    assert_eq!(call("100m").await.response.headers()["grpc-status"], "4");
    drop(busy);
    assert_eq!(endings(&limiter).await, (1, 0, 0), "the call ran");

    let mut reply = call("500m").await;
    let body = reply.response.body_mut().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "4");
}
