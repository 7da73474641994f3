//! The layers of `weirgate-tower`, over loopback HTTP and in process.

use std::convert::Infallible;
use std::fmt::Debug;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::{Request, Response, client, server};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tower::buffer::BufferLayer;
use tower::layer::util::{Identity, Stack};
use tower::limit::ConcurrencyLimitLayer;
use tower::load_shed::LoadShedLayer;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use weirgate::Limiter;
use weirgate_tower::{LimitLayer, OutboundLayer, OverloadLayer};

use crate::drive::{chunks, in_tasks};
use crate::harness::{BATCH, Row};
use crate::jobs::{YieldsOnce, ok};
use crate::pair::{LIMIT, QUEUE};

const TOWER: &str = "tower shed + buffer + limit";

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for callers in [1, 64] {
        let name = |what| format!("{what}, {callers} at a time, limit {LIMIT}");
        rows.extend([
            Row::new(name("`OverloadLayer`, loopback HTTP"), move |n| {
                over_http(n, callers, || overload().layer(service_fn(echo)))
            })
            .peer(TOWER, move |n| {
                over_http(n, callers, || tower_stack(LIMIT).service_fn(echo))
            })
            .reference("no layer", move |n| {
                over_http(n, callers, || service_fn(echo))
            })
            // Enough that connecting is a small part of a round.
            .with_count(8 * BATCH),
            Row::new(name("`OverloadLayer`, in process"), move |n| {
                http_in_process(n, callers, || overload().layer(service_fn(echo)))
            })
            .peer(TOWER, move |n| {
                http_in_process(n, callers, || tower_stack(LIMIT).service_fn(echo))
            })
            .reference("no layer", move |n| {
                http_in_process(n, callers, || service_fn(echo))
            }),
            Row::new(name("`OutboundLayer`, in process"), move |n| {
                let layer = OutboundLayer::new(Limiter::new(LIMIT, QUEUE));
                http_in_process(n, callers, move || layer.layer(service_fn(echo)))
            })
            .peer(TOWER, move |n| {
                http_in_process(n, callers, || tower_stack(LIMIT).service_fn(echo))
            }),
            Row::new(name("`LimitLayer`, in process"), move |n| {
                let layer = LimitLayer::new(Limiter::new(LIMIT, QUEUE));
                in_process(n, callers, move || {
                    layer.layer(service_fn(ok::<YieldsOnce>))
                })
            })
            .peer(TOWER, move |n| {
                in_process(n, callers, || {
                    tower_stack(LIMIT).service_fn(ok::<YieldsOnce>)
                })
            })
            .reference("no layer", move |n| {
                in_process(n, callers, || service_fn(ok::<YieldsOnce>))
            }),
        ]);
    }
    rows
}

pub type TowerStack<R> =
    Stack<ConcurrencyLimitLayer, Stack<BufferLayer<R>, Stack<LoadShedLayer, Identity>>>;

/// Built once around the whole service, which is the way that keeps it to one limit.
pub fn tower_stack<R>(limit: usize) -> ServiceBuilder<TowerStack<R>> {
    let shed = ServiceBuilder::new().load_shed();
    shed.buffer(QUEUE).concurrency_limit(limit)
}

fn overload() -> OverloadLayer {
    OverloadLayer::new(Limiter::new(LIMIT, QUEUE))
}

/// Answers `/n` with `n`.
pub async fn echo<B>(request: Request<B>) -> Result<Response<String>, Infallible> {
    let n = ok::<YieldsOnce>(request.uri().path()[1..].parse().unwrap()).await?;
    Ok(Response::new(n.to_string()))
}

fn request(n: u64) -> Request<String> {
    Request::get(format!("/{n}")).body(String::new()).unwrap()
}

async fn number(response: Response<impl Body<Error: Debug>>) -> u64 {
    let bytes = response.into_body().collect().await.unwrap().to_bytes();
    str::from_utf8(&bytes).unwrap().parse().unwrap()
}

/// Each caller has one HTTP/1.1 connection, which it keeps.
pub async fn over_http<S, B>(count: u64, callers: u64, service: impl FnOnce() -> S) -> u64
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let service = TowerToHyperService::new(service());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (mut connections, mut sums) = (JoinSet::new(), JoinSet::new());
    for share in chunks(count, count / callers) {
        let near = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let far = TokioIo::new(listener.accept().await.unwrap().0);
        let (mut sender, driver) = client::conn::http1::handshake(near).await.unwrap();
        connections.spawn(driver);
        connections
            .spawn(server::conn::http1::Builder::new().serve_connection(far, service.clone()));
        sums.spawn(async move {
            let mut sum = 0;
            for n in share {
                sender.ready().await.unwrap();
                sum += number(sender.send_request(request(n)).await.unwrap()).await;
            }
            sum
        });
    }
    sums.join_all().await.into_iter().sum()
}

async fn http_in_process<S, B>(count: u64, callers: u64, service: impl FnOnce() -> S) -> u64
where
    S: Service<Request<String>, Response = Response<B>, Error: Debug + Send, Future: Send>,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Debug + Send> + Send + 'static,
{
    let read = async |response| Ok::<_, S::Error>(number(response).await);
    in_process(count, callers, || {
        service().map_request(request).and_then(read)
    })
    .await
}

async fn in_process<S>(count: u64, callers: u64, service: impl FnOnce() -> S) -> u64
where
    S: Service<u64, Response = u64, Error: Debug, Future: Send> + Clone + Send + 'static,
{
    let service = service();
    in_tasks!(count, callers, |service, n| {
        service.ready().await.unwrap();
        service.call(n).await.unwrap()
    })
}
