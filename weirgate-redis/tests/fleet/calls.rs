//! A member's calls, from a request to leaving.

use weirgate::{Priority, Rejected, Shutdown};
use weirgate_redis::FleetLimiter;

use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn a_new_limit_takes_hold_in_every_member_under_load() {
    let (server, gauge) = (Server::settled(), Default::default());
    let (a, b) = (
        join(&server.url(), 2, 16).await,
        join(&server.url(), 2, 16).await,
    );
    let loads = [Load::on(&a, 8, &gauge), Load::on(&b, 8, &gauge)];
    for limit in [6, 1] {
        a.set_limit(limit).await.unwrap();
        until("the other knows", || b.stats().limit == limit).await;
        loads[1].makes(30).await;
        gauge.take_peak();
        loads[1].makes(30).await;
        assert_eq!(gauge.take_peak(), limit);
    }
}

#[tokio::test]
async fn a_closed_member_keeps_its_slot_until_its_work_ends() {
    let server = Server::settled();
    let fleet = join(&server.url(), 1, 1).await;
    let held = insist(&fleet).await;
    let waiting = waiter(&fleet).await;
    fleet.close();
    assert_eq!(
        waiting.await.unwrap().err(),
        Some(Rejected::Cancelled.into())
    );
    assert_eq!(fleet.run(async {}).await, Err(Rejected::Closed.into()));
    assert_eq!(soon(fleet.shutdown(ms(20))).await.abandoned, 1);
    soon(held.revoked()).await;
    assert_eq!(server.held(), 1);
    drop(held);
    until("the slot is back", || server.held() == 0).await;
}

#[tokio::test]
async fn a_shutdown_drains_the_member_and_hands_its_slots_back() {
    let (server, shutdown) = (Server::settled(), Shutdown::new());
    let fleet = join(&server.url(), 1, 1).await;
    shutdown.register("db", fleet.clone()).unwrap();
    let held = insist(&fleet).await;
    let (report, ()) = tokio::join!(shutdown.run(), async {
        until("it is closed", || fleet.stats().closed).await;
        drop(held);
    });
    assert!(report.is_clean(), "{report}");
    assert_eq!(server.held(), 0);
}

#[tokio::test]
async fn a_request_has_its_priority_its_max_wait_and_its_failure() {
    let server = Server::settled();
    let fleet = join(&server.url(), 1, 4).await;
    let held = insist(&fleet).await;
    let impatient = fleet.request().max_wait(ms(5)).run(async {});
    assert_eq!(soon(impatient).await, Err(Rejected::TimedOut.into()));
    let normal = waiter(&fleet).await;
    let urgent = fleet.request().key("a").priority(Priority::High);
    let urgent = tokio::spawn(urgent.acquire());
    until("both wait", || fleet.stats().queued == 2).await;
    drop(held);
    drop(soon(urgent).await.unwrap().unwrap());
    drop(soon(normal).await.unwrap().unwrap());
    assert_eq!(fleet.try_run(async { Err::<(), _>(7) }).await, Ok(Err(7)));
    assert_eq!(fleet.stats().totals.failed, 1);
}

#[tokio::test]
async fn a_dump_has_the_lines_of_the_user_and_marks_an_outage() {
    let server = Server::settled();
    let fleet = FleetLimiter::connect(server.url(), "dumped", 4, 4);
    server.settle("weirgate:v1:{fleet:dumped}");
    let fleet = fleet.await.unwrap();
    let _held = soon(fleet.request().weight(2).acquire()).await.unwrap();
    let mut running = Box::pin(fleet.run(std::future::pending::<()>()));
    _ = tokio::time::timeout(ms(50), &mut running).await;
    drop(server);
    until("it has noticed", || !fleet.status().is_connected).await;

    let dump = weirgate::dump().to_string();
    assert!(!dump.contains("weirgate-redis/src"), "{dump}");
    let line = dump.lines().find(|line| line.contains("dumped")).unwrap();
    assert!(
        line.contains("calls.rs") && line.contains("unavailable"),
        "{dump}"
    );
}
