//! `Connections` under real axum servers and clients on loopback.

#[macro_use]
#[path = "layers/support.rs"]
#[allow(dead_code, reason = "shared with the tests of the layers")]
mod support;

use std::future::pending;
use std::io::{ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::extract::{ConnectInfo, Request};
use axum::routing::{any, get};
use axum::serve::{Listener, ListenerExt};
use futures::{FutureExt, SinkExt, StreamExt};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioExecutor, TokioIo};
use support::{PATIENCE, Protocol, endings, until};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Message, Role};
use weirgate::shutdown::Report;
use weirgate::{Drained, Limiter, Shutdown, TaskGroup, Totals};
use weirgate_tower::Connections;

/// Long enough for what should not happen to show.
const A_WHILE: Duration = Duration::from_millis(250);

over_both_protocols!(
    a_client_past_the_limit_waits_and_is_not_counted_as_refused,
    a_websocket_holds_its_permit_until_it_closes,
    websockets_are_waited_for_then_closed_and_reported,
    websockets_that_end_within_the_grace_leave_a_clean_report,
    idle_connections_and_a_listener_at_its_limit_leave_a_clean_report,
    a_request_in_flight_is_cut_when_the_grace_ends,
    nobody_is_served_after_a_close,
    an_idle_connection_makes_room_at_the_limit,
    connect_info_and_tap_io_reach_the_socket,
);

fn app() -> Router {
    async fn echo(mut socket: WebSocket) {
        while let Some(Ok(message)) = socket.recv().await {
            _ = socket.send(message).await;
        }
    }
    async fn ignore(_socket: WebSocket) {
        pending().await
    }
    Router::new()
        .route("/", get(async || "hello"))
        .route("/never", get(pending::<()>))
        .route(
            "/echo",
            any(async |it: WebSocketUpgrade| it.on_upgrade(echo)),
        )
        .route(
            "/deaf",
            any(async |it: WebSocketUpgrade| it.on_upgrade(ignore)),
        )
}

async fn bind() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A server that only its limiter can stop.
async fn serve(limiter: &Limiter) -> SocketAddr {
    let (listener, address) = bind().await;
    tokio::spawn(axum::serve(Connections::new(listener, limiter.clone()), app()).into_future());
    address
}

/// A server that is set up as the docs say, with `step` for each step of its shutdown.
async fn serve_with_shutdown(limiter: &Limiter, step: Duration) -> (SocketAddr, Shutdown) {
    let shutdown = Shutdown::builder().step_timeout(step).build();
    let server = TaskGroup::new();
    shutdown.register("server", server.clone()).unwrap();
    shutdown.register("connections", limiter.clone()).unwrap();
    let (listener, address) = bind().await;
    let serve = axum::serve(Connections::new(listener, limiter.clone()), app())
        .with_graceful_shutdown(shutdown.token().cancelled_owned());
    server.spawn(serve.into_future()).detach();
    (address, shutdown)
}

/// What became of the connections. The server must have ended by itself after them.
fn drained(report: &Report) -> Drained {
    assert!(report.steps()[1].is_clean(), "{report}");
    report.steps()[0].drained.unwrap()
}

fn refusals(totals: Totals) -> u64 {
    totals.full + totals.closed + totals.cancelled + totals.timed_out + totals.withdrawn
}

/// One connection, kept alive until it is dropped.
enum Client {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

type Socket = WebSocketStream<TokioIo<Upgraded>>;

impl Client {
    async fn connect(protocol: Protocol, address: SocketAddr) -> Self {
        Self::over(protocol, TcpStream::connect(address).await.unwrap()).await
    }

    /// Connects, and has one request answered.
    async fn served(protocol: Protocol, address: SocketAddr) -> Self {
        let mut client = Self::connect(protocol, address).await;
        assert_eq!(client.get("/").await.unwrap(), "hello");
        client
    }

    async fn over(protocol: Protocol, socket: TcpStream) -> Self {
        let io = TokioIo::new(socket);
        if protocol == Protocol::Http1 {
            let (sender, driver) = http1::handshake(io).await.unwrap();
            tokio::spawn(driver.with_upgrades());
            Self::Http1(sender)
        } else {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
            tokio::spawn(driver);
            Self::Http2(sender)
        }
    }

