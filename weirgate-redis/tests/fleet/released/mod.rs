//! A deploy from 0.2.0. `sync.lua` here is that version's script, and must never be edited.

mod member;

use std::sync::Arc;

use tokio::time::sleep;

use self::member::OldMember;
use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn an_old_and_a_new_member_share_one_limit_in_either_order() {
    for is_old_first in [true, false] {
        let server = Server::settled();
        let url = server.url();
        let (mut old, new) = match is_old_first {
            true => (OldMember::join(&url, 3).await, join(&url, 3, 4).await),
            false => {
                let new = join(&url, 3, 4).await;
                (OldMember::join(&url, 3).await, new)
            }
        };
        assert_eq!(old.renew(0, 2).await.usable, 2);
        let held = insist(&new).await;
        let heavy = tokio::spawn(new.request().weight(2).acquire());
        until("it is in line", || server.waiting() == 1).await;
        old.hears("share").await;
        assert_eq!(old.renew(2, 1).await.usable, 2);
        sleep(ms(50)).await;
        assert!(!heavy.is_finished());

        // The old script hands the slots to the new member, and the new script hands them back.
        old.renew(0, 0).await;
        let heavy = soon(heavy).await.unwrap().unwrap();
        assert_eq!(old.renew(0, 3).await.usable, 0);
        drop((held, heavy));
        until("all are offered", || new.status().held == 0).await;
        old.hears("offer").await;
        assert_eq!(old.renew(0, 3).await.usable, 3);
        // Neither script has taken the other's keys for damage.
        assert_eq!((server.opens(), server.held()), (0, 3));
    }
}

#[tokio::test]
async fn the_limit_holds_while_both_scripts_run_by_turns() {
    let (server, gauge) = (Server::settled(), Arc::default());
    let mut old = OldMember::join(&server.url(), 4).await;
    assert_eq!(old.renew(0, 1).await.usable, 1);
    let new = join(&server.url(), 4, 64).await;
    let loads = [1, 3].map(|weight| Load::weighing(weight, &new, 4, &gauge));
    for _ in 0..10 {
        assert_eq!(old.renew(1, 0).await.usable, 1);
        loads[1].makes(2).await;
    }
    assert_eq!((gauge.take_peak(), server.opens()), (3, 0));
}

#[tokio::test]
async fn the_limit_of_old_members_counts_until_the_last_has_left() {
    let server = Server::settled();
    let url = server.url();
    let mut old = OldMember::join(&url, 30).await;
    let higher = join(&url, 40, 0).await;
    assert_eq!(higher.status().limit, 30);
    let lower = join(&url, 20, 0).await;
    old.hears("limit").await;
    assert_eq!(old.renew(0, 0).await.limit, 20);
    soon(lower.shutdown(LEASE)).await;
    assert_eq!(old.renew(0, 0).await.limit, 30);
    old.leave().await;
    // The old script tells nobody, so it is the next statement that finds out.
    drop(insist(&higher).await);
    assert_eq!(higher.status().limit, 40);
}

#[tokio::test]
async fn the_newest_override_wins_whichever_version_sets_it() {
    let server = Server::settled();
    let new = join(&server.url(), 40, 0).await;
    let mut old = OldMember::join(&server.url(), 40).await;
    new.set_limit(0).await.unwrap();
    let paused = old.renew(0, 1).await;
    assert_eq!((paused.limit, paused.usable), (0, 0));
    old.set_limit(50).await;
    until("it is the new one's too", || new.status().limit == 50).await;
    old.leave().await;
    assert_eq!(join(&server.url(), 40, 0).await.status().limit, 50);
}
