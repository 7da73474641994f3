//! How members share the slots, and what it costs the server.

use std::sync::Arc;

use tokio::time::sleep;

use crate::proxy::{Proxy, Wire};
use crate::server::Server;
use crate::support::*;

async fn take_fair_turns(limit: usize, callers: &[usize]) {
    let (server, gauge) = (Server::settled(), Arc::default());
    let mut loads = Vec::new();
    for &callers in callers {
        loads.push(Load::on(
            &join(&server.url(), limit, 64).await,
            callers,
            &gauge,
        ));
    }
    loads.last().unwrap().makes(1).await;
    let before: Vec<_> = loads.iter().map(Load::calls).collect();
    for load in &loads {
        load.makes(30).await;
    }
    let calls: Vec<_> = loads
        .iter()
        .zip(before)
        .map(|(load, before)| load.calls() - before)
        .collect();
    let (least, most) = (calls.iter().min().unwrap(), calls.iter().max().unwrap());
    assert!(*most <= 2 * least, "{calls:?}");
    assert_eq!(gauge.take_peak(), limit);
}

#[tokio::test]
async fn more_members_than_slots_take_fair_turns() {
    take_fair_turns(2, &[32, 4, 4, 4, 4]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn fewer_members_than_slots_get_equal_shares_whatever_their_demand() {
    take_fair_turns(7, &[48, 8, 8]).await;
}

#[tokio::test]
async fn a_member_alone_makes_no_round_trips_once_it_has_its_slots() {
    let server = Server::settled();
    let fleet = join(&server.url(), 4, 64).await;
    let load = Load::on(&fleet, 8, &Arc::default());
    load.makes(20).await;
    let before = fleet.status().round_trips;
    load.makes(400).await;
    assert_eq!(fleet.status().round_trips, before);
}

#[tokio::test]
async fn members_within_their_shares_make_no_round_trips() {
    let (server, gauge) = (Server::settled(), Arc::default());
    let fleets = [
        join(&server.url(), 4, 64).await,
        join(&server.url(), 4, 64).await,
    ];
    let loads = fleets.each_ref().map(|fleet| Load::on(fleet, 8, &gauge));
    until("the shares are equal", || {
        fleets.iter().all(|fleet| fleet.status().held == 2)
    })
    .await;
    loads[1].makes(50).await;
    let round_trips = || fleets.each_ref().map(|fleet| fleet.status().round_trips);
    let before = round_trips();
    loads[1].makes(200).await;
    assert_eq!(round_trips(), before);
}

#[tokio::test]
async fn a_waiting_member_is_told_and_does_not_poll() {
    let server = Server::settled();
    let (a, b) = (
        join(&server.url(), 1, 1).await,
        join(&server.url(), 1, 1).await,
    );
    let held = hold(&a, 1).await;
    let waiting = waiter(&b).await;
    sleep(ms(400)).await;
    // Each has joined and asked.
    assert_eq!((a.status().round_trips, b.status().round_trips), (2, 2));
    assert!(!waiting.is_finished());
    drop(held);
    assert!(soon(waiting).await.unwrap().is_ok());
}

#[tokio::test]
async fn waiting_members_are_served_in_order() {
    let server = Server::settled();
    let mut held = insist(&join(&server.url(), 1, 1).await).await;
    let mut line = Vec::new();
    for place in 1..=4 {
        line.push(waiter(&join(&server.url(), 1, 1).await).await);
        until("it is in line", || server.waiting() == place).await;
    }
    for next in line {
        drop(held);
        held = soon(next).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_slot_passes_over_a_member_whose_caller_has_left() {
    let server = Server::settled();
    let held = insist(&join(&server.url(), 1, 1).await).await;
    let (b, c) = (
        join(&server.url(), 1, 1).await,
        join(&server.url(), 1, 1).await,
    );
    let leaving = waiter(&b).await;
    until("it is in line", || server.waiting() == 1).await;
    let staying = waiter(&c).await;
    leaving.abort();
    drop(held);
    assert!(soon(staying).await.unwrap().is_ok());
}

#[tokio::test]
async fn idle_slots_go_back_unasked() {
    let server = Server::settled();
    let fleet = join(&server.url(), 4, 0).await;
    let held = hold(&fleet, 4).await;
    assert_eq!(server.held(), 4);
    drop(held);
    until("the slots are back", || server.held() == 0).await;
}

#[tokio::test]
async fn exactly_the_limit_and_the_queue_are_admitted() {
    for (elsewhere, queue) in [(0, 3), (0, 0), (1, 3), (2, 3), (2, 0)] {
        let server = Server::settled();
        let _held = hold(&join(&server.url(), 2, 0).await, elsewhere).await;
        let fleet = join(&server.url(), 2, queue).await;
        let mut callers: Vec<_> = (0..10).map(|_| tokio::spawn(fleet.acquire())).collect();
        let admitted = 2 - elsewhere + queue;
        for refused in callers.split_off(admitted) {
            assert_eq!(soon(refused).await.unwrap().err(), Some(FULL));
        }
        assert_eq!(fleet.stats().totals.full, 10 - admitted as u64);
    }
}

#[tokio::test]
async fn a_member_that_is_giving_up_its_slot_keeps_its_queue_bound() {
    let server = Server::settled();
    let (a, b) = (
        join(&server.url(), 1, 0).await,
        join(&server.url(), 1, 1).await,
    );
    let _held = hold(&a, 1).await;
    let _waiting = waiter(&b).await;
    // Long enough for its turn to end.
    sleep(ms(200)).await;
    assert_eq!(soon(a.run(async {})).await, Err(FULL));
}

#[tokio::test]
async fn a_queue_of_0_is_not_refused_for_slots_that_another_member_holds_idle() {
    let server = Server::settled();
    // The time allowed for the handover grows with the round trip, so this keeps it ample.
    let proxy = Proxy::to(&server).await;
    let (a, b) = (
        join(&server.url(), 4, 0).await,
        join(&proxy.url(), 4, 0).await,
    );
    proxy.set(Wire::Slow(ms(30)));
    let burst = hold(&a, 4).await;
    let trickle = Load::on(&a, 1, &Arc::default());
    drop(burst);
    trickle.makes(5).await;
    assert_eq!(soon(b.run(async {})).await, Ok(()));
}
