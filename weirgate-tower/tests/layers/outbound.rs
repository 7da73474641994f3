//! `OutboundLayer` on hyper's client.

use std::convert::Infallible;
use std::error::Error;
use std::future::pending;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::get;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpSocket;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::{Breaker, Limiter, Rate, Rejected, timeout};
use weirgate_tower::{LimitError, Outbound, OutboundBody, OutboundLayer, PermitRevoked, host_key};

use crate::support::{Door, Protocol, Server, endings, idle_after, ms, serve, until};

over_both_protocols!(
    only_a_5xx_or_a_429_counts_as_a_failure,
    the_slot_is_held_until_the_body_ends_or_is_dropped,
    a_broken_body_counts_as_a_failure,
    a_server_that_is_down_is_a_failure_with_its_cause,
    retry_after_pauses_that_host_alone,
    a_failing_host_opens_its_own_breaker,
    a_shutdown_cuts_a_body_that_is_being_read,
);

type Hyper = Outbound<Client<HttpConnector, Body>>;
type Answer = Result<Response<OutboundBody<Incoming>>, LimitError>;

fn client(protocol: Protocol, layer: OutboundLayer) -> Hyper {
    let mut builder = Client::builder(TokioExecutor::new());
    layer.layer(builder.http2_only(protocol == Protocol::Http2).build_http())
}

/// `/503/7` answers 503 with `Retry-After: 7`. The body of `/broken` breaks when the door opens.
async fn start(protocol: Protocol) -> (Server, Door) {
    let status = async |Path((code, wait)): Path<(u16, String)>| {
        (
            StatusCode::from_u16(code).unwrap(),
            [("retry-after", wait)],
            "text",
        )
    };
    let door = Door::default();
    let wait = door.clone();
    let broken = async move || {
        let error = stream::once(wait.pass()).map(|()| Err(std::fmt::Error));
        Body::from_stream(stream::iter([Ok("first")]).chain(error))
    };
    let app = Router::new()
        .route("/{code}/{wait}", get(status))
        .route("/empty", get(async || ()))
        .route("/broken", get(broken))
        .route("/idle", get(async || idle_after(b"first")));
    (serve(protocol, app).await, door)
}

async fn fetch(client: &Hyper, server: Server, path: &str) -> Answer {
    let request = server.request("GET", path).body(Body::empty()).unwrap();
    let client = client.clone();
    let call = tokio::spawn(async move { client.oneshot(request).await });
    call.await.unwrap()
}

async fn only_a_5xx_or_a_429_counts_as_a_failure(protocol: Protocol) {
    let (limiter, (server, _)) = (Limiter::new(1, 0), start(protocol).await);
    let client = client(protocol, OutboundLayer::new(limiter.clone()));
    for (code, failed) in [(200, 0), (404, 0), (429, 1), (500, 2), (503, 3)] {
        let response = fetch(&client, server, &format!("/{code}/0")).await.unwrap();
        assert_eq!(response.status(), code);
        assert_eq!(response.collect().await.unwrap().to_bytes(), "text");
        assert_eq!(endings(&limiter).await.1, failed, "{code}");
    }
}

async fn the_slot_is_held_until_the_body_ends_or_is_dropped(protocol: Protocol) {
    let (limiter, (server, _)) = (Limiter::new(1, 0), start(protocol).await);
    let client = client(protocol, OutboundLayer::new(limiter.clone()));
    let _empty = fetch(&client, server, "/empty").await.unwrap();
    let mut read = fetch(&client, server, "/200/0").await.unwrap();
    assert_eq!(limiter.stats().active, 1);
    while read.frame().await.is_some() {}

    let mut idle = fetch(&client, server, "/idle").await.unwrap();
    idle.frame().await.unwrap().unwrap();
    let refused = fetch(&client, server, "/empty").await;
    assert!(matches!(refused, Err(LimitError::Rejected(Rejected::Full))));
    drop(idle);
    assert_eq!(endings(&limiter).await, (3, 0, 0));
}

async fn a_broken_body_counts_as_a_failure(protocol: Protocol) {
    let (limiter, (server, door)) = (Limiter::new(1, 0), start(protocol).await);
    let client = client(protocol, OutboundLayer::new(limiter.clone()));
    let response = fetch(&client, server, "/broken").await.unwrap();
    door.open();
    assert!(response.collect().await.unwrap_err().is::<hyper::Error>());
    assert_eq!(endings(&limiter).await, (0, 1, 0));
}

async fn a_server_that_is_down_is_a_failure_with_its_cause(protocol: Protocol) {
    // Bound and not listening, so that the port is nobody else's.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (limiter, address) = (Limiter::new(1, 0), socket.local_addr().unwrap());
    let client = client(protocol, OutboundLayer::new(limiter.clone()));
    let error = fetch(&client, Server { address, protocol }, "/")
        .await
        .unwrap_err();
    let cause = error.source().unwrap().downcast_ref::<legacy::Error>();
    assert!(cause.unwrap().is_connect());
    assert_eq!(endings(&limiter).await, (0, 1, 0));
}

