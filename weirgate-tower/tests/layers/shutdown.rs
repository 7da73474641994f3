//! What a shutdown does to open requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use futures::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use weirgate::{Limiter, Shutdown};
use weirgate_tower::OverloadLayer;

use crate::support::{Door, PATIENCE, Protocol, endings, idle_after, serve, until};

over_both_protocols! {
    an_idle_event_stream_is_cut_before_its_dependencies_close,
    a_body_is_dropped_though_its_client_has_stopped_reading,
    a_handler_that_outlasts_the_grace_is_answered_with_503,
}

async fn an_idle_event_stream_is_cut_before_its_dependencies_close(protocol: Protocol) {
    let (limiter, door) = (Limiter::new(8, 64), Door::default());
    let app = Router::new()
        .route("/events", get(async || idle_after(b"data: hello\n\n")))
        .route("/slow", door.handler())
        .layer(OverloadLayer::new(limiter.clone()));
    let server = serve(protocol, app).await;
    let shutdown = Shutdown::builder()
        .step_timeout(Duration::from_secs(2))
        .build();
    let users = limiter.clone();
    let close = move || async move { assert_eq!(users.stats().active, 0) };
    shutdown.on_close("database", close).unwrap();
    shutdown.register("http", limiter.clone()).unwrap();

    let events = server.get("/events").await;
    let slow = server.crowd(1, "/slow");
    until(&limiter, |stats| stats.active == 2).await;
    let report = tokio::spawn(async move { shutdown.run().await });
    until(&limiter, |stats| stats.closed).await;
    assert_eq!(server.get("/slow").await.status(), 503);
    door.open();
    assert_eq!(slow.join_all().await, [200]);
    assert!(events.bytes().await.is_err());

    let report = report.await.unwrap();
    let step = |name| {
        report
            .steps()
            .iter()
            .find(|step| step.name == name)
            .unwrap()
    };
    let drained = step("http").drained.as_ref().unwrap();
    assert_eq!((drained.finished, drained.abandoned), (1, 1));
    assert!(step("database").is_clean(), "{report}");
}

async fn a_body_is_dropped_though_its_client_has_stopped_reading(protocol: Protocol) {
    let (limiter, resource) = (Limiter::new(1, 0), Arc::new(()));
    let weak = Arc::downgrade(&resource);
    let flood = async move || {
        let resource = weak.upgrade();
        let chunks = stream::repeat(Bytes::from(vec![0; 1 << 20]));
        Body::from_stream(chunks.map(move |chunk| {
            let _in_use = &resource;
            Ok::<_, Infallible>(chunk)
        }))
    };
    let app = Router::new().route("/", get(flood));
    let server = serve(protocol, app.layer(OverloadLayer::new(limiter.clone()))).await;
    let unread = server.get("/").await;
    assert_eq!(Arc::strong_count(&resource), 2);

    // The grace gives the socket time to fill.
    limiter.shutdown(Duration::from_millis(300)).await;
    assert_eq!(endings(&limiter).await, (0, 0, 1));
    assert_eq!(Arc::strong_count(&resource), 1);
    assert!(unread.bytes().await.is_err());
}

async fn a_handler_that_outlasts_the_grace_is_answered_with_503(protocol: Protocol) {
    let limiter = Limiter::new(2, 0);
    let layer = OverloadLayer::new(limiter.clone()).too_many_requests();
    let app = Router::new()
        .route("/plain", Door::default().handler().layer(layer.clone()))
        .route(
            "/apart",
            Door::default().handler().layer(layer.run_to_end()),
        );
    let server = serve(protocol, app).await;
    let (plain, apart) = (server.crowd(1, "/plain"), server.crowd(1, "/apart"));
    until(&limiter, |stats| stats.active == 2).await;

    limiter.shutdown(Duration::ZERO).await;
    assert_eq!(plain.join_all().await, [503]);
    assert_eq!(apart.join_all().await, [503]);
    assert_eq!(endings(&limiter).await, (0, 0, 2));
}

/// Over HTTP/1.1, a server asks for no body while a large head is stuck in its buffer.
#[tokio::test]
async fn a_body_of_any_kind_is_dropped_though_the_server_has_never_polled_it() {
    let head = || [("padding", "x".repeat(16 << 20))];
    let app = Router::new()
        .route("/exact", get(async move || (head(), "hello")))
        .route("/stream", get(async move || (head(), idle_after(b"hello"))));
    for (request, expected) in [
        ("GET /exact", (0, 0, 1)),
        ("GET /stream", (0, 0, 1)),
        ("HEAD /exact", (1, 0, 0)),
    ] {
        let limiter = Limiter::new(1, 0);
        let app = app.clone().layer(OverloadLayer::new(limiter.clone()));
        let server = serve(Protocol::Http1, app).await;
        let mut client = TcpStream::connect(server.address).await.unwrap();
        let message = format!("{request} HTTP/1.1\r\n\r\n");
        client.write_all(message.as_bytes()).await.unwrap();
        client.peek(&mut [0]).await.unwrap();

        limiter.shutdown(Duration::ZERO).await;
        let ended = tokio::time::timeout(PATIENCE, endings(&limiter)).await;
        assert_eq!(ended, Ok(expected), "{request}");
    }
}
