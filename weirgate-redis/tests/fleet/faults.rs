//! Wrong clocks, cut wires, dead members and servers that forget.

use std::env;
use std::process::Command;

use tokio::time::sleep;
use weirgate_redis::{FleetError, FleetLimiter};

use crate::process::{Process, Work, now, peak};
use crate::proxy::{Proxy, Wire};
use crate::server::{PREFIX, Server, require};
use crate::support::*;

#[tokio::test]
async fn a_member_whose_clock_is_a_minute_ahead_still_waits() {
    require("faketime", "faketime", "libfaketime");
    let (server, lease) = (Server::settled(), ms(10_000));
    let held = insist(&join_for(lease, &server.url(), 1, 0).await).await;
    let mut ahead = Command::new("faketime");
    ahead
        .args(["-m", "--exclude-monotonic", "-f", "+60s"])
        .arg(env::current_exe().unwrap());
    let b = Process::start_as(ahead, &server.url(), 1, lease, Work::Hold);
    until("it is in line", || server.waiting() == 1).await;
    sleep(ms(300)).await;
    assert!(b.spans().is_empty());
    drop(held);
    b.says("ran").await;
    assert!(
        b.spans()[0].0 > now() + 40_000_000,
        "its clock is not ahead"
    );
}

#[tokio::test]
async fn a_holder_survives_a_short_cut_and_is_stopped_in_a_long_one_before_the_next_starts() {
    let (server, lease) = (Server::settled(), ms(3000));
    let proxy = Proxy::to(&server).await;
    let a = Process::start(&proxy.url(), 1, lease, Work::Hold);
    a.says("ran").await;
    let b = Process::start(&server.url(), 1, lease, Work::Hold);
    // Just before a renewal is the worst moment.
    sleep(ms(400)).await;
    proxy.set(Wire::Silent);
    sleep(ms(1200)).await;
    proxy.set(Wire::Open);
    sleep(ms(1200)).await;
    assert!(!a.output().contains("LeaseLost") && b.spans().is_empty());

    proxy.set(Wire::Silent);
    b.says("ran").await;
    assert!(a.output().contains("LeaseLost"));
    assert_eq!(peak(&[a.spans(), b.spans()].concat()), 1);
}

#[tokio::test]
async fn an_empty_restart_admits_nobody_too_soon_and_a_killed_holder_frees_its_slot() {
    let (mut server, lease) = (Server::settled(), SHORT_LEASE);
    let proxies = [Proxy::to(&server).await, Proxy::to(&server).await];
    let a = Process::start(&proxies[0].url(), 1, lease, Work::Hold);
    a.says("ran").await;
    proxies[0].set(Wire::Closed);
    Proxy::restart(&mut server, &proxies);
    let mut b = Process::start(&proxies[1].url(), 1, lease, Work::Hold);
    b.says("ran").await;
    assert_eq!(peak(&[a.spans(), b.spans()].concat()), 1);

    proxies[0].set(Wire::Open);
    until("it is back in line", || server.waiting() == 1).await;
    b.kill();
    let killed = now();
    let started = || {
        a.spans()
            .into_iter()
            .map(|span| span.0)
            .find(|from| *from > killed)
    };
    until("the slot is passed on", || started().is_some()).await;
    assert!(started().unwrap() - killed < lease.as_micros() * 3 / 2);
}

#[tokio::test]
async fn an_outage_refuses_waiters_and_newcomers_or_gives_them_the_outage_share() {
    let server = Server::settled();
    let proxy = Proxy::to(&server).await;
    let strict = join(&proxy.url(), 2, 1).await;
    let lenient = FleetLimiter::builder("db", 2, 0).outage_share(1);
    let lenient = lenient.connect(proxy.url()).await.unwrap();
    let held = hold(&strict, 2).await;
    let waiting = waiter(&strict).await;

    proxy.set(Wire::Closed);
    assert_eq!(
        soon(waiting).await.unwrap().err(),
        Some(FleetError::Unavailable)
    );
    assert_eq!(strict.run(async {}).await, Err(FleetError::Unavailable));
    assert_eq!(
        soon(strict.set_limit(9)).await,
        Err(FleetError::Unavailable)
    );
    let totals = strict.stats().totals;
    assert_eq!((totals.unavailable, totals.full), (2, 0));
    until("it has noticed", || !lenient.status().is_connected).await;
    assert_eq!(lenient.run(lenient.run(async {})).await, Ok(Err(FULL)));

    drop(held);
    proxy.set(Wire::Open);
    until("it is back", || strict.status().is_connected).await;
    assert_eq!(soon(strict.run(async {})).await, Ok(()));
}

#[tokio::test]
async fn an_evicted_key_neither_adds_a_slot_nor_loses_one() {
    for key in ["meta", "shares"] {
        let server = Server::settled();
        let a = join_for(SHORT_LEASE, &server.url(), 1, 1).await;
        let held = insist(&a).await;
        server.ask::<()>(&["DEL", &format!("{PREFIX}:{key}")]);
        let b = join_for(SHORT_LEASE, &server.url(), 1, 1).await;
        let waiting = tokio::spawn(async move { insist(&b).await });
        sleep(SHORT_LEASE + ms(200)).await;
        assert!(!waiting.is_finished());
        drop(held);
        drop(soon(waiting).await.unwrap());
    }
}

