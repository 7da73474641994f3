//! Clients that stop sending or reading.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::{get, post};
use futures::future::join_all;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use weirgate::Limiter;
use weirgate_tower::{ClientStalled, OverloadLayer, RequestBody};

use crate::support::{PATIENCE, Protocol, Server, idle_after, ms, serve, until};

over_both_protocols!(
    stalled_uploads_get_408_once_others_wait,
    stalled_readers_get_a_broken_body_once_others_wait,
    a_silent_event_stream_is_left_alone,
);

const SECOND: Duration = Duration::from_secs(1);

async fn start(protocol: Protocol) -> (Server, Limiter) {
    let limiter = Limiter::builder(8, 64).max_wait(PATIENCE).build();
    let chunk = Ok::<_, Infallible>(Bytes::from_static(&[0; 256 * 1024]));
    let app = Router::new()
        .route("/", get(async || ()))
        .route("/upload", post(async |_: Bytes| ()))
        .route(
            "/endless",
            get(async || Body::from_stream(stream::repeat(chunk))),
        )
        .route("/events", get(async || idle_after(b"data: 1\n\n")))
        .layer(OverloadLayer::new(limiter.clone()).client_timeout(ms(100)));
    (serve(protocol, app).await, limiter)
}

/// Checks that eight stalled clients stay while nobody waits, and then waits for all of their slots.
async fn outwait(limiter: &Limiter) {
    until(limiter, |stats| stats.active == 8).await;
    sleep(ms(300)).await;
    assert_eq!(limiter.stats().active, 8);
    drop(limiter.request().weight(8).acquire().await.unwrap());
}

async fn stalled_uploads_get_408_once_others_wait(protocol: Protocol) {
    let (server, limiter) = start(protocol).await;
    let stalled = [(); 8].map(|()| tokio::spawn(server.stall("/upload", b"half", 8)));
    outwait(&limiter).await;
    for reply in stalled {
        assert_eq!(reply.await.unwrap().status(), 408);
    }
    assert_eq!(server.get("/").await.status(), 200);
}

async fn stalled_readers_get_a_broken_body_once_others_wait(protocol: Protocol) {
    let (server, limiter) = start(protocol).await;
    let stalled = join_all([(); 8].map(|()| server.get("/endless"))).await;
    outwait(&limiter).await;
    for reply in stalled {
        assert!(reply.bytes().await.is_err());
    }
    assert_eq!(limiter.stats().totals.aborted, 8);
}

async fn a_silent_event_stream_is_left_alone(protocol: Protocol) {
    let (server, limiter) = start(protocol).await;
    let _events = server.get("/events").await;
    let all = limiter.request().weight(8).acquire();
    assert!(timeout(ms(400), all).await.is_err());
}

