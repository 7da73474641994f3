//! Requests through `OverloadLayer`, over loopback HTTP.

use std::sync::Arc;
use std::time::Instant;

use hyper::Request;
use hyper::body::Incoming;
use metrics::{counter, gauge, histogram};
use tower::{Layer, ServiceBuilder, service_fn};
use tracing::{Instrument, info_span};
use weirgate::context;
use weirgate_tower::OverloadLayer;

use super::{CALLERS, LIMIT, PROMETHEUS, REQUEST_ID, TIMEOUT, named_limiter};
use crate::harness::{BATCH, Row};
use crate::overload::{echo, over_http, tower_stack};

pub fn row() -> Row {
    let name =
        format!("as a service: `OverloadLayer`, loopback HTTP, {CALLERS} at a time, limit {LIMIT}");
    let row = Row::new(name, |n| {
        over_http(n, CALLERS, || {
            let overload = OverloadLayer::new(named_limiter()).timeout(TIMEOUT);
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
                histogram!("hold_seconds"),
                counter!("ended_total"),
            ));
            let arrivals = series.clone();
            let handler = service_fn(move |(request, since): (Request<Incoming>, Instant)| {
                let series = series.clone();
                async move {
                    let (active, queued, wait, hold, ended) = &*series;
                    queued.decrement(1);
                    active.increment(1);
                    let started = Instant::now();
                    wait.record(started - since);
                    let response = echo(request).await;
                    hold.record(started.elapsed());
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
    row.with_count(6 * BATCH)
}
