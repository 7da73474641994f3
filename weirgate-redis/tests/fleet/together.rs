//! Rates together with weights, layers, cancellation and the loss of a server.

use std::convert::Infallible;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use http::{Request, Response};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::{Admit, Rate, Rejected, Terms};
use weirgate_redis::{FleetBuilder, FleetError, FleetLimiter};
use weirgate_tower::OverloadLayer;

use crate::refusals::{as_app, documented_acl};
use crate::server::Server;
use crate::support::*;
use crate::topology::Cluster;

const THROTTLED: FleetError = FleetError::Rejected(Rejected::Throttled);
const HOUR: Duration = Duration::from_secs(3600);

fn member(limit: usize, queue: usize) -> FleetBuilder {
    FleetLimiter::builder("db", limit, queue).lease(LEASE)
}

async fn pair(builder: FleetBuilder, url: &str) -> (FleetLimiter, FleetLimiter) {
    let join = || builder.clone().connect(url);
    (join().await.unwrap(), join().await.unwrap())
}

/// Calls until an hourly rate refuses `key`, or `most` have started, and says how many did.
async fn spend(fleet: &FleetLimiter, key: &str, most: usize) -> usize {
    soon(async {
        let mut started = 0;
        while started < most {
            match fleet.request().key(key).acquire().await {
                Ok(_) => started += 1,
                Err(THROTTLED) if fleet.ready_in(Terms::new().key(key)) > HOUR / 2 => break,
                Err(_) => sleep(ms(10)).await,
            }
        }
        started
    })
    .await
}

#[tokio::test]
async fn a_client_that_obeys_retry_after_is_served() {
    let server = Server::settled();
    let builder = member(4, 0).rate(Rate::new(1, ms(2000)));
    let (a, b) = pair(builder.rate(Rate::per_hour(2)), &server.url()).await;
    let get = async |fleet: &FleetLimiter| {
        let hello = async |_| Ok::<_, Infallible>(Response::new(String::new()));
        let service = OverloadLayer::new(fleet.clone()).layer(service_fn(hello));
        let answer = soon(service.oneshot(Request::new(String::new()))).await;
        let answer = answer.unwrap();
        let wait = answer.headers().get("retry-after");
        let wait = wait.map_or(0, |it| it.to_str().unwrap().parse::<u64>().unwrap());
        (answer.status().as_u16(), wait)
    };
    let began = Instant::now();
    assert_eq!(get(&a).await, (200, 0));
    match get(&b).await {
        (429, wait @ 1..=3) => {
            sleep(Duration::from_secs(wait)).await;
            assert_eq!(get(&b).await, (200, 0));
        }
        other => assert!(other.0 == 200 && began.elapsed() >= ms(2000), "{other:?}"),
    }
    let answer = get(&a).await;
    assert!(matches!(answer, (429, 3540..=3601)), "{answer:?}");
}

#[tokio::test]
async fn rates_hold_and_resume_through_a_restart_and_a_flush() {
    let mut server = Server::settled();
    let builder = member(4, 0).lease(ms(2000)).rate(Rate::per_hour(9));
    let (a, b) = pair(builder.key_rate(Rate::per_hour(4)), &server.url()).await;
    assert_eq!(spend(&a, "first", 3).await, 3);

    let port = server.port;
    server.kill();
    server = Server::with(|_| format!("--port {port}"));
    server.port = port;
    assert_eq!(spend(&b, "first", 9).await, 1);
    assert_eq!(spend(&b, "second", 3).await, 3);

    server.order("FLUSHALL");
    assert_eq!(spend(&a, "third", 9).await, 2);
}

