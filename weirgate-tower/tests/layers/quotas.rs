//! What a server answers for a rate, a pause and a breaker.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::channel::mpsc;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::BodyExt;
use tokio::time::advance;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::{Breaker, Limiter, Rate};
use weirgate_tower::{OverloadLayer, RequestBody};

use crate::support::{ms, until};

const GRPC: (&str, &str) = ("content-type", "application/grpc");

/// Reads the body, and answers with the status in the header `status`.
async fn handler(request: Request<RequestBody<Body>>) -> Result<Response<String>, Infallible> {
    let status = request.headers().get("status");
    let head = Response::builder().status(status.map_or(&b"200"[..], |it| it.as_bytes()));
    request.into_body().collect().await.unwrap();
    Ok(head.body(String::new()).unwrap())
}

async fn send(layer: OverloadLayer, request: Request<Body>) -> (u16, HeaderMap) {
    let service = layer.layer(service_fn(handler));
    let response = service.oneshot(request).await.unwrap();
    (response.status().as_u16(), response.headers().clone())
}

async fn ask(layer: &OverloadLayer, headers: &[(&str, &str)]) -> (u16, HeaderMap) {
    let head = (headers.iter()).fold(Request::builder(), |head, it| head.header(it.0, it.1));
    send(layer.clone(), head.body(Body::empty()).unwrap()).await
}

/// The status and the `Retry-After`.
async fn answer(layer: &OverloadLayer, headers: &[(&str, &str)]) -> (u16, Option<u64>) {
    let (status, headers) = ask(layer, headers).await;
    let wait = headers.get("retry-after");
    (status, wait.map(|it| it.to_str().unwrap().parse().unwrap()))
}

fn one_in(millis: u64) -> Rate {
    Rate::new(1, ms(millis))
}

#[tokio::test(start_paused = true)]
async fn a_throttled_request_gets_429_and_the_time_to_the_next_start_rounded_up() {
    let layer = OverloadLayer::new(Limiter::builder(8, 0).rate(one_in(1_200)).build());
    assert_eq!(answer(&layer, &[]).await, (200, None));
    assert_eq!(answer(&layer, &[]).await, (429, Some(2)));
    advance(ms(1_100)).await;
    assert_eq!(answer(&layer, &[]).await, (429, Some(1)));
    advance(ms(1_000)).await;
    assert_eq!(answer(&layer, &[]).await, (200, None));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_grpc_call_is_resource_exhausted_with_a_pushback_that_is_enough() {
    let layer = OverloadLayer::new(Limiter::builder(8, 0).rate(one_in(1_200)).build());
    ask(&layer, &[GRPC]).await;
    let (status, fields) = ask(&layer, &[GRPC]).await;
    assert_eq!((status, fields["grpc-status"].as_ref()), (200, &b"8"[..]));
    let pushback = fields["grpc-retry-pushback-ms"].to_str().unwrap();
    let pushback: u64 = pushback.parse().unwrap();
    assert!((1_200..1_250).contains(&pushback), "{pushback}");
    advance(ms(pushback)).await;
    assert!(!ask(&layer, &[GRPC]).await.1.contains_key("grpc-status"));
}

#[tokio::test(start_paused = true)]
async fn each_key_is_told_its_own_wait() {
    let limiter = Limiter::builder(8, 0).key_rate(one_in(59_500)).build();
    let layer = OverloadLayer::new(limiter).key(|request| request.headers["tenant"].clone());
    assert_eq!(answer(&layer, &[("tenant", "a")]).await, (200, None));
    advance(ms(20_000)).await;
    assert_eq!(answer(&layer, &[("tenant", "b")]).await, (200, None));
    assert_eq!(answer(&layer, &[("tenant", "a")]).await, (429, Some(40)));
    assert_eq!(answer(&layer, &[("tenant", "b")]).await, (429, Some(60)));
}

#[tokio::test(start_paused = true)]
async fn a_pause_beyond_the_longest_wait_is_answered_at_once() {
    let limiter = Limiter::new(8, 64);
    limiter.pause(ms(89_500));
    let layer = OverloadLayer::new(limiter);
    assert_eq!(answer(&layer, &[]).await, (429, Some(90)));
}

#[tokio::test(start_paused = true)]
async fn a_request_is_charged_its_cost() {
    let limiter = Limiter::builder(8, 0).cost_rate(Rate::new(10, ms(2_500)));
    let layer = OverloadLayer::new(limiter.build())
        .cost(|request| request.headers["cost"].to_str().unwrap().parse().unwrap());
    assert_eq!(answer(&layer, &[("cost", "7")]).await, (200, None));
    assert_eq!(answer(&layer, &[("cost", "4")]).await, (429, Some(3)));
    assert_eq!(answer(&layer, &[("cost", "3")]).await, (200, None));
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_is_503_with_the_time_to_its_trial() {
    let breaker = Breaker::new().open_for(ms(44_500));
    let limiter = Limiter::builder(8, 0).breaker(breaker).build();
    let layer = OverloadLayer::new(limiter).too_many_requests();
    for _ in 0..10 {
        assert_eq!(answer(&layer, &[("status", "500")]).await, (500, None));
    }
    assert_eq!(answer(&layer, &[]).await, (503, Some(45)));
    assert_eq!(ask(&layer, &[GRPC]).await.1["grpc-status"], "14");
    advance(ms(45_000)).await;
    assert_eq!(answer(&layer, &[]).await, (200, None));
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_gave_its_slot_away_is_charged_once() {
    let hourly = Rate::new(4, Duration::from_secs(3_600));
    let limiter = Limiter::builder(1, 8).rate(hourly).build();
    let layer = OverloadLayer::new(limiter.clone());
    let busy = limiter.acquire().await.unwrap();
    let (client, body) = mpsc::unbounded::<Result<Bytes, Infallible>>();
    let request = Request::post("/")
        .header(GRPC.0, GRPC.1)
        .version(Version::HTTP_2);
    let request = request.body(Body::from_stream(body)).unwrap();
    // The prefix of a message of two bytes.
    client
        .unbounded_send(Ok(vec![0, 0, 0, 0, 2].into()))
        .unwrap();
    let upload = tokio::spawn(send(layer.clone(), request));
    until(&limiter, |stats| stats.queued == 1).await;
    let behind = tokio::spawn(send(layer.clone(), Request::default()));
    until(&limiter, |stats| stats.queued == 2).await;
    drop(busy);
    assert_eq!(behind.await.unwrap().0, 200);
    assert_eq!(limiter.stats().totals.withdrawn, 1);

    client.unbounded_send(Ok("ok".into())).unwrap();
    drop(client);
    assert!(!upload.await.unwrap().1.contains_key("grpc-status"));
    assert_eq!(answer(&layer, &[]).await.0, 200);
    assert_eq!(answer(&layer, &[]).await.0, 429);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_known_to_pass_the_deadline_is_refused_at_once() {
    let limiter = Limiter::builder(8, 8).rate(one_in(3_000)).build();
    let layer = OverloadLayer::new(limiter).timeout(ms(2_000));
    assert_eq!(answer(&layer, &[]).await, (200, None));
    assert_eq!(answer(&layer, &[]).await, (429, Some(3)));
}