/// Sends `bytes` each second for a minute, under default settings. Gives the status.
fn upload(layer: &OverloadLayer, bytes: usize) -> JoinHandle<u16> {
    let chunks = stream::iter(0..60).then(move |_| async move {
        sleep(SECOND).await;
        Ok::<_, Infallible>(vec![0; bytes])
    });
    let read = service_fn(async |request: Request<RequestBody<Body>>| {
        let error = request.collect().await.err();
        assert!(error.is_none_or(|error| error.is::<ClientStalled>()));
        Ok::<_, Infallible>(Response::new(String::new()))
    });
    let call = layer
        .layer(read)
        .oneshot(Request::new(Body::from_stream(chunks)));
    tokio::spawn(async { call.await.unwrap().status().as_u16() })
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_stalled_under_a_kibibyte_in_ten_seconds() {
    for (bytes, status, seconds) in [(1024, 200, 60..61), (128, 200, 60..61), (90, 408, 10..12)] {
        for runs_to_end in [false, true] {
            let (limiter, start) = (Limiter::new(1, 1), Instant::now());
            let layer = OverloadLayer::new(limiter.clone());
            let upload = upload(
                &if runs_to_end {
                    layer.run_to_end()
                } else {
                    layer
                },
                bytes,
            );
            sleep(ms(1)).await;
            drop(limiter.acquire().await.unwrap());
            assert_eq!(upload.await.unwrap(), status);
            assert!(seconds.contains(&start.elapsed().as_secs()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_end_a_stall_where_there_is_no_queue() {
    let limiter = Limiter::new(1, 0);
    let upload = upload(&OverloadLayer::new(limiter.clone()), 1);
    sleep(30 * SECOND).await;
    assert!(!upload.is_finished());
    assert!(limiter.try_acquire().is_err());
    assert_eq!(timeout(2 * SECOND, upload).await.unwrap().unwrap(), 408);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_has_stopped_reading_is_not_waiting_on_its_client() {
    let limiter = Limiter::new(1, 1);
    let slow = service_fn(async |mut request: Request<RequestBody<Body>>| {
        _ = timeout(ms(1), request.frame()).await;
        sleep(60 * SECOND).await;
        request
            .collect()
            .await
            .map(|_| Response::new(String::new()))
    });
    let late = stream::once(async {
        sleep(50 * SECOND).await;
        Ok::<_, Infallible>("x")
    });
    let request = Request::new(Body::from_stream(late));
    let call = OverloadLayer::new(limiter.clone())
        .layer(slow)
        .oneshot(request);
    let (response, _) = tokio::join!(biased; call, limiter.acquire());
    assert_eq!(response.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_of_long_frames_is_seen_to_move() {
    let limiter = Limiter::new(1, 1);
    let frames = service_fn(async |_| {
        let frames = [(); 2].map(|()| Ok::<_, Infallible>(vec![0; 1 << 20]));
        Ok::<_, Infallible>(Response::new(Body::from_stream(stream::iter(frames))))
    });
    let call = OverloadLayer::new(limiter.clone())
        .layer(frames)
        .oneshot(Request::new(Body::empty()));
    let (mut body, mut read) = (call.await.unwrap().into_body(), 0);
    let _waiter = tokio::spawn(limiter.acquire());
    while let Some(frame) = body.frame().await {
        let len = frame.unwrap().into_data().unwrap().len();
        sleep(ms(len as u64 / 10)).await;
        read += len;
    }
    assert_eq!(read, 2 << 20);
}

#[tokio::test(start_paused = true)]
async fn waiters_that_meet_their_deadline_end_a_stall() {
    let limiter = Limiter::new(1, 8);
    let read = service_fn(async |request: Request<RequestBody<Body>>| {
        _ = request.collect().await;
        Ok::<_, Infallible>(Response::new(String::new()))
    });
    let service = OverloadLayer::new(limiter.clone()).layer(read);
    tokio::spawn(service.clone().oneshot(Request::new(idle_after(b"x"))));
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + ms(300), ms(1000));
    for _ in 0..600 {
        ticks.tick().await;
        let request = Request::get("/").header("grpc-timeout", "200m");
        let call = service
            .clone()
            .oneshot(request.body(Body::empty()).unwrap());
        if call.await.unwrap().status() == 200 {
            return;
        }
    }
    panic!("none served in 10 minutes: {:?}", limiter.stats().totals);
}

#[tokio::test]
async fn neither_a_deadline_nor_a_grpc_content_type_lets_a_stalled_upload_keep_its_slot() {
    for content_type in ["text/plain", "application/grpc", "application/grpc-web"] {
        for deadline in ["10m", "1H"] {
            let limiter = Limiter::new(1, 8);
            let layer = OverloadLayer::new(limiter.clone()).client_timeout(ms(100));
            let app = Router::new()
                .fallback(async |_: Bytes| ())
                .layer(layer.run_to_end());
            let server = serve(Protocol::Http1, app).await;
            let mut socket = TcpStream::connect(server.address).await.unwrap();
            let head = format!(
                "POST / HTTP/1.1\r\nhost: x\r\ncontent-type: {content_type}\r\n\
                 grpc-timeout: {deadline}\r\ntransfer-encoding: chunked\r\n\r\n"
            );
            socket.write_all(head.as_bytes()).await.unwrap();
            until(&limiter, |stats| {
                stats.active == 1 || stats.totals != Default::default()
            })
            .await;
            drop(timeout(PATIENCE, limiter.acquire()).await.unwrap());
        }
    }
}