#[tokio::test]
async fn rates_hold_through_a_resharding_under_the_documented_acl() {
    let cluster = Cluster::start().await;
    for node in &cluster.nodes {
        node.order(documented_acl());
    }
    let builder = member(4, 0).lease(ms(2000)).rate(Rate::per_hour(6));
    let builder = builder.key_rate(Rate::per_hour(4));
    let urls: Vec<_> = cluster.urls().iter().map(|url| as_app(url)).collect();
    let join = || builder.clone().connect_cluster(urls.clone());
    let (a, b) = (join().await.unwrap(), join().await.unwrap());
    assert_eq!(spend(&a, "first", 3).await, 3);
    cluster.reshard(async || ()).await;
    assert_eq!(spend(&b, "first", 9).await, 1);
    assert_eq!(spend(&b, "second", 9).await, 2);
    for node in &cluster.nodes {
        assert_eq!(node.ask::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
    }
}

#[tokio::test]
async fn a_member_that_is_only_throttled_leaves_the_slots_to_others() {
    let server = Server::settled();
    let rated = member(4, 8).rate(Rate::per_hour(1)).connect(server.url());
    let (rated, unrated) = (rated.await.unwrap(), join(&server.url(), 4, 8).await);
    drop(insist(&rated).await);
    let waiters = [4, 1, 2].map(|weight| tokio::spawn(rated.request().weight(weight).acquire()));
    until("all wait for the rate", || {
        let stats = rated.stats();
        stats.throttled && stats.queued == 3
    })
    .await;
    until("it has no slot", || server.held() == 0).await;
    drop(soon(unrated.request().weight(4).acquire()).await.unwrap());
    assert!(!waiters.iter().any(|it| it.is_finished()));
}

#[tokio::test]
async fn a_heavy_throttled_key_holds_up_no_other_and_spends_none_of_their_rate() {
    let server = Server::settled();
    let builder = member(4, 8).rate(Rate::per_hour(5));
    let (a, b) = pair(builder.key_rate(Rate::per_hour(1)), &server.url()).await;
    assert_eq!(spend(&a, "hot", 1).await, 1);
    let hot = [&a, &b, &b].map(|it| tokio::spawn(it.request().key("hot").weight(4).acquire()));
    until("both know", || a.stats().throttled && b.stats().throttled).await;
    for (key, fleet) in [&a, &b, &a, &b].into_iter().enumerate() {
        let cold = fleet.request().key(key).weight(key + 1);
        drop(soon(cold.acquire()).await.unwrap());
    }
    assert!(!hot.iter().any(|it| it.is_finished()));
}

#[tokio::test]
async fn callers_that_leave_spend_nothing_and_keep_no_slot() {
    let server = Server::settled();
    let builder = member(4, 0).rate(Rate::per_hour(30));
    let (a, b) = pair(builder.key_rate(Rate::per_hour(30)), &server.url()).await;
    let mut started = 0;
    // They leave before their slots, before the server's answer, and after it.
    for round in 0..24 {
        let mut call = pin!(a.request().key("one").weight(1 + round % 4).acquire());
        for _ in 0..=round % 3 {
            let poll = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            if let Poll::Ready(outcome) = poll {
                started += usize::from(outcome.is_ok());
                break;
            }
            sleep(ms(round as u64 % 2 * 10)).await;
        }
    }
    until("it has no slot", || server.held() == 0).await;
    assert_eq!(spend(&b, "one", 99).await, 30 - started);
}

#[tokio::test]
async fn with_a_queue_of_0_a_crowd_gets_the_rate_and_the_rest_are_throttled() {
    let server = Server::settled();
    let fleet = member(16, 0).rate(Rate::per_hour(5)).connect(server.url());
    let fleet = fleet.await.unwrap();
    let calls = (0..8).map(|_| fleet.request().weight(2).run(async {}));
    let outcomes = soon(futures_util::future::join_all(calls)).await;
    let count = |outcome| outcomes.iter().filter(|it| **it == outcome).count();
    assert_eq!(
        (count(Ok(())), count(Err(THROTTLED))),
        (5, 3),
        "{outcomes:?}"
    );
    assert_eq!((fleet.stats().active, fleet.stats().queued), (0, 0));
}

#[tokio::test]
async fn a_caller_that_is_not_polled_while_the_server_is_asked_loses_its_slot() {
    let server = Server::settled();
    let builder = member(1, 8).lease(ms(5000));
    let (a, b) = pair(builder.rate(Rate::per_second(100)), &server.url()).await;
    drop(insist(&a).await);
    // Longer than the batch lasts, and not so long that the slot goes back.
    sleep(ms(50)).await;
    let mut parked = pin!(a.acquire());
    let mut cx = Context::from_waker(Waker::noop());
    if parked.as_mut().poll(&mut cx).is_pending() {
        drop(insist(&b).await);
        drop(insist(&a).await);
        drop(soon(parked).await.unwrap());
    }
}
