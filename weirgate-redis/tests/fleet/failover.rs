//! The fleet follows its keys to another server, and the limit holds on the way.

use std::time::Duration;

use tokio::time::sleep;
use weirgate_redis::{Deployment, FleetLimiter, FleetPermit};

use crate::log::Log;
use crate::proxy::Proxy;
use crate::server::{PREFIX, Server};
use crate::support::*;
use crate::topology::{Cluster, Sentinels, in_sync, primary, replica_of};

/// Outlasts a planned failover on a busy machine.
const MEDIUM_LEASE: Duration = Duration::from_secs(3);

async fn join_at(deployment: &Deployment, lease: Duration) -> FleetLimiter {
    let builder = FleetLimiter::builder("db", 1, 1).lease(lease);
    builder.connect_with(deployment.clone()).await.unwrap()
}

/// The fleet's one slot stays with `held` on the new server, and then passes to a newcomer.
async fn the_slot_is_kept_then_passed_on(held: FleetPermit, deployment: &Deployment, new: &Server) {
    let newcomer = join_at(deployment, MEDIUM_LEASE).await;
    let waiter = tokio::spawn(async move { insist(&newcomer).await });
    tokio::select! {
        () = held.revoked() => panic!("the lease was lost"),
        () = sleep(MEDIUM_LEASE + ms(300)) => {}
    }
    assert!(!waiter.is_finished());
    let listeners: (String, u8) = new.ask(&["PUBSUB", "NUMSUB", &format!("{PREFIX}:news:0")]);
    assert_eq!(listeners.1, 2);
    drop(held);
    drop(waiter.await.unwrap());
}

#[tokio::test]
async fn members_leave_a_primary_that_the_sentinels_have_replaced_while_it_still_takes_writes() {
    let set = Sentinels::start().await;
    let deployment = Deployment::sentinel(set.urls(), "main");
    let held = insist(&join_at(&deployment, MEDIUM_LEASE).await).await;
    set.fail_over().await;
    the_slot_is_kept_then_passed_on(held, &deployment, &set.servers[set.primary()]).await;
}

#[tokio::test]
async fn service_resumes_after_the_primary_and_a_sentinel_are_killed() {
    let mut set = Sentinels::start().await;
    let builder = FleetLimiter::builder("db", 1, 1).lease(SHORT_LEASE);
    let error = builder
        .clone()
        .connect_sentinel(set.urls(), "other")
        .await
        .unwrap_err();
    assert!(
        !error.is_outage() && error.to_string().contains("No such master"),
        "{error}"
    );

    let fleet = builder.connect_sentinel(set.urls(), "main").await.unwrap();
    let held = insist(&fleet).await;
    set.servers[set.primary()].kill();
    set.sentinels[0].kill();
    soon(held.revoked()).await;
    drop(held);
    until("it is back", || fleet.status().is_connected).await;
    drop(insist(&fleet).await);
}

#[tokio::test]
async fn a_slot_is_kept_through_a_resharding_and_a_failover() {
    let cluster = Cluster::start().await;
    let stranger = cluster.nodes[(cluster.owner().await + 1) % 3].url();
    let error = FleetLimiter::connect(&stranger, "db", 1, 1)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("connect_cluster"), "{error}");

    let deployment = Deployment::cluster([stranger]);
    let held = insist(&join_at(&deployment, MEDIUM_LEASE).await).await;
    cluster.reshard(async || sleep(ms(150)).await).await;
    cluster.fail_over().await;
    the_slot_is_kept_then_passed_on(held, &deployment, &cluster.nodes[cluster.owner().await]).await;
}

#[tokio::test]
async fn a_call_waits_out_a_short_resharding_and_notices_come_from_the_new_node() {
    let (cluster, log) = (Cluster::start().await, Log::start());
    cluster.nodes[cluster.owner().await].settle(PREFIX);
    let deployment = Deployment::cluster(cluster.urls());
    let (setter, other) = (
        join_at(&deployment, LEASE).await,
        join_at(&deployment, LEASE).await,
    );

    let change = async |fleet: &FleetLimiter, limit| fleet.set_limit(limit).await.unwrap();
    let is_moving = tokio::sync::Notify::new();
    let between = async || {
        is_moving.notify_one();
        sleep(ms(20)).await;
    };
    tokio::join!(cluster.reshard(between), async {
        is_moving.notified().await;
        change(&other, 2).await;
    });
    change(&setter, 3).await;
    until("the notice arrives", || other.status().limit == 3).await;
    assert_eq!(log.count("out of touch"), 0);
}

#[tokio::test]
async fn service_resumes_after_the_only_node_that_was_named_is_killed() {
    let mut cluster = Cluster::start().await;
    let owner = cluster.owner().await;
    let builder = FleetLimiter::builder("db", 1, 1).lease(SHORT_LEASE);
    let fleet = builder
        .connect_cluster([cluster.nodes[owner].url()])
        .await
        .unwrap();
    let held = insist(&fleet).await;
    cluster.nodes[owner].kill();
    soon(held.revoked()).await;
    drop(held);
    drop(insist(&fleet).await);
}

#[tokio::test]
async fn a_primary_that_turns_read_only_is_left_for_the_one_that_its_address_now_leads_to() {
    let old = primary();
    let new = replica_of(&old);
    in_sync(&new).await;
    let proxy = Proxy::to(&old).await;
    let deployment = Deployment::server(proxy.url());
    let held = insist(&join_at(&deployment, MEDIUM_LEASE).await).await;

    new.order("REPLICAOF NO ONE");
    old.order(&format!("REPLICAOF 127.0.0.1 {}", new.port));
    proxy.lead_new_connections_to(&new);
    the_slot_is_kept_then_passed_on(held, &deployment, &new).await;
}
