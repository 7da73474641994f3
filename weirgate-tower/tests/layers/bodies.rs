//! The permit lasts as long as the body, and its ending is counted.

use std::io;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::stream;
use http::StatusCode;
use weirgate::Limiter;
use weirgate_tower::OverloadLayer;

use crate::support::{Door, Protocol, Server, endings, idle_after, serve, until};

over_both_protocols! {
    a_slot_is_taken_until_its_body_ends_or_is_dropped,
    a_failing_body_and_a_5xx_count_as_failures,
    a_body_that_the_server_never_reads_to_its_end_counts_as_completed,
    a_panic_is_counted_and_frees_the_slot,
}

async fn start(protocol: Protocol) -> (Server, Limiter, Door) {
    let (limiter, door) = (Limiter::new(2, 0), Door::default());
    let late = |chunk: fn() -> io::Result<&'static str>| {
        let door = door.clone();
        get(async move || {
            Body::from_stream(stream::once(async move {
                door.pass().await;
                chunk()
            }))
        })
    };
    let endless = || idle_after(b"hello");
    let app = Router::new()
        .route("/late", late(|| Ok("late")))
        .route("/failing", late(|| Err(io::Error::other("broken"))))
        .route("/panicking", late(|| panic!("broken")))
        .route("/endless", get(async move || endless()))
        .route(
            "/sized",
            get(async move || ([("content-length", "5")], endless())),
        )
        .route(
            "/304",
            get(async move || (StatusCode::NOT_MODIFIED, endless())),
        )
        .route("/500", get((StatusCode::INTERNAL_SERVER_ERROR, "sorry")))
        .layer(OverloadLayer::new(limiter.clone()));
    (serve(protocol, app).await, limiter, door)
}

async fn a_slot_is_taken_until_its_body_ends_or_is_dropped(protocol: Protocol) {
    let (server, limiter, door) = start(protocol).await;
    let (first, second) = (server.get("/late").await, server.get("/endless").await);
    assert_eq!(server.get("/late").await.status(), 503);

    drop(second);
    until(&limiter, |stats| stats.active == 1).await;
    let third = server.get("/late").await;
    assert_eq!(server.get("/late").await.status(), 503);

    door.open();
    assert_eq!(first.bytes().await.unwrap(), "late");
    assert_eq!(third.bytes().await.unwrap(), "late");
    assert_eq!(endings(&limiter).await, (2, 0, 1));
}

async fn a_failing_body_and_a_5xx_count_as_failures(protocol: Protocol) {
    let (server, limiter, door) = start(protocol).await;
    let failing = server.get("/failing").await;
    door.open();
    assert!(failing.bytes().await.is_err());
    assert_eq!(endings(&limiter).await, (0, 1, 0));
    assert_eq!(server.get("/500").await.bytes().await.unwrap(), "sorry");
    assert_eq!(endings(&limiter).await, (0, 2, 0));
    assert_eq!(server.get("/missing").await.status(), 404);
    assert_eq!(endings(&limiter).await, (1, 2, 0));
}

async fn a_body_that_the_server_never_reads_to_its_end_counts_as_completed(protocol: Protocol) {
    let (server, limiter, _) = start(protocol).await;
    let _head = server.send("HEAD", "/endless", Body::empty()).await;
    assert_eq!(endings(&limiter).await, (1, 0, 0));
    assert_eq!(server.get("/304").await.status(), 304);
    assert_eq!(endings(&limiter).await, (2, 0, 0));
    let mut sized = server.get("/sized").await;
    let frame = http_body_util::BodyExt::frame(sized.response.body_mut()).await;
    assert_eq!(frame.unwrap().unwrap().into_data().unwrap(), "hello");
    drop(sized);
    assert_eq!(endings(&limiter).await, (3, 0, 0));
}

async fn a_panic_is_counted_and_frees_the_slot(protocol: Protocol) {
    let (server, limiter, door) = start(protocol).await;
    let _reply = server.get("/panicking").await;
    door.open();
    let stats = until(&limiter, |stats| stats.active == 0).await;
    assert_eq!(stats.totals.panicked, 1);
}
