//! Changing the limit, and leaving.

use weirgate::{Rejected, Shutdown};

use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn the_first_limit_holds_while_the_fleet_has_a_member() {
    let server = Server::settled();
    let (a, b) = (
        join(&server.url(), 2, 0).await,
        join(&server.url(), 5, 0).await,
    );
    assert_eq!(b.stats().limit, 2);
    soon(async { tokio::join!(a.shutdown(LEASE), b.shutdown(LEASE)) }).await;
    assert_eq!(join(&server.url(), 5, 0).await.stats().limit, 5);
}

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
