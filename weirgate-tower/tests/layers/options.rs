//! Exemptions, the shape of a refusal, deadlines, and the context of a body.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use futures::stream;
use http::{Request, Response, StatusCode};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tracing::{Instrument, Span, info_span};
use weirgate::{Limiter, Rejected, context};
use weirgate_tower::OverloadLayer;

use crate::support::{Door, Protocol, endings, ms, serve};

over_both_protocols!(
    a_skipped_request_is_served_while_others_are_refused,
    a_refusal_can_be_shaped,
    a_request_past_its_timeout_gets_504,
    a_streamed_body_has_the_span_and_values_of_its_request,
);

async fn a_skipped_request_is_served_while_others_are_refused(protocol: Protocol) {
    let limiter = Limiter::new(1, 0);
    let layer = OverloadLayer::new(limiter.clone())
        .skip(|request| request.uri.path() == "/ready")
        .skip(|request| request.uri.path() == "/live");
    let app = Router::new()
        .fallback(async |body: String| body)
        .layer(layer);
    let server = serve(protocol, app).await;
    let _busy = limiter.acquire().await.unwrap();
    for path in ["/ready", "/live"] {
        let reply = server.send("POST", path, "echo".into()).await;
        assert_eq!(reply.bytes().await.unwrap(), "echo");
    }
    for path in ["/", "/grpc.health.v1.Health/Check"] {
        assert_eq!(server.get(path).await.status(), 503);
    }
}

async fn a_refusal_can_be_shaped(protocol: Protocol) {
    let limiter = Limiter::new(1, 0);
    let layer = OverloadLayer::new(limiter.clone()).on_refusal(|reason, response| {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        *response.body_mut() = format!("{reason:?}").into();
        response.headers_mut().insert("retry-after", 7.into());
    });
    let reads_reason = from_fn(async |request, next: Next| {
        let response = next.run(request).await;
        assert_eq!(response.extensions().get(), Some(&Rejected::Full));
        response
    });
    let app = Router::new().fallback(()).layer(layer).layer(reads_reason);
    let server = serve(protocol, app).await;
    let _busy = limiter.acquire().await.unwrap();
    let reply = server.get("/").await;
    assert_eq!(reply.status(), 429);
    assert_eq!(reply.bytes().await.unwrap(), "Full");

    let request = server
        .request("POST", "/")
        .header("content-type", "application/grpc");
    let reply = server.ask(request.body(Body::empty()).unwrap()).await;
    let headers = reply.response.headers();
    assert_eq!(reply.status(), 200);
    assert_eq!(headers["grpc-status"], "8");
    assert_eq!(headers["grpc-retry-pushback-ms"], "7000");
    assert_eq!(reply.bytes().await.unwrap(), "");
}

async fn a_request_past_its_timeout_gets_504(protocol: Protocol) {
    let limiter = Limiter::new(1, 1);
    let layer = OverloadLayer::new(limiter.clone()).timeout(ms(200));
    let app = Router::new().route("/", Door::default().handler());
    let server = serve(protocol, app.layer(layer)).await;
    assert_eq!(server.get("/").await.status(), 504);
    let busy = limiter.acquire().await.unwrap();
    assert_eq!(server.get("/").await.status(), 504);
    drop(busy);
    assert_eq!(endings(&limiter).await, (1, 0, 1));
}

async fn a_streamed_body_has_the_span_and_values_of_its_request(protocol: Protocol) {
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
    let handler = get(async || {
        Body::from_stream(stream::once(async {
            sleep(ms(1)).await;
            let span = Span::current().metadata().map(|it| it.name());
            Ok::<_, Infallible>(format!("{span:?} {:?}", context::get::<u8>()))
        }))
    });
    let in_context = from_fn(|request, next: Next| {
        context::with_value(7_u8, next.run(request)).instrument(info_span!("request"))
    });
    let layer = OverloadLayer::new(Limiter::new(1, 1)).skip(|it| it.uri.path() == "/skipped");
    let app = Router::new()
        .fallback(handler)
        .layer(layer)
        .layer(in_context);
    let server = serve(protocol, app).await;
    for path in ["/", "/skipped"] {
        let seen = server.get(path).await.bytes().await.unwrap();
        assert_eq!(seen, r#"Some("request") Some(7)"#);
    }
}

/// The time that the handler has, or the status if it did not run.
async fn time_allowed(layer: &OverloadLayer, header: &[u8]) -> Result<Option<Duration>, u16> {
    let handler = service_fn(async |_| {
        let left = context::deadline().map(|deadline| deadline - Instant::now());
        Response::builder().extension(left).body(String::new())
    });
    let request = Request::get("/").header("grpc-timeout", header);
    let call = layer
        .layer(handler)
        .oneshot(request.body(String::new()).unwrap());
    let response = call.await.unwrap();
    let left = response.extensions().get().copied();
    left.ok_or(response.status().as_u16())
}

#[tokio::test(start_paused = true)]
async fn grpc_timeout_is_the_deadline_unless_it_is_malformed() {
    let layer = OverloadLayer::new(Limiter::new(1, 0));
    let hour = 3_600_000;
    let valid = [
        ("2H", 2 * hour),
        ("3M", 180_000),
        ("04S", 4_000),
        ("5m", 5),
        ("6000u", 6),
        ("7000000n", 7),
        ("99999999H", 100 * 365 * 24 * hour),
    ];
    for (header, millis) in valid {
        assert_eq!(
            time_allowed(&layer, header.as_bytes()).await,
            Ok(Some(ms(millis)))
        );
    }
    for header in [
        "",
        "S",
        "5",
        "5s",
        "-5S",
        "+5S",
        "1.5S",
        "5 S",
        "é5S",
        "5é",
        "99999999999999999999999H",
    ] {
        assert_eq!(time_allowed(&layer, header.as_bytes()).await, Ok(None));
    }
    assert_eq!(time_allowed(&layer, b"0n").await, Err(504));
}

#[tokio::test(start_paused = true)]
async fn the_earlier_of_the_two_deadlines_counts() {
    let layer = |timeout| OverloadLayer::new(Limiter::new(1, 0)).timeout(timeout);
    assert_eq!(time_allowed(&layer(ms(50)), b"9m").await, Ok(Some(ms(9))));
    assert_eq!(time_allowed(&layer(ms(50)), b"9S").await, Ok(Some(ms(50))));
    assert_eq!(time_allowed(&layer(Duration::MAX), b"").await, Ok(None));
}
