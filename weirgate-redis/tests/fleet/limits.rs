//! Which limit a fleet has.

use tokio::time::sleep;
use weirgate_redis::FleetLimiter;

use crate::process::{Process, Work};
use crate::proxy::{Proxy, Wire};
use crate::server::Server;
use crate::support::*;

async fn all_have(limit: usize, members: &[&FleetLimiter]) {
    let has_it = |fleet: &&FleetLimiter| fleet.status().limit == limit;
    until("all have the limit", || members.iter().all(has_it)).await;
}

#[tokio::test]
async fn a_rolling_deploy_lowers_the_limit_at_its_start_and_raises_it_at_its_end() {
    let server = Server::settled();
    let url = server.url();
    let mut members = [join(&url, 40, 0).await, join(&url, 40, 0).await];
    for (built_with, limits) in [(20, [20, 20]), (40, [20, 40])] {
        for (index, limit) in limits.into_iter().enumerate() {
            let old = std::mem::replace(&mut members[index], join(&url, built_with, 0).await);
            soon(old.shutdown(LEASE)).await;
            all_have(limit, &members.each_ref()).await;
        }
    }
}

#[tokio::test]
async fn the_limit_of_a_killed_member_ends_with_its_lease() {
    let server = Server::settled();
    let fleet = join_for(SHORT_LEASE, &server.url(), 5, 0).await;
    let mut lower = Process::start(&server.url(), 1, SHORT_LEASE, Work::Hold);
    all_have(1, &[&fleet]).await;
    lower.kill();
    all_have(5, &[&fleet]).await;
}

#[tokio::test]
async fn an_override_outlives_a_flush_a_restart_and_the_member_that_set_it() {
    let mut server = Server::settled();
    let proxy = Proxy::to(&server).await;
    let url = proxy.url();
    let mut last = join(&url, 40, 0).await;
    last.set_limit(2).await.unwrap();
    for is_restart in [false, true, false] {
        match is_restart {
            true => Proxy::restart(&mut server, [&proxy]),
            false => server.ask(&["FLUSHALL"]),
        }
        let newcomer = join(&url, 40, 0).await;
        all_have(2, &[&newcomer, &last]).await;
        soon(last.shutdown(LEASE)).await;
        last = newcomer;
    }
    soon(last.shutdown(LEASE)).await;
    assert_eq!(join(&url, 40, 0).await.status().limit, 40);
}

#[tokio::test]
async fn the_newest_override_wins_whoever_is_first_after_a_flush() {
    let server = Server::settled();
    let proxies = [Proxy::to(&server).await, Proxy::to(&server).await];
    let a = join(&proxies[0].url(), 40, 0).await;
    let b = join(&proxies[1].url(), 40, 0).await;
    a.set_limit(2).await.unwrap();
    proxies[0].set(Wire::Closed);
    b.set_limit(7).await.unwrap();
    proxies[1].set(Wire::Closed);
    until("both are cut off", || {
        !a.status().is_connected && !b.status().is_connected
    })
    .await;
    server.ask::<()>(&["FLUSHALL"]);
    proxies[0].set(Wire::Open);
    until("it is back", || a.status().is_connected).await;
    proxies[1].set(Wire::Open);
    all_have(7, &[&a, &b]).await;
    a.reset_limit().await.unwrap();
    all_have(40, &[&a, &b]).await;
}

#[tokio::test]
async fn a_limit_of_0_pauses_every_member() {
    let server = Server::settled();
    let url = server.url();
    let (a, b) = (join(&url, 4, 1).await, join(&url, 4, 1).await);
    drop(insist(&b).await);
    a.set_limit(0).await.unwrap();
    all_have(0, &[&a, &b]).await;
    let waiting = waiter(&b).await;
    assert_eq!(soon(b.run(async {})).await, Err(FULL));
    sleep(ms(100)).await;
    assert!(!waiting.is_finished());
    a.set_limit(1).await.unwrap();
    assert!(soon(waiting).await.unwrap().is_ok());
}
