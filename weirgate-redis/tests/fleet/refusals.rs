//! A server that is up and says no: ACLs, passwords and memory.

use std::time::Instant;

use tokio::time::sleep;
use weirgate_redis::FleetLimiter;

use crate::log::Log;
use crate::proxy::{Proxy, Wire};
use crate::server::Server;
use crate::support::*;
use crate::topology::{Cluster, primary};

/// The manual's command, which makes the user `app` with the password `secret`.
pub fn documented_acl() -> &'static str {
    let page = include_str!("../../../docs/fleet.md");
    let from = &page[page.find("ACL SETUSER").unwrap()..];
    &from[..from.find("```").unwrap()]
}

pub fn as_app(url: &str) -> String {
    url.replace("//", "//app:secret@")
}

#[tokio::test]
async fn the_documented_acl_is_enough_on_a_cluster() {
    let cluster = Cluster::start().await;
    for node in &cluster.nodes {
        node.order(documented_acl());
    }
    let builder = FleetLimiter::builder("db", 1, 1).lease(SHORT_LEASE);
    let rate = weirgate::Rate::per_second(100);
    let builder = builder.rate(rate).key_rate(rate);
    let urls = cluster.urls().into_iter().map(|url| as_app(&url));
    let fleet = builder.connect_cluster(urls).await.unwrap();
    drop(insist(&fleet).await);
    fleet.set_limit(2).await.unwrap();
    for node in &cluster.nodes {
        assert_eq!(node.ask::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
    }
}

#[tokio::test]
async fn connect_names_each_command_of_the_scripts_that_the_acl_lacks() {
    let server = Server::fresh();
    let scripts = [
        include_str!("../../src/sync.lua"),
        include_str!("../../src/rate/rate.lua"),
    ]
    .concat();
    let calls = scripts.split("redis.call('").skip(1);
    let mut commands: Vec<_> = calls.map(|call| call.split('\'').next().unwrap()).collect();
    if server
        .info::<String>("redis_version")
        .unwrap()
        .starts_with("6.")
    {
        commands = vec!["PUBLISH"];
    }
    commands.extend(["SUBSCRIBE", "EVAL", "EVALSHA"]);
    commands.sort();
    commands.dedup();
    for command in commands {
        let right = format!("+{}", command.to_lowercase());
        assert!(
            documented_acl()
                .split_whitespace()
                .any(|word| word == right),
            "{right}"
        );
        server.order(&format!("{} -{command}", documented_acl()));
        let builder = FleetLimiter::builder("db", 1, 1).outage_share(1);
        let error = builder.connect(as_app(&server.url())).await.unwrap_err();
        assert!(
            error.to_string().contains(&format!("`{command}`")),
            "{command}: {error}"
        );
    }
}

#[tokio::test]
async fn a_user_can_do_without_numsub() {
    let server = Server::fresh();
    server.order(&documented_acl().replace("+pubsub|numsub", ""));
    drop(insist(&join_for(SHORT_LEASE, &as_app(&server.url()), 1, 1).await).await);
}

#[tokio::test]
async fn a_password_that_changes_during_an_outage_is_logged_once_and_retries_slow_down() {
    let (server, log) = (Server::settled(), Log::start());
    server.order(documented_acl());
    let proxy = Proxy::to(&server).await;
    let fleet = join(&as_app(&proxy.url()), 1, 1).await;
    let began = Instant::now();
    proxy.set(Wire::Closed);
    log.says("the connection was closed").await;
    server.order("ACL SETUSER app resetpass >other");
    proxy.set(Wire::Open);
    log.says("refused the user or the password").await;

    let before = fleet.status().round_trips;
    until("it has tried again and again", || {
        fleet.status().round_trips >= before + 4
    })
    .await;
    // The five pauses are at least 50, 100, 200, 400 and 500 ms.
    assert!(began.elapsed() >= ms(1250));
    assert_eq!((log.count("out of touch"), log.count("secret")), (2, 0));
    server.order("ACL SETUSER app >secret");
    drop(insist(&fleet).await);
}

#[tokio::test]
async fn a_server_out_of_memory_is_named_once_and_keeps_its_connection() {
    let (server, log) = (Server::settled(), Log::start());
    let fleet = join(&server.url(), 1, 1).await;
    let ids = || {
        let list: String = server.ask(&["CLIENT", "LIST", "TYPE", "pubsub"]);
        list.split(' ').next().unwrap().to_owned()
    };
    let before = ids();
    server.order("CONFIG SET maxmemory 1");
    assert!(fleet.run(async {}).await.is_err());
    log.says("out of memory").await;
    sleep(ms(500)).await;
    server.order("CONFIG SET maxmemory 0");
    drop(insist(&fleet).await);
    assert_eq!((log.count("out of touch"), ids()), (1, before));
}

#[tokio::test]
async fn a_cache_that_evicts_the_fleet_is_named_once() {
    for policy in ["volatile-ttl", "allkeys-random"] {
        let (server, log) = (Server::settled(), Log::start());
        server.order("CONFIG SET maxmemory 8mb");
        server.order("CONFIG SET maxmemory-policy allkeys-lru");
        let fleet = join(&server.url(), 2, 1).await;
        let _held = insist(&fleet).await;
        assert_eq!(log.count("evicts"), 0);

        server.order(&format!("CONFIG SET maxmemory-policy {policy}"));
        let (filler, mut count) = ("x".repeat(200_000), 0);
        while server.keys().iter().any(|key| key.ends_with(":leases")) {
            count += 1;
            server.ask::<()>(&["SET", &count.to_string(), &filler, "EX", "100000"]);
        }
        server.order("CONFIG SET maxmemory 16mb");
        let _waiter = waiter(&fleet).await;
        log.says(policy).await;
        server.order("CLIENT KILL TYPE pubsub");
        while fleet.set_limit(2).await.is_err() {}
        assert_eq!(log.count("evicts"), 1);
    }
}

#[tokio::test]
async fn a_server_that_is_down_or_loading_is_an_outage_and_a_wrong_password_is_not() {
    let error = async |url: &str| FleetLimiter::connect(url, "db", 1, 0).await.unwrap_err();
    let full = primary();
    assert!(!error(&as_app(&full.url())).await.is_outage());

    let fill = "for key = 1, 10000 do redis.call('SET', key, 'some value') end";
    full.ask::<()>(&["EVAL", fill, "0"]);
    let slow = "--key-load-delay 2000 --loading-process-events-interval-bytes 1024";
    let mut server = Server::with(|_| format!("{slow} --replicaof 127.0.0.1 {}", full.port));
    let url = server.url();
    until("it is loading", || server.info("loading") == Some(1)).await;
    let loading = error(&url).await;
    assert!(
        loading.is_outage() && loading.to_string().contains("loading"),
        "{loading}"
    );

    server.kill();
    assert!(error(&url).await.is_outage());
}