    async fn send(
        &mut self,
        request: http::request::Builder,
        path: &str,
    ) -> hyper::Result<Response<Incoming>> {
        let request = request.uri(format!("http://localhost{path}"));
        let request = request.body(Body::empty()).unwrap();
        match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request).await
            }
            Self::Http2(sender) => sender.send_request(request).await,
        }
    }

    async fn get(&mut self, path: &str) -> hyper::Result<String> {
        let response = self.send(Request::builder(), path).await?;
        let body = response.collect().await?.to_bytes();
        Ok(String::from_utf8(body.into()).unwrap())
    }
}

async fn websocket(protocol: Protocol, address: SocketAddr, path: &str) -> Socket {
    let request = Request::builder().header("sec-websocket-version", "13");
    let request = match protocol {
        Protocol::Http1 => request
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
        Protocol::Http2 => request
            .method("CONNECT")
            .extension(hyper::ext::Protocol::from_static("websocket")),
    };
    let mut client = Client::served(protocol, address).await;
    let response = client.send(request, path).await.unwrap();
    let upgraded = hyper::upgrade::on(response).await.unwrap();
    WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, None).await
}

async fn assert_echoes(socket: &mut Socket) {
    socket.send(Message::text("ping")).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("ping"));
}

async fn a_client_past_the_limit_waits_and_is_not_counted_as_refused(protocol: Protocol) {
    let impatient = Limiter::builder(1, 8).max_wait(Duration::from_millis(1));
    for limiter in [Limiter::new(1, 0), impatient.build()] {
        let address = serve(&limiter).await;
        let first = Client::served(protocol, address).await;
        let mut second = tokio::spawn(Client::served(protocol, address));
        assert!(timeout(A_WHILE, &mut second).await.is_err());

        drop(first);
        drop(second.await.unwrap());
        assert_eq!(endings(&limiter).await, (2, 0, 0));
        assert_eq!(refusals(limiter.stats().totals), 0);
    }
}

async fn a_websocket_holds_its_permit_until_it_closes(protocol: Protocol) {
    let limiter = Limiter::new(2, 0);
    let mut socket = websocket(protocol, serve(&limiter).await, "/echo").await;
    assert_echoes(&mut socket).await;
    assert_eq!(limiter.stats().active, 1);
    drop(socket);
    assert_eq!(endings(&limiter).await, (1, 0, 0));
}

async fn websockets_are_waited_for_then_closed_and_reported(protocol: Protocol) {
    let limiter = Limiter::new(8, 0);
    let (address, shutdown) = serve_with_shutdown(&limiter, Duration::from_secs(2)).await;
    let mut sockets = Vec::new();
    for path in ["/echo", "/echo", "/echo", "/deaf", "/deaf"] {
        sockets.push(websocket(protocol, address, path).await);
    }

    let (report, ()) = tokio::join!(shutdown.run(), async {
        until(&limiter, |stats| stats.closed).await;
        assert_echoes(&mut sockets[0]).await;
    });
    assert_eq!(drained(&report).abandoned, 5, "{report}");
    assert!(drained(&report).drain_time > Duration::from_secs(1));
    for mut socket in sockets {
        assert!(!matches!(socket.next().await, Some(Ok(_))));
    }
    assert_eq!(endings(&limiter).await, (0, 0, 5));
}

async fn websockets_that_end_within_the_grace_leave_a_clean_report(protocol: Protocol) {
    let limiter = Limiter::new(8, 0);
    let (address, shutdown) = serve_with_shutdown(&limiter, PATIENCE).await;
    let socket = websocket(protocol, address, "/echo").await;
    let (report, ()) = tokio::join!(shutdown.run(), async {
        until(&limiter, |stats| stats.closed).await;
        drop(socket);
    });
    assert!(report.is_clean(), "{report}");
    assert_eq!(drained(&report).finished, 1);
}

async fn idle_connections_and_a_listener_at_its_limit_leave_a_clean_report(protocol: Protocol) {
    let limiter = Limiter::new(2, 8);
    let (address, shutdown) = serve_with_shutdown(&limiter, PATIENCE).await;
    let _kept_alive = Client::served(protocol, address).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    until(&limiter, |stats| stats.active == 2).await;

    let report = shutdown.run().await;
    assert!(report.is_clean(), "{report}");
    assert_eq!(refusals(limiter.stats().totals), 0);
}