#[tokio::test]
async fn a_newcomer_after_a_flush_waits_until_a_holder_that_cannot_report_it_has_stopped() {
    let server = Server::fresh();
    server.outlast(SHORT_LEASE).await;
    server.settle(PREFIX);
    let proxy = Proxy::to(&server).await;
    let held = insist(&join_for(SHORT_LEASE, &proxy.url(), 1, 1).await).await;
    proxy.set(Wire::Silent);
    server.ask::<()>(&["FLUSHALL"]);
    let _next = insist(&join_for(SHORT_LEASE, &server.url(), 1, 1).await).await;
    assert!(held.is_lease_lost());
}

#[tokio::test]
async fn members_that_start_together_on_an_old_server_do_not_wait() {
    let server = Server::fresh();
    server.outlast(SHORT_LEASE).await;
    let url = server.url();
    let join = || join_for(SHORT_LEASE, &url, 4, 0);
    let started = now() / 1000;
    let _members = tokio::join!(join(), join(), join(), join());
    assert!(server.opens() < started + SHORT_LEASE.as_millis());
}

#[tokio::test]
async fn a_holder_with_no_connection_at_a_flush_is_counted_again_once_it_is_back() {
    let server = Server::fresh();
    server.outlast(SHORT_LEASE).await;
    server.settle(PREFIX);
    let proxy = Proxy::to(&server).await;
    let holder = join(&proxy.url(), 1, 0).await;
    let _held = insist(&holder).await;
    proxy.set(Wire::Closed);
    until("the server has seen it go", || {
        server
            .ask::<Vec<String>>(&["PUBSUB", "CHANNELS"])
            .is_empty()
    })
    .await;
    server.ask::<()>(&["FLUSHALL"]);
    let newcomer = join_for(SHORT_LEASE, &server.url(), 1, 0).await;
    let too_many = insist(&newcomer).await;

    proxy.set(Wire::Open);
    until("it has shown the loss", || server.opens() > now() / 1000).await;
    drop(too_many);
    until("only the holder has a slot", || server.held() == 1).await;
    assert!(newcomer.run(async {}).await.is_err());
}

#[tokio::test]
async fn a_renewal_that_comes_too_late_does_not_hold_up_the_others() {
    let server = Server::settled();
    let proxy = Proxy::to(&server).await;
    let _late = join_for(ms(600), &proxy.url(), 2, 0).await;
    proxy.set(Wire::Slow(ms(1000)));
    let _other = join_for(ms(300), &server.url(), 2, 0).await;
    sleep(ms(1300)).await;
    assert_eq!(server.opens(), 0);
}

/// `WEIRGATE_SEED` chooses another run.
#[tokio::test]
async fn the_limit_holds_and_no_slot_leaks_under_random_faults() {
    const LIMIT: usize = 3;
    let seed = env::var("WEIRGATE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut server, lease) =
        (fastrand::Rng::with_seed(seed), Server::settled(), ms(400));
    let start =
        |proxy: &Proxy, seed| Process::start(&proxy.url(), LIMIT, lease, Work::Mixed { seed });
    let (mut proxies, mut members, mut spans) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..4 {
        proxies.push(Proxy::to(&server).await);
        members.push(start(proxies.last().unwrap(), random.u64(..)));
    }
    members[3].says("ran").await;

    let mut faults: Vec<_> = (0..12).map(|n| n % 6).collect();
    random.shuffle(&mut faults);
    for fault in faults {
        let victim = random.usize(..4);
        match fault {
            0 => {
                members[victim].kill();
                spans.extend(members[victim].spans());
                members[victim] = start(&proxies[victim], random.u64(..));
            }
            1 => members[victim].pause(),
            2 => proxies[victim].set(Wire::Closed),
            3 => proxies[victim].set(Wire::Silent),
            4 => proxies[victim].set(Wire::Slow(ms(random.u64(10..500)))),
            _ => {
                proxies[victim].set(Wire::Closed);
                Proxy::restart(&mut server, &proxies);
            }
        }
        sleep(ms(random.u64(200..700))).await;
        members[victim].resume();
        proxies[victim].set(Wire::Open);
    }

    let calm = now();
    for member in &members {
        until("it runs again", || {
            member.spans().iter().any(|span| span.0 > calm)
        })
        .await;
    }
    for member in &mut members {
        member.kill();
    }
    let last = join(&server.url(), LIMIT, 1).await;
    let _all = hold(&last, LIMIT).await;
    assert_eq!(server.held(), LIMIT as i64);
    spans.extend(members.iter().flat_map(Process::spans));
    assert_eq!(peak(&spans), LIMIT as i32, "seed {seed}");
}
