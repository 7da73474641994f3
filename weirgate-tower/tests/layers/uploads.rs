//! Request bodies that wait, or are refused.

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::{MethodRouter, post};
use futures::future::join_all;
use futures::stream;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use weirgate::{Limiter, Permit, Rejected};
use weirgate_tower::{OverloadLayer, RequestBody};

use crate::support::{PATIENCE, Protocol, Server, ms, serve, until};

over_both_protocols!(
    a_handler_gets_the_bytes_and_trailers_of_a_request_that_waited,
    an_upload_that_stops_in_the_queue_takes_no_slot_from_those_behind_it,
    an_upload_that_gave_its_slot_away_returns_to_a_full_queue,
    a_drain_waits_for_an_upload_that_gave_its_slot_away,
);

const KIB: usize = 1024;

fn pattern(len: usize) -> Bytes {
    (0..len).map(|at| (at % 251) as u8).collect()
}

/// Answers with the body, and then the value of the trailer `sum`.
async fn echo(body: Body) -> Vec<u8> {
    let body = body.collect().await.unwrap();
    let sum = body.trailers().map(|it| it["sum"].as_bytes().to_vec());
    [body.to_bytes().to_vec(), sum.unwrap_or_default()].concat()
}

async fn start(protocol: Protocol, limit: usize, queue: usize) -> (Server, Limiter) {
    let limiter = Limiter::builder(limit, queue).max_wait(PATIENCE).build();
    let layer = OverloadLayer::new(limiter.clone()).client_timeout(PATIENCE);
    let app = Router::new().fallback(echo).layer(layer);
    (serve(protocol, app).await, limiter)
}

async fn a_handler_gets_the_bytes_and_trailers_of_a_request_that_waited(protocol: Protocol) {
    let (server, limiter) = start(protocol, 1, 8).await;
    let busy = limiter.acquire().await.unwrap();
    let sizes = [1, 100 * KIB, 5_000 * KIB];
    let sized = sizes.map(|len| tokio::spawn(server.send("POST", "/", pattern(len).into())));
    let trailers = HeaderMap::from_iter([("sum".parse().unwrap(), "7".parse().unwrap())]);
    let frames = [Frame::data(pattern(70 * KIB)), Frame::trailers(trailers)];
    let body = Body::new(StreamBody::new(stream::iter(
        frames.map(Ok::<_, Infallible>),
    )));
    let request = server.request("POST", "/").header("trailer", "sum");
    let chunked = tokio::spawn(server.ask(request.body(body).unwrap()));
    until(&limiter, |stats| stats.queued == 4).await;
    sleep(ms(50)).await;
    drop(busy);
    let check = async |reply: tokio::task::JoinHandle<crate::support::Reply>, sent: Vec<u8>| {
        assert!(reply.await.unwrap().bytes().await.unwrap() == sent);
    };
    let sent = sizes.map(|len| pattern(len).to_vec());
    let with_sum = [&pattern(70 * KIB)[..], b"7"].concat();
    let all = sized.into_iter().zip(sent).chain([(chunked, with_sum)]);
    join_all(all.map(|(reply, sent)| check(reply, sent))).await;
}

async fn an_upload_that_stops_in_the_queue_takes_no_slot_from_those_behind_it(protocol: Protocol) {
    let (server, limiter) = start(protocol, 1, 8).await;
    let busy = limiter.acquire().await.unwrap();
    let _stalled = tokio::spawn(server.stall("/", b"half", 8));
    until(&limiter, |stats| stats.queued == 1).await;
    let behind = tokio::spawn(server.get("/"));
    until(&limiter, |stats| stats.queued == 2).await;
    drop(busy);
    assert_eq!(behind.await.unwrap().status(), 200);
    // Nor in a lull, which would cost those who come after it.
    sleep(ms(600)).await;
    assert_eq!(
        (limiter.stats().active, limiter.stats().totals.aborted),
        (0, 0)
    );
}