async fn a_request_in_flight_is_cut_when_the_grace_ends(protocol: Protocol) {
    let limiter = Limiter::new(8, 0);
    let mut client = Client::served(protocol, serve(&limiter).await).await;
    let (answer, drained) = tokio::join!(client.get("/never"), limiter.shutdown(A_WHILE));
    assert!(answer.is_err());
    assert_eq!(drained.abandoned, 1);
}

async fn nobody_is_served_after_a_close(protocol: Protocol) {
    let limiter = Limiter::new(8, 0);
    let address = serve(&limiter).await;
    let mut early = Client::served(protocol, address).await;
    limiter.close();

    // A listener that was waiting for a client learns of the close from the next one.
    if let Ok(mut late) = TcpStream::connect(address).await {
        assert!(matches!(late.read(&mut [0]).await, Ok(0) | Err(_)));
    }
    assert!(TcpStream::connect(address).await.is_err());
    assert_eq!(early.get("/").await.unwrap(), "hello");
}

async fn an_idle_connection_makes_room_at_the_limit(protocol: Protocol) {
    let (limiter, (listener, address)) = (Limiter::new(1, 0), bind().await);
    let listener = Connections::with_idle_timeout(listener, limiter, 4 * A_WHILE);
    tokio::spawn(axum::serve(listener, app()).into_future());

    let mut idle = Client::served(protocol, address).await;
    let _next = Client::served(protocol, address).await;
    assert!(idle.get("/").await.is_err());
}

async fn connect_info_and_tap_io_reach_the_socket(protocol: Protocol) {
    let (listener, address) = bind().await;
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
    let peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string();
    let app = Router::new().route("/", get(peer));
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    let listener = Connections::new(listener, Limiter::new(1, 0));
    tokio::spawn(axum::serve(listener, app).into_future());

    let socket = TcpStream::connect(address).await.unwrap();
    let own = socket.local_addr().unwrap().to_string();
    let mut client = Client::over(protocol, socket).await;
    assert_eq!(client.get("/").await.unwrap(), own);
}

#[tokio::test]
async fn half_a_request_head_is_closed_and_reported_and_lets_the_server_end() {
    let limiter = Limiter::new(8, 0);
    let (address, shutdown) = serve_with_shutdown(&limiter, Duration::from_secs(1)).await;
    let mut client = TcpStream::connect(address).await.unwrap();
    client.write_all(b"GET / HTTP/1.1\r\nho").await.unwrap();
    // On one thread, the server has read those bytes by the time it has answered a later client.
    Client::served(Protocol::Http1, address).await;

    assert_eq!(drained(&shutdown.run().await).abandoned, 1);
    let read = timeout(PATIENCE, client.read(&mut [0])).await.unwrap();
    assert!(matches!(read, Ok(0) | Err(_)));
}

#[tokio::test]
async fn an_outer_tap_io_gets_the_socket_and_vectored_writes_pass_through() {
    let (listener, address) = bind().await;
    let mut listener = Connections::new(listener, Limiter::new(1, 0))
        .tap_io(|socket| socket.set_nodelay(true).unwrap());
    assert_eq!(listener.local_addr().unwrap(), address);
    let _client = TcpStream::connect(address).await.unwrap();
    let (mut connection, _) = listener.accept().await;

    assert!(connection.nodelay().unwrap() && connection.is_write_vectored());
    let parts = [IoSlice::new(b"ab"), IoSlice::new(b"cd")];
    assert_eq!(connection.write_vectored(&parts).await.unwrap(), 4);
}

/// A listener in memory, for the paused clock. It always has another client, and sends out their ends.
struct Pipes(mpsc::UnboundedSender<DuplexStream>);

fn pipes() -> (Pipes, mpsc::UnboundedReceiver<DuplexStream>) {
    let (sender, clients) = mpsc::unbounded_channel();
    (Pipes(sender), clients)
}

impl Listener for Pipes {
    type Io = DuplexStream;
    type Addr = ();

