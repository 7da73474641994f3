//! Real requests over kept-alive loopback connections, to a server with a thread of its own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Path;
use axum::routing::get;
use futures::{StreamExt, stream};
use futures_buffered::BufferedStreamExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use weirgate::{FlowExt, fan_out};

use crate::harness::{Row, Work};
use crate::streams::{add, sum, sum_by};

const LIMIT: usize = 16;

/// Answers `/N` with `N`. It starts at the first request, so other rows run without it.
static SERVER: LazyLock<SocketAddr> = LazyLock::new(|| {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port is free");
    let address = listener.local_addr().unwrap();
    std::thread::spawn(|| serve(listener).expect("the server runs"));
    address
});

#[tokio::main(flavor = "current_thread")]
async fn serve(listener: TcpListener) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let echo = get(async |Path(number): Path<String>| number);
    let app = Router::new().route("/{number}", echo);
    axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await
}

#[derive(Clone)]
struct Echo(Arc<Client<HttpConnector, Body>>);

impl Echo {
    async fn get(self, number: u64) -> u64 {
        let uri = format!("http://{}/{number}", *SERVER).parse().unwrap();
        let response = self.0.get(uri).await.expect("the server answers");
        let body = to_bytes(Body::new(response.into_body()), 64).await.unwrap();
        str::from_utf8(&body).unwrap().parse().unwrap()
    }
}

/// Gives a contender its own client, whose connections last from round to round.
fn with_client<F>(work: impl Fn(Echo, u64) -> F + 'static) -> impl Work
where
    F: Future<Output = u64> + Send + 'static,
{
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let echo = Echo(Arc::new(client));
    move |count| work(echo.clone(), count)
}

pub fn rows() -> Vec<Row> {
    vec![ordered(), unordered(), concurrent()]
}

fn requests(echo: Echo, count: u64) -> impl stream::Stream<Item = impl Future<Output = u64>> {
    stream::iter(0..count).map(move |number| echo.clone().get(number))
}

fn ordered() -> Row {
    let ours = with_client(|echo, n| {
        fan_out(0..n, LIMIT, move |number| echo.clone().get(number)).fold(0, add)
    });
    let buffered = with_client(|echo, n| sum(requests(echo, n).buffered_ordered(LIMIT)));
    let futures = with_client(|echo, n| sum(requests(echo, n).buffered(LIMIT)));
    Row::new(
        format!("`fan_out`, ordered, limit {LIMIT}, loopback HTTP"),
        ours,
    )
    .peer("futures-buffered", buffered)
    .peer("futures", futures)
}

fn unordered() -> Row {
    let ours = with_client(|echo, n| {
        let answers = fan_out(0..n, LIMIT, move |number| echo.clone().get(number));
        answers.unordered().fold(0, add)
    });
    let buffered = with_client(|echo, n| sum(requests(echo, n).buffered_unordered(LIMIT)));
    let futures = with_client(|echo, n| sum(requests(echo, n).buffer_unordered(LIMIT)));
    Row::new(
        format!("`fan_out`, unordered, limit {LIMIT}, loopback HTTP"),
        ours,
    )
    .peer("futures-buffered", buffered)
    .peer("futures", futures)
}

fn concurrent() -> Row {
    let ours = with_client(|echo, n| {
        let answers = stream::iter(0..n).map_concurrent(LIMIT, |number| echo.get(number));
        sum(answers)
    });
    let tasks = |echo, n| requests(echo, n).map(tokio::spawn);
    let buffered =
        with_client(move |echo, n| sum_by(tasks(echo, n).buffered_ordered(LIMIT), Result::unwrap));
    let futures =
        with_client(move |echo, n| sum_by(tasks(echo, n).buffered(LIMIT), Result::unwrap));
    Row::new(
        format!("`map_concurrent`, limit {LIMIT}, loopback HTTP"),
        ours,
    )
    .peer("`spawn` + `buffered`", futures)
    .peer("`spawn` + futures-buffered", buffered)
}
