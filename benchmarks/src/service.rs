//! Work as a service runs it: with metrics, and for each request a span, a value and a deadline.
//!
//! The subscriber is global and would slow other rows, so these come last.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use hyper::Request;
use hyper::body::Incoming;
use metrics::{counter, gauge, histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tower::{Layer, ServiceBuilder, service_fn};
use tracing::{Instrument, info_span};
use weirgate::{Limiter, context};
use weirgate_tower::OverloadLayer;

use crate::harness::{BATCH, Row};
use crate::overload::{echo, over_http, tower_stack};
use crate::pair::QUEUE;

const CALLERS: u64 = 48;
const LIMIT: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(30);

static PROMETHEUS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    PrometheusBuilder::new().install_recorder().unwrap()
});

tokio::task_local! {
    static REQUEST_ID: u64;
}

pub fn rows() -> Vec<Row> {
    let name =
        format!("as a service: `OverloadLayer`, loopback HTTP, {CALLERS} at a time, limit {LIMIT}");
    let row = Row::new(name, |n| {
        over_http(n, CALLERS, || {
            PROMETHEUS.run_upkeep();
            let limiter = Limiter::builder(LIMIT, QUEUE).name("requests").build();
            let overload = OverloadLayer::new(limiter).timeout(TIMEOUT);
            ServiceBuilder::new()
                .map_future(|call| {
                    context::with_value(7_u64, call).instrument(info_span!("request"))
                })
                .service(overload.layer(service_fn(echo)))
        })
    });
    let row = row.peer("tower shed + buffer + limit + timeout", |n| {
        over_http(n, CALLERS, || {
            PROMETHEUS.run_upkeep();
            let series = Arc::new((
                gauge!("active"),
                gauge!("queued"),
                histogram!("wait_seconds"),
                counter!("ended_total"),
            ));
            let arrivals = series.clone();
            let handler = service_fn(move |(request, since): (Request<Incoming>, Instant)| {
                let series = series.clone();
                async move {
                    let (active, queued, wait, ended) = &*series;
                    queued.decrement(1);
                    active.increment(1);
                    wait.record(since.elapsed());
                    let response = echo(request).await;
                    active.decrement(1);
                    ended.increment(1);
                    response
                }
            });
            ServiceBuilder::new()
                .map_future(|call| REQUEST_ID.scope(7, call).instrument(info_span!("request")))
                .map_request(move |request| {
                    arrivals.1.increment(1);
                    (request, Instant::now())
                })
                .timeout(TIMEOUT)
                .service(tower_stack(LIMIT).service(handler))
        })
    });
    vec![row.with_count(6 * BATCH)]
}