    async fn accept(&mut self) -> (DuplexStream, ()) {
        tokio::task::yield_now().await;
        let (server, client) = duplex(1);
        self.0.send(client).unwrap();
        (server, ())
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_waits_for_a_client_is_not_work() {
    let limiter = Limiter::new(1, 0);
    let mut listener = Connections::new(bind().await.0, limiter.clone());
    let mut accept = Box::pin(listener.accept());
    assert!((&mut accept).now_or_never().is_none());

    assert_eq!(limiter.stats().active, 0);
    let drained = limiter.shutdown(PATIENCE).await;
    assert!(drained.is_clean() && drained.drain_time.is_zero());
}

#[tokio::test(start_paused = true)]
async fn nothing_is_accepted_at_the_limit_until_it_is_raised() {
    let (limiter, (pipes, clients)) = (Limiter::new(1, 0), pipes());
    let mut listener = Connections::with_idle_timeout(pipes, limiter.clone(), Duration::MAX);
    let _first = listener.accept().await;
    let second = tokio::spawn(async move { listener.accept().await });
    sleep(10 * PATIENCE).await;
    assert_eq!(clients.len(), 1);

    limiter.set_limit(2);
    timeout(A_WHILE, second).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn listeners_that_share_a_limiter_hand_a_slot_over_at_once_and_lose_no_client() {
    let (limiter, (pipes, clients)) = (Limiter::new(1, 0), pipes());
    let mut other = Connections::new(Pipes(pipes.0.clone()), limiter.clone());
    let mut listener = Connections::new(pipes, limiter.clone());
    // This one sees the free slot, and the other takes it before the client is there.
    let mut accept = Box::pin(listener.accept());
    assert!((&mut accept).now_or_never().is_none());
    let first = other.accept().await;
    assert!(timeout(A_WHILE, accept).await.is_err());

    let start = Instant::now();
    tokio::join!(listener.accept(), async { drop(first) });
    assert_eq!((start.elapsed(), clients.len()), (Duration::ZERO, 2));
    assert_eq!(refusals(limiter.stats().totals), 0);
}

#[tokio::test(start_paused = true)]
async fn only_the_longest_idle_connection_is_closed_and_only_at_the_limit() {
    let (limiter, (pipes, mut clients)) = (Limiter::new(3, 0), pipes());
    let mut listener = Connections::new(pipes, limiter.clone());
    let mut open = Vec::new();
    for _ in 0..3 {
        let (mut connection, ()) = listener.accept().await;
        connection.flush().await.unwrap();
        open.push((connection, clients.recv().await.unwrap()));
        sleep(Duration::from_secs(1)).await;
    }
    let too_early = timeout(Duration::from_secs(56), listener.accept()).await;
    assert!(too_early.is_err());
    limiter.set_limit(4);
    sleep(Duration::from_secs(600)).await;
    assert_eq!(limiter.stats().active, 3);

    limiter.set_limit(3);
    open[0].0.write_all(b"x").await.unwrap();
    let fourth = timeout(Duration::from_millis(1), listener.accept()).await;
    assert!(fourth.is_ok());
    let is_open = open.iter_mut().map(|(it, _)| it.flush().now_or_never());
    let is_open: Vec<_> = is_open.map(|it| it.unwrap().is_ok()).collect();
    assert_eq!(is_open, [true, false, true]);
    assert_eq!(limiter.stats().totals.aborted, 1);
}

#[tokio::test(start_paused = true)]
async fn a_cut_wakes_a_reader_and_a_writer_in_different_tasks() {
    let (limiter, (pipes, _clients)) = (Limiter::new(1, 0), pipes());
    let (connection, ()) = Connections::new(pipes, limiter.clone()).accept().await;
    let (mut reader, mut writer) = tokio::io::split(connection);
    let read = tokio::spawn(async move { reader.read(&mut [0]).await.map(drop) });
    let write = tokio::spawn(async move { writer.write_all(b"too much").await });

    limiter.shutdown(A_WHILE).await;
    assert_eq!(limiter.stats().active, 0);
    for task in [read, write] {
        let error = timeout(A_WHILE, task).await.unwrap().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionAborted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cut_that_finds_the_socket_out_of_reach_is_done_by_the_poll() {
    let (limiter, (pipes, _clients)) = (Limiter::new(1, 0), pipes());
    let (mut connection, ()) = Connections::new(pipes, limiter.clone()).accept().await;
    limiter.shutdown(A_WHILE).await;

    assert!(matches!(
        connection.read(&mut [0]).now_or_never(),
        Some(Err(_))
    ));
    assert_eq!(limiter.stats().totals.aborted, 1);
}