/// Starts an upload that gives its slot away. Gives the permit of the one who took it, and a future
/// that sends the rest and checks the answer.
async fn set_aside(
    server: Server,
    limiter: &Limiter,
) -> (Permit, impl Future<Output = u16> + use<>) {
    let busy = limiter.acquire().await.unwrap();
    let (parts, body) = futures::channel::mpsc::unbounded::<Result<&str, Infallible>>();
    parts.unbounded_send(Ok("first")).unwrap();
    let request = server.request("POST", "/").header("content-length", 9);
    let upload = tokio::spawn(server.ask(request.body(Body::from_stream(body)).unwrap()));
    until(limiter, |stats| stats.queued == 1).await;
    let behind = tokio::spawn(limiter.acquire());
    until(limiter, |stats| stats.queued == 2).await;
    drop(busy);
    let finish = async move {
        parts.unbounded_send(Ok("last")).unwrap();
        drop(parts);
        let reply = upload.await.unwrap();
        let status = reply.status();
        assert!(status != 200 || reply.bytes().await.unwrap() == "firstlast");
        status
    };
    (behind.await.unwrap().unwrap(), finish)
}

async fn an_upload_that_gave_its_slot_away_returns_to_a_full_queue(protocol: Protocol) {
    let (server, limiter) = start(protocol, 1, 2).await;
    let (busy, finish) = set_aside(server, &limiter).await;
    let newcomers = [(); 2].map(|()| limiter.submit(async {}));
    let upload = tokio::spawn(finish);
    sleep(ms(50)).await;
    drop(busy);
    assert_eq!(upload.await.unwrap(), 200);
    assert_eq!(join_all(newcomers).await, [Ok(()), Ok(())]);
}

async fn a_drain_waits_for_an_upload_that_gave_its_slot_away(protocol: Protocol) {
    let (server, limiter) = start(protocol, 1, 2).await;
    let (busy, finish) = set_aside(server, &limiter).await;
    drop(busy);
    let (drained, status) = tokio::join!(biased; limiter.shutdown(PATIENCE), finish);
    assert_eq!((status, drained.is_clean()), (200, true));

    let (server, limiter) = start(protocol, 1, 2).await;
    let (_busy, finish) = set_aside(server, &limiter).await;
    assert_eq!(limiter.shutdown(ms(1)).await.cancelled, 1);
    assert_eq!(finish.await, 503);
}

#[tokio::test(flavor = "multi_thread")]
async fn handlers_that_wait_before_they_read_do_not_starve_each_other() {
    let pool = std::sync::Arc::new(tokio::sync::Semaphore::new(2));
    many_uploads_on_one_connection(
        512 * KIB,
        post(async move |body: Body| {
            let _connection = pool.acquire().await;
            sleep(ms(5)).await;
            length_of(body).await
        }),
    )
    .await;
}