async fn retry_after_pauses_that_host_alone(protocol: Protocol) {
    let (limiter, (busy, _), (other, _)) = (
        Limiter::new(1, 0),
        start(protocol).await,
        start(protocol).await,
    );
    let client = client(protocol, OutboundLayer::new(limiter.clone()));
    fetch(&client, busy, "/202/100").await.unwrap();
    assert_eq!(
        fetch(&client, busy, "/429/100").await.unwrap().status(),
        429
    );
    let refused = fetch(&client, busy, "/empty").await;
    assert!(matches!(
        refused,
        Err(LimitError::Rejected(Rejected::Throttled))
    ));
    fetch(&client, other, "/empty").await.unwrap();

    let uri = format!("http://{}/any", busy.address).parse().unwrap();
    let wait = limiter.request().key(host_key(&uri)).ready_in();
    assert!((ms(60_000)..ms(101_000)).contains(&wait), "{wait:?}");
    limiter.pause_key(other.address.to_string().as_str(), ms(100_000));
    assert!(fetch(&client, other, "/empty").await.is_err());
}

async fn a_failing_host_opens_its_own_breaker(protocol: Protocol) {
    let ((failing, _), (other, _)) = (start(protocol).await, start(protocol).await);
    let breaker = Breaker::new().open_for(ms(100_000));
    let limiter = Limiter::builder(1, 0).key_breaker(breaker).build();
    let client = client(protocol, OutboundLayer::new(limiter));
    for _ in 0..10 {
        fetch(&client, failing, "/500/0").await.unwrap();
    }
    let refused = fetch(&client, failing, "/empty").await;
    assert!(matches!(refused, Err(LimitError::Rejected(Rejected::Open))));
    fetch(&client, other, "/empty").await.unwrap();
}

async fn a_shutdown_cuts_a_body_that_is_being_read(protocol: Protocol) {
    let (limiter, (server, _)) = (Limiter::new(1, 0), start(protocol).await);
    let client = client(protocol, OutboundLayer::new(limiter.clone()));
    let mut response = fetch(&client, server, "/idle").await.unwrap();
    response.frame().await.unwrap().unwrap();
    let reader = tokio::spawn(async move { response.collect().await });
    limiter.shutdown(Duration::ZERO).await;
    assert!(reader.await.unwrap().unwrap_err().is::<PermitRevoked>());
    assert_eq!(endings(&limiter).await, (0, 0, 1));
}

/// Gets a 503 with this `Retry-After` from `api.test`, after 100 ms.
async fn refused_with(layer: OutboundLayer, wait: &str) -> Result<(), LimitError> {
    let server = service_fn(async |_| {
        tokio::time::sleep(ms(100)).await;
        let head = Response::builder().status(503).header("retry-after", wait);
        head.body(String::new())
    });
    let request = Request::get("https://API.test:443/").body(()).unwrap();
    layer.layer(server).oneshot(request).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_capped() {
    let pause = async |cap: Option<Duration>| {
        let limiter = Limiter::new(1, 0);
        let layer = cap.into_iter().fold(
            OutboundLayer::new(limiter.clone()),
            OutboundLayer::max_pause,
        );
        refused_with(layer, &"9".repeat(30)).await.unwrap();
        limiter.request().key("api.test").ready_in().as_secs()
    };
    assert_eq!(pause(None).await, 300);
    assert_eq!(pause(Some(ms(3_600_000))).await, 3_600);
    assert_eq!(pause(Some(Duration::ZERO)).await, 0);
    assert!(pause(Some(Duration::MAX)).await > 31_536_000);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_does_not_start_ahead_of_the_pause() {
    let limiter = Limiter::new(1, 1);
    let (layer, start) = (
        OutboundLayer::new(limiter.clone()),
        tokio::time::Instant::now(),
    );
    let first = tokio::spawn(refused_with(layer.clone(), "7"));
    until(&limiter, |stats| stats.active == 1).await;
    refused_with(layer, "0").await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 7);
    first.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_is_charged_its_cost() {
    let limiter = Limiter::builder(1, 0).cost_rate(Rate::per_minute(10));
    let layer = OutboundLayer::new(limiter.build()).cost(|_| 6);
    refused_with(layer.clone(), "0").await.unwrap();
    let refused = refused_with(layer, "0").await;
    assert!(matches!(
        refused,
        Err(LimitError::Rejected(Rejected::Throttled))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_host_that_hangs_before_or_in_its_body_opens_the_breaker() {
    for path in ["/head", "/body"] {
        let server = service_fn(async |request: Request<()>| match request.uri().path() {
            "/head" => pending().await,
            _ => Ok::<_, Infallible>(Response::new(idle_after(b"first"))),
        });
        let limiter = Limiter::builder(1, 0).key_breaker(Breaker::new()).build();
        let client = OutboundLayer::new(limiter).layer(server);
        let call = || client.clone().oneshot(Request::get(path).body(()).unwrap());
        for _ in 0..10 {
            let read = async { call().await.unwrap().collect().await };
            timeout(ms(100), read).await.unwrap_err();
        }
        let refused = timeout(ms(100), call()).await;
        assert!(
            matches!(refused, Ok(Err(LimitError::Rejected(Rejected::Open)))),
            "{path}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn responses_that_are_kept_unread_do_not_hold_up_other_calls_and_awaited_ones_do() {
    let limiter = Limiter::builder(8, 8).key_limit(2).build();
    let answer = async |_| Ok::<_, Infallible>(Response::new(idle_after(b"first")));
    let client = OutboundLayer::new(limiter.clone()).layer(service_fn(answer));
    let call = || client.clone().oneshot(Request::new(Body::empty()));
    let all = timeout(ms(5_000), async { tokio::join!(call(), call(), call()) });
    let (first, _second, third) = all.await.unwrap();
    assert!(first.unwrap().frame().await.unwrap().is_ok());

    let mut read = std::pin::pin!(third.unwrap().collect());
    assert!(timeout(ms(5_000), &mut read).await.is_err());
    assert_eq!(limiter.stats().active, 1);
}
