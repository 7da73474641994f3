//! `OutboundLayer` on tonic's channel.

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use futures::stream;
use http::uri::PathAndQuery;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::net::TcpSocket;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status, Streaming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::{Limiter, Rate, Rejected, context, timeout};
use weirgate_tower::{Outbound, OutboundLayer, OverloadLayer};

use crate::grpc::{OneByte, connect, echo_routes, last_status};
use crate::support::{Protocol, endings, ms, serve};

async fn channel(layer: OutboundLayer, app: Router) -> Outbound<Channel> {
    layer.layer(connect(serve(Protocol::Http2, app).await).await)
}

async fn echo(channel: Outbound<Channel>, byte: u8) -> Result<Streaming<u8>, Status> {
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    let path = PathAndQuery::from_static("/test/Echo");
    let response = client.server_streaming(tonic::Request::new(byte), path, OneByte);
    Ok(response.await?.into_inner())
}

#[tokio::test]
async fn a_status_in_the_trailers_that_blames_the_server_or_its_load_is_a_failure() {
    let limiter = Limiter::new(1, 0);
    let channel = channel(OutboundLayer::new(limiter.clone()), echo_routes()).await;
    for (code, failed) in [
        (Code::Ok, 0),
        (Code::NotFound, 0),
        (Code::Unavailable, 1),
        (Code::ResourceExhausted, 2),
    ] {
        let messages = echo(channel.clone(), code as u8).await.unwrap();
        assert_eq!(last_status(messages).await, code);
        assert_eq!(endings(&limiter).await.1, failed, "{code:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_generated_client_in_a_task_sees_a_server_that_is_down_as_unavailable() {
    // Bound and not listening, so that the port is nobody else's.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = Endpoint::from_shared(format!("http://{}", socket.local_addr().unwrap()));
    let limiter = Limiter::new(1, 0);
    let channel = OutboundLayer::new(limiter.clone()).layer(endpoint.unwrap().connect_lazy());
    let mut client = HealthClient::with_interceptor(channel, Ok);
    let call = tokio::spawn(async move { client.check(HealthCheckRequest::default()).await });
    assert_eq!(call.await.unwrap().unwrap_err().code(), Code::Unavailable);
    assert_eq!(endings(&limiter).await, (0, 1, 0));
}

#[tokio::test]
async fn a_servers_pushback_pauses_its_channel_alone() {
    let quota = Limiter::builder(8, 0).rate(Rate::per_minute(1)).build();
    let app = echo_routes().layer(OverloadLayer::new(quota));
    let limiter = Limiter::new(8, 0);
    let named = |name: &'static str| OutboundLayer::new(limiter.clone()).key(move |_| name);
    let billing = channel(named("billing"), app).await;
    echo(billing.clone(), 0).await.unwrap();
    let status = echo(billing.clone(), 0).await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(endings(&limiter).await.1, 1);
    assert!(limiter.request().key("billing").ready_in() > ms(20_000));

    let status = echo(billing, 0).await.unwrap_err();
    assert_eq!(status.code(), Code::Unknown);
    let mut causes = std::iter::successors(status.source(), |&error| error.source());
    assert_eq!(
        causes.find_map(|it| it.downcast_ref()),
        Some(&Rejected::Throttled)
    );
    echo(channel(named("search"), echo_routes()).await, 0)
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_pushback_in_the_trailers_pauses_unless_it_is_negative_or_comes_with_success() {
    for (code, pushback, seconds) in [("14", "9000", 9), ("14", "-1", 0), ("0", "9000", 0)] {
        let server = service_fn(async |_| {
            let fields = [("grpc-status", code), ("grpc-retry-pushback-ms", pushback)];
            let fields = fields.map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap()));
            let frame = Frame::<Bytes>::trailers(HeaderMap::from_iter(fields));
            let frames = stream::iter([Ok::<_, Infallible>(frame)]);
            Ok::<_, Infallible>(Response::new(StreamBody::new(frames)))
        });
        let limiter = Limiter::new(1, 0);
        let client = OutboundLayer::new(limiter.clone()).layer(server);
        let response = client.oneshot(Request::new(())).await.unwrap();
        response.collect().await.unwrap();
        assert_eq!(limiter.request().key("").ready_in().as_secs(), seconds);
    }
}

#[tokio::test]
async fn the_callers_deadline_becomes_the_handlers() {
    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move || sender.send(context::deadline()).unwrap();
    let layer = OverloadLayer::new(Limiter::new(1, 0));
    let app = Router::new().fallback(handler).layer(layer);
    let channel = channel(OutboundLayer::new(Limiter::new(1, 0)), app).await;
    drop(timeout(ms(100_000), echo(channel, 0)).await.unwrap());
    let left = seen.recv().await.unwrap().unwrap() - tokio::time::Instant::now();
    assert!((ms(60_000)..=ms(100_000)).contains(&left), "{left:?}");
}

/// The `grpc-timeout` that is sent after two seconds in the queue.
async fn sent(time: Duration, content_type: &str, present: Option<&str>) -> Option<String> {
    let limiter = Limiter::new(1, 1);
    let busy = limiter.acquire().await.unwrap();
    let server = service_fn(async |request: Request<()>| {
        let mut response = Response::new(Body::empty());
        *response.headers_mut() = request.headers().clone();
        Ok::<_, Infallible>(response)
    });
    let head = Request::builder().header("content-type", content_type);
    let head = present
        .into_iter()
        .fold(head, |head, it| head.header("grpc-timeout", it));
    let call = OutboundLayer::new(limiter)
        .layer(server)
        .oneshot(head.body(()).unwrap());
    let (response, ()) = tokio::join!(timeout(time, call), async {
        tokio::time::sleep(ms(2_000)).await;
        drop(busy);
    });
    let value = response
        .unwrap()
        .unwrap()
        .headers_mut()
        .remove("grpc-timeout")?;
    Some(value.to_str().unwrap().into())
}

#[tokio::test(start_paused = true)]
async fn the_timeout_is_what_is_left_when_the_call_is_sent_and_is_never_lengthened() {
    let grpc = "application/grpc";
    for (time, present, expected) in [
        (2_050, None, "50000000n"),
        (5_000, None, "3000000u"),
        (5_000, Some("1S"), "1S"),
        (5_000, Some("4S"), "3000000u"),
        (5_000, Some("soon"), "3000000u"),
        (864_002_999, None, "864000S"),
    ] {
        assert_eq!(sent(ms(time), grpc, present).await.unwrap(), expected);
    }
    assert_eq!(sent(Duration::MAX, grpc, None).await, None);
    assert_eq!(sent(ms(5_000), "text/plain", None).await, None);
}