async fn length_of(body: Body) -> String {
    body.collect().await.unwrap().to_bytes().len().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn queued_bodies_do_not_starve_the_admitted_ones_on_their_connection() {
    let handler = post(async |body: Body| {
        sleep(ms(10)).await;
        length_of(body).await
    });
    many_uploads_on_one_connection(256 * KIB, handler).await;
}

async fn many_uploads_on_one_connection(len: usize, handler: MethodRouter) {
    let app = Router::new().route("/", handler);
    let layer = OverloadLayer::new(Limiter::new(8, 64));
    let server = serve(Protocol::Http2, app.layer(layer)).await;
    let io = TokioIo::new(TcpStream::connect(server.address).await.unwrap());
    let (sender, driver) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
    tokio::spawn(driver);
    let body = pattern(len);
    let callers = (0..32).map(|_| async {
        for _ in 0..5 {
            let request = server.request("POST", "/").body(Body::from(body.clone()));
            let response = sender.clone().send_request(request.unwrap()).await.unwrap();
            assert_eq!(response.status(), 200);
            assert_eq!(
                response.collect().await.unwrap().to_bytes(),
                len.to_string()
            );
        }
    });
    timeout(PATIENCE, join_all(callers)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn past_queue_bytes_the_largest_is_refused_and_the_memory_comes_back() {
    let limiter = Limiter::new(1, 8);
    let length = service_fn(async |request: Request<RequestBody<Body>>| {
        let len = request.collect().await.unwrap().to_bytes().len();
        Ok::<_, Infallible>(Response::new(len.to_string()))
    });
    let service = OverloadLayer::new(limiter.clone())
        .queue_bytes(100 * KIB)
        .layer(length);
    for _ in 0..3 {
        let busy = limiter.acquire().await.unwrap();
        let calls = [30, 60, 20, 50].map(|kib| {
            let request = Request::post("/").version(http::Version::HTTP_2);
            let request = request.body(Body::from(pattern(kib * KIB))).unwrap();
            let call = service.clone().oneshot(request);
            tokio::spawn(async { call.await.unwrap().extensions().get::<Rejected>().copied() })
        });
        sleep(ms(1)).await;
        drop(busy);
        let reasons = join_all(calls).await.into_iter().map(Result::unwrap);
        assert_eq!(
            Vec::from_iter(reasons),
            [None, Some(Rejected::Full), None, None]
        );
    }
}

async fn write_head(server: Server, length: usize, more: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.address).await.unwrap();
    let head = format!("POST / HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n{more}\r\n");
    socket.write_all(head.as_bytes()).await.unwrap();
    socket
}

async fn read_status(socket: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(timeout(PATIENCE, socket.read_u8()).await.unwrap().unwrap());
    }
    String::from_utf8(head[9..12].to_vec()).unwrap()
}

#[tokio::test]
async fn a_refused_client_that_writes_before_it_reads_gets_its_answer() {
    let (server, limiter) = start(Protocol::Http1, 1, 0).await;
    let _busy = limiter.acquire().await.unwrap();
    for length in [1_000 * KIB, 20_000 * KIB] {
        let mut socket = write_head(server, length, "").await;
        until(&limiter, |stats| stats.totals.full > 0).await;
        socket.write_all(&vec![0; length]).await.unwrap();
        assert_eq!(read_status(&mut socket).await, "503");
    }
}

#[tokio::test]
async fn an_endless_refused_upload_is_hung_up_on() {
    let (server, limiter) = start(Protocol::Http1, 1, 0).await;
    let _busy = limiter.acquire().await.unwrap();
    let (mut socket, chunk) = (write_head(server, 1 << 40, "").await, vec![0; KIB * KIB]);
    for _ in 0..128 {
        if socket.write_all(&chunk).await.is_err() {
            return;
        }
    }
    panic!("128 MiB were read");
}

#[tokio::test]
async fn a_client_is_told_to_continue_only_when_its_turn_has_come() {
    let (server, limiter) = start(Protocol::Http1, 1, 1).await;
    let busy = limiter.acquire().await.unwrap();
    let mut queued = write_head(server, 4, "expect: 100-continue\r\n").await;
    until(&limiter, |stats| stats.queued == 1).await;
    let mut refused = write_head(server, 4, "expect: 100-continue\r\n").await;
    assert_eq!(read_status(&mut refused).await, "503");
    assert!(timeout(ms(100), queued.read_u8()).await.is_err());
    drop(busy);
    assert_eq!(read_status(&mut queued).await, "100");
    queued.write_all(b"body").await.unwrap();
    assert_eq!(read_status(&mut queued).await, "200");
}

#[tokio::test]
async fn a_client_that_leaves_in_the_middle_of_a_queued_upload_is_withdrawn() {
    let (server, limiter) = start(Protocol::Http1, 1, 1).await;
    let _busy = limiter.acquire().await.unwrap();
    let socket = write_head(server, 4, "").await;
    until(&limiter, |stats| stats.queued == 1).await;
    drop(socket);
    assert_eq!(
        until(&limiter, |stats| stats.queued == 0)
            .await
            .totals
            .withdrawn,
        1
    );
}

#[tokio::test]
async fn uploads_that_gave_their_slots_away_are_bounded_by_queue_bytes() {
    let limiter = Limiter::new(1, 64);
    let layer = OverloadLayer::new(limiter.clone()).queue_bytes(64 * KIB);
    let server = serve(Protocol::Http1, Router::new().fallback(echo).layer(layer)).await;
    let (busy, mut sockets) = (limiter.acquire().await.unwrap(), Vec::new());
    for count in 1..=20 {
        sockets.push(write_head(server, 4, "").await);
        until(&limiter, |stats| stats.queued == count).await;
    }
    let behind = limiter.submit(std::future::pending::<()>());
    drop(busy);
    for socket in &mut sockets[..16] {
        assert_eq!(read_status(socket).await, "503");
    }
    drop(behind);
}
