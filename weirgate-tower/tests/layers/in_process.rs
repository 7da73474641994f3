//! What needs no socket: `LimitLayer`, the terms of a request, and times on the paused clock.

use std::convert::Infallible;
use std::error::Error;
use std::future::pending;
use std::time::Duration;

use futures::poll;
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tokio::time::{Instant, advance};
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};
use weirgate::{Limiter, Priority, Rejected};
use weirgate_tower::{LimitError, LimitLayer, OverloadBody, OverloadLayer};

use crate::support::endings;

#[tokio::test]
async fn limit_tells_refusals_from_inner_errors_and_counts_each() {
    let limiter = Limiter::new(1, 0);
    let echo = service_fn(async |result: Result<u8, &'static str>| result);
    let service = LimitLayer::new(limiter.clone()).layer(echo);
    assert_eq!(service.clone().oneshot(Ok(1)).await.unwrap(), 1);
    let failed = service.clone().oneshot(Err("no")).await;
    assert!(matches!(failed, Err(LimitError::Inner(error)) if error.to_string() == "no"));
    assert_eq!(endings(&limiter).await, (1, 1, 0));
    let _busy = limiter.acquire().await.unwrap();
    let refused = service.oneshot(Ok(1)).await.unwrap_err();
    assert!(matches!(refused, LimitError::Rejected(Rejected::Full)));
    assert_eq!(
        refused.source().unwrap().downcast_ref(),
        Some(&Rejected::Full)
    );
}

#[tokio::test]
async fn a_boxed_inner_error_is_the_source_in_a_spawned_task() {
    let failing = service_fn(async |()| Err::<(), BoxError>(std::fmt::Error.into()));
    let mut service = LimitLayer::new(Limiter::new(1, 0)).layer(failing.boxed_clone());
    let call = tokio::spawn(async move { service.ready().await?.call(()).await });
    let error: BoxError = call.await.unwrap().unwrap_err().into();
    assert!(error.source().unwrap().is::<std::fmt::Error>());
}

#[tokio::test]
async fn limit_reserves_nothing_while_it_is_ready_or_waiting() {
    let limiter = Limiter::new(1, 1);
    let mut inner = ConcurrencyLimit::new(service_fn(async |()| Ok::<_, Infallible>(())), 1);
    let mut service = LimitLayer::new(limiter.clone()).layer(inner.clone());
    service.ready().await.unwrap();
    let busy = limiter.try_acquire().unwrap();
    let mut call = Box::pin(service.call(()));
    assert!(poll!(&mut call).is_pending());
    assert!(poll!(inner.ready()).is_ready());

    drop(busy);
    assert!(
        poll!(&mut call).is_pending(),
        "the inner service is not ready"
    );
    drop(inner);
    assert!(call.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn limit_stops_a_call_whose_permit_is_revoked() {
    let limiter = Limiter::new(1, 0);
    let stuck = service_fn(|()| pending::<Result<(), Infallible>>());
    let call = LimitLayer::new(limiter.clone()).layer(stuck).oneshot(());
    let (result, _) = tokio::join!(biased; call, async { limiter.shutdown(Duration::ZERO).await });
    assert!(matches!(result, Err(LimitError::Revoked)));
    assert_eq!(endings(&limiter).await, (0, 0, 1));
}

async fn get(layer: &OverloadLayer, path: &str) -> Response<OverloadBody<String>> {
    let hello = service_fn(|_| async { Response::builder().body(String::from("hello")) });
    let request = Request::get(path).body(String::new()).unwrap();
    layer.layer(hello).oneshot(request).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_five_seconds_unless_the_limiter_says_otherwise() {
    let longer = Limiter::builder(1, 1).max_wait(Duration::from_secs(60));
    for (limiter, seconds) in [(Limiter::new(1, 1), 5), (longer.build(), 60)] {
        let _busy = limiter.acquire().await.unwrap();
        let start = Instant::now();
        assert_eq!(get(&OverloadLayer::new(limiter), "/").await.status(), 503);
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_follows_the_queue_and_the_recent_throughput() {
    let limiter = Limiter::new(1, 11);
    let layer = OverloadLayer::new(limiter.clone());
    let retry_after = async |ended: usize, seconds: u64| {
        for _ in 0..ended {
            drop(limiter.try_acquire().unwrap());
        }
        advance(Duration::from_secs(seconds)).await;
        let mut full: Vec<_> = (0..12).map(|_| Box::pin(limiter.acquire())).collect();
        let _busy = full.remove(0).await;
        for waiter in &mut full {
            assert!(poll!(waiter).is_pending());
        }
        let seconds = get(&layer, "/").await.headers()["retry-after"].clone();
        drop(full);
        seconds
    };
    assert_eq!(retry_after(0, 0).await, "1", "nothing is known yet");
    assert_eq!(retry_after(7, 4).await, "6", "12 requests at 2 a second");
    assert_eq!(
        retry_after(0, 3_600).await,
        "1",
        "a quiet hour is forgotten"
    );
    assert_eq!(retry_after(0, 9).await, "30", "the estimate has a ceiling");
}

#[tokio::test]
async fn the_body_keeps_its_size_and_its_end() {
    let limiter = Limiter::new(1, 0);
    let layer = OverloadLayer::new(limiter.clone());
    let mut body = get(&layer, "/").await.into_body();
    assert_eq!(
        (body.size_hint().exact(), body.is_end_stream()),
        (Some(5), false)
    );
    assert!(get(&layer, "/").await.body().is_end_stream());
    body.frame().await.unwrap().unwrap();
    assert_eq!(
        (body.size_hint().exact(), body.is_end_stream()),
        (Some(0), true)
    );
    assert_eq!(limiter.stats().active, 0);
}

#[tokio::test]
async fn a_weight_comes_from_the_request_and_zero_counts_as_one() {
    let limiter = Limiter::new(8, 0);
    let layer = OverloadLayer::new(limiter.clone())
        .weight(|request| request.uri.path()[1..].parse().unwrap());
    for (path, slots) in [("/0", 1), ("/4", 4)] {
        let _response = get(&layer, path).await;
        assert_eq!(limiter.stats().active, slots);
    }
}

#[tokio::test]
async fn a_higher_priority_or_a_smaller_key_takes_a_place_in_a_full_queue() {
    let rank = |path: &str| {
        if path == "/rare" {
            Priority::High
        } else {
            Priority::Low
        }
    };
    let limiter = Limiter::new(1, 2);
    let layer = OverloadLayer::new(limiter.clone());
    for layer in [
        layer
            .clone()
            .priority(move |request| rank(request.uri.path())),
        layer.key(|request| request.uri.clone()),
    ] {
        let _busy = limiter.acquire().await.unwrap();
        let mut calls = ["/common", "/common", "/rare"].map(|path| Box::pin(get(&layer, path)));
        for call in &mut calls {
            assert!(poll!(call).is_pending());
        }
        assert_eq!((&mut calls[1]).await.status(), 503);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_gets_a_watching_task_only_if_it_outlasts_its_poll() {
    let layer = OverloadLayer::new(Limiter::new(1, 0));
    let tasks = async || {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Handle::current().metrics().num_alive_tasks()
    };
    let mut body = get(&layer, "/").await.into_body();
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    body.frame().await.unwrap().unwrap();
    assert_eq!(tasks().await, 0);

    let unread = get(&layer, "/").await;
    assert_eq!(tasks().await, 1);
    drop(unread);
    assert_eq!(tasks().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_was_never_polled_is_dropped_at_a_revocation() {
    let limiter = Limiter::new(1, 0);
    let stream = || futures::stream::pending::<Result<Vec<u8>, Infallible>>();
    let handler = move |_| async move {
        Ok::<_, Infallible>(Response::new(axum::body::Body::from_stream(stream())))
    };
    let service = OverloadLayer::new(limiter.clone()).layer(service_fn(handler));
    let _unread = service.oneshot(Request::new(String::new())).await.unwrap();
    limiter.shutdown(Duration::from_secs(1)).await;
    assert_eq!(limiter.stats().active, 0);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_was_cut_off_is_not_answered_with_retry_after() {
    let limiter = Limiter::new(1, 0);
    let handler = service_fn(|_| pending::<Result<Response<String>, Infallible>>());
    let call = OverloadLayer::new(limiter.clone())
        .layer(handler)
        .oneshot(Request::new(String::new()));
    let (response, _) = futures::join!(call, limiter.shutdown(Duration::from_secs(1)));
    let response = response.unwrap();
    assert_eq!(
        (
            response.status().as_u16(),
            response.headers().get("retry-after")
        ),
        (503, None)
    );
}

#[tokio::test]
async fn a_panic_under_run_to_end_is_counted_as_one() {
    async fn handler<B>(_: Request<B>) -> Result<Response<String>, Infallible> {
        panic!("on purpose")
    }
    let limiter = Limiter::new(1, 0);
    let service = OverloadLayer::new(limiter.clone())
        .run_to_end()
        .layer(service_fn(handler));
    assert!(
        tokio::spawn(service.oneshot(Request::new(String::new())))
            .await
            .is_err()
    );
    assert_eq!(limiter.stats().totals.panicked, 1);
}

#[test]
fn an_unread_stream_is_revoked_while_another_task_blocks_the_thread_that_made_it() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
    let limiter = Limiter::new(1, 0);
    let service = OverloadLayer::new(limiter.clone()).layer(service_fn(async |_| {
        let frames = futures::stream::pending::<Result<Vec<u8>, Infallible>>();
        Ok::<_, Infallible>(Response::new(axum::body::Body::from_stream(frames)))
    }));
    let (made, response) = std::sync::mpsc::channel();
    let (_unblock, blocked) = std::sync::mpsc::channel::<()>();
    runtime.spawn(async move {
        let response = service.oneshot(Request::new(String::new())).await;
        tokio::spawn(async move {
            _ = made.send(response);
            _ = blocked.recv();
        });
    });
    let _response = response.recv().unwrap();
    runtime.block_on(async {
        limiter.shutdown(Duration::ZERO).await;
        let idle = tokio::time::timeout(Duration::from_secs(10), limiter.idle());
        idle.await.expect("the body still holds its permit");
    });
}
