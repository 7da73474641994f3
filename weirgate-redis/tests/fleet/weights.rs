//! Calls that take several of the fleet's slots.

use std::sync::Arc;

use tokio::time::sleep;
use weirgate::{Admit, Terms};

use crate::server::Server;
use crate::support::*;

/// Runs a member for each weight, and gives the most slots that were in use.
async fn all_make_calls(limit: usize, weights: &[usize]) -> usize {
    let (server, gauge) = (Server::settled(), Arc::default());
    let mut loads = Vec::new();
    for &weight in weights {
        let fleet = join(&server.url(), limit, 64).await;
        loads.push(Load::weighing(weight, &fleet, 8, &gauge));
    }
    for load in &loads {
        load.makes(40).await;
    }
    gauge.take_peak()
}

#[tokio::test]
async fn members_whose_calls_need_more_than_their_shares_take_turns() {
    assert_eq!(all_make_calls(4, &[3, 3, 4]).await, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn heavy_and_light_members_do_not_starve_each_other() {
    assert_eq!(all_make_calls(6, &[1, 1, 6, 1, 5]).await, 6);
}

#[tokio::test]
async fn a_call_that_is_heavier_than_the_limit_runs_alone() {
    assert_eq!(all_make_calls(4, &[1, 9, 2]).await, 9);
}

#[tokio::test(flavor = "multi_thread")]
async fn members_with_calls_of_every_weight_stay_within_the_limit() {
    let (server, gauge) = (Server::settled(), Arc::default());
    let mut loads = Vec::new();
    for _ in 0..3 {
        let fleet = join(&server.url(), 7, 64).await;
        loads.extend([1, 2, 5, 7].map(|weight| Load::weighing(weight, &fleet, 2, &gauge)));
    }
    for load in &loads {
        load.makes(10).await;
    }
    assert_eq!(gauge.take_peak(), 7);
}

#[tokio::test]
async fn members_that_each_hold_a_part_of_what_their_next_calls_need_go_on() {
    let server = Server::settled();
    let url = server.url();
    let (a, b) = (join(&url, 6, 4).await, join(&url, 6, 4).await);
    let (_long, short) = (
        [hold(&a, 2).await, hold(&b, 2).await],
        [hold(&a, 1).await, hold(&b, 1).await],
    );
    let calls = [&a, &b].map(|fleet| {
        let call = fleet.admit(Terms::new().weight(2));
        tokio::spawn(async { call.await.map(drop) })
    });
    until("both are in line", || server.waiting() == 2).await;
    drop(short);
    for call in calls {
        assert_eq!(soon(call).await.unwrap(), Ok(()));
    }
}

#[tokio::test]
async fn a_heavy_call_of_a_member_that_is_at_work_is_not_passed_for_ever() {
    let server = Server::settled();
    let a = join(&server.url(), 4, 4).await;
    let _long = insist(&a).await;
    let (gauge, mut loads) = (Arc::default(), Vec::new());
    for _ in 0..4 {
        loads.push(Load::on(&join(&server.url(), 4, 8).await, 4, &gauge));
    }
    loads[3].makes(5).await;
    assert_eq!(soon(a.request().weight(3).run(async {})).await, Ok(()));
}

#[tokio::test]
async fn a_heavy_call_that_gives_up_lets_the_light_ones_behind_it_go() {
    let server = Server::settled();
    let url = server.url();
    let _held = insist(&join(&url, 4, 0).await).await;
    let (a, b) = (join(&url, 4, 4).await, join(&url, 4, 4).await);
    let heavy = tokio::spawn(a.request().weight(usize::MAX).acquire());
    until("it is in line", || server.waiting() == 1).await;
    let light = waiter(&b).await;
    sleep(ms(100)).await;
    assert!(!heavy.is_finished() && !light.is_finished());
    heavy.abort();
    assert!(soon(light).await.unwrap().is_ok());
}

#[tokio::test]
async fn the_heaviest_call_gives_its_slots_back() {
    let server = Server::settled();
    let fleet = join(&server.url(), 4, 4).await;
    let heaviest = fleet.request().weight(usize::MAX);
    assert_eq!(soon(heaviest.run(sleep(ms(50)))).await, Ok(()));
    let _all = hold(&join(&server.url(), 4, 4).await, 4).await;
    assert_eq!(server.held(), 4);
}
