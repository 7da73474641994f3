//! Rates that hold over the whole fleet.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use tokio::task::JoinSet;
use tokio::time::sleep;
use weirgate::{Admit, Rate, Rejected, Terms};
use weirgate_redis::{FleetBuilder, FleetError, FleetLimiter};

use crate::process::{Process, now};
use crate::server::{PREFIX, Server};
use crate::support::{LEASE, SHORT_LEASE, ms, soon, until};

const THROTTLED: FleetError = FleetError::Rejected(Rejected::Throttled);
const HOUR: Duration = Duration::from_secs(3600);
const ORDERS: &str = "WEIRGATE_TEST_RATED_MEMBER";
const ENTRY: &str = "rates::four_processes_keep_and_use_a_rate_though_one_is_killed";

fn member(queue: usize) -> FleetBuilder {
    FleetLimiter::builder("db", 64, queue).lease(LEASE)
}

async fn pair(builder: FleetBuilder, server: &Server) -> (FleetLimiter, FleetLimiter) {
    let join = || builder.clone().connect(server.url());
    (join().await.unwrap(), join().await.unwrap())
}

fn store() -> String {
    format!("{PREFIX}:rates")
}

/// Calls until the rate refuses, and says how many started.
async fn use_up(fleet: &FleetLimiter) -> usize {
    soon(async {
        let mut started = 0;
        loop {
            match fleet.run(async {}).await {
                Ok(()) => started += 1,
                Err(THROTTLED) if fleet.ready_in(Terms::new()) > HOUR / 2 => return started,
                Err(_) => sleep(ms(10)).await,
            }
        }
    })
    .await
}

/// Waits for a start, and gives two moments that it lies between.
///
/// Both are of the poll that started it, so a pause of the process cannot make starts look close.
async fn timed_start(fleet: &FleetLimiter) -> Result<(u128, u128), FleetError> {
    let mut acquire = std::pin::pin!(fleet.acquire());
    std::future::poll_fn(|cx| {
        let before = now();
        acquire.as_mut().poll(cx).map_ok(|_| (before, now()))
    })
    .await
}

/// The most starts that surely lie in one span of `period`.
fn most_in(period: Duration, starts: &[(u128, u128)]) -> usize {
    let within = |from: u128| {
        let is_in = |it: &&(u128, u128)| it.0 >= from && it.1 < from + period.as_micros();
        starts.iter().filter(is_in).count()
    };
    starts.iter().map(|it| within(it.0)).max().unwrap_or(0)
}

/// Has each member call as fast as it can for `time`, and gives the starts of each.
async fn saturate(members: &[FleetLimiter], time: Duration) -> Vec<Vec<(u128, u128)>> {
    let starts = Arc::new(Mutex::new(vec![Vec::new(); members.len()]));
    let mut callers = JoinSet::new();
    for (index, fleet) in members.iter().enumerate() {
        // The first has many more callers, which earns it nothing.
        for _ in 0..if index == 0 { 12 } else { 4 } {
            let (fleet, starts) = (fleet.clone(), starts.clone());
            callers.spawn(async move {
                loop {
                    match timed_start(&fleet).await {
                        Ok(start) => starts.lock().unwrap()[index].push(start),
                        Err(_) => sleep(ms(5)).await,
                    }
                }
            });
        }
    }
    sleep(time).await;
    callers.shutdown().await;
    starts.lock().unwrap().clone()
}

/// This is also where a rated member's process starts.
#[tokio::test]
async fn four_processes_keep_and_use_a_rate_though_one_is_killed() {
    if let Ok(url) = env::var(ORDERS) {
        return be_a_member(&url).await;
    }
    let server = Server::settled();
    let starts = Arc::<Mutex<Vec<(u128, u128)>>>::default();
    let spawn = |_| {
        let mut child = Process::command()
            .args(["--exact", ENTRY, "--nocapture", "--quiet"])
            .env(ORDERS, server.url())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, starts) = (BufReader::new(child.stdout.take().unwrap()), starts.clone());
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if let ["started", from, to] = line.split(' ').collect::<Vec<_>>()[..] {
                    let start = (from.parse().unwrap(), to.parse().unwrap());
                    starts.lock().unwrap().push(start);
                }
            }
        });
        child
    };
    let mut members: Vec<Child> = (0..4).map(spawn).collect();
    until("one starts", || !starts.lock().unwrap().is_empty()).await;
    sleep(ms(4500)).await;
    members[0].kill().unwrap();
    sleep(ms(5600)).await;
    for member in &mut members {
        member.wait().unwrap();
    }

    let starts = starts.lock().unwrap();
    let end = starts.iter().min().unwrap().0 + 10_000_000;
    let used = starts.iter().filter(|it| it.0 < end).count();
    println!("{used} starts in 10 s");
    assert!(most_in(ms(1000), &starts) <= 100);
    assert!(used >= 900, "{used}");
}

async fn be_a_member(url: &str) {
    thread::spawn(|| {
        _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0);
    });
    let fleet = member(64).lease(ms(5000)).rate(Rate::per_second(100));
    let fleet = fleet.connect(url).await.unwrap();
    let call = async || loop {
        match timed_start(&fleet).await {
            Ok((from, to)) => println!("started {from} {to}"),
            Err(_) => sleep(ms(5)).await,
        }
    };
    tokio::join!(call(), call(), call(), call());
}

#[tokio::test(flavor = "multi_thread")]
async fn members_share_a_spaced_rate_evenly() {
    let server = Server::settled();
    let (a, b) = pair(member(64).rate(Rate::per_second(40).burst(1)), &server).await;
    let starts = saturate(&[a, b], ms(1500)).await;
    let (all, fewest) = (starts.concat(), starts.iter().map(Vec::len).min().unwrap());
    assert!(most_in(ms(1000), &all) <= 40);
    assert!(most_in(ms(250), &all) <= 15);
    assert!(
        all.len() >= 20 && fewest * 3 >= all.len(),
        "{fewest} of {}",
        all.len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_several_rates_is_kept() {
    let server = Server::settled();
    let builder = member(64)
        .rate(Rate::new(5, ms(100)))
        .rate(Rate::per_hour(18));
    let (a, b) = pair(builder, &server).await;
    let starts = saturate(&[a, b], ms(1500)).await.concat();
    assert!(most_in(ms(100), &starts) <= 5);
    assert_eq!(starts.len(), 18);
}

#[tokio::test]
async fn most_calls_take_no_round_trip_and_what_is_left_goes_back() {
    let server = Server::settled();
    let (a, b) = pair(member(0).rate(Rate::per_hour(5000)), &server).await;
    for _ in 0..3000 {
        a.run(async {}).await.unwrap();
    }
    let stats: redis::InfoDict = server.ask(&["INFO", "commandstats"]);
    let line: String = stats.get("cmdstat_evalsha").unwrap();
    let scripts: usize = line[6..line.find(',').unwrap()].parse().unwrap();
    assert!(scripts < 300, "{scripts}");
    sleep(ms(600)).await;
    assert_eq!(use_up(&b).await, 2000);
}

#[tokio::test]
async fn work_that_cannot_wait_is_throttled_and_told_when_to_come_back() {
    let server = Server::settled();
    for (key, builder) in [member(0), member(8).max_wait(ms(60_000))]
        .into_iter()
        .enumerate()
    {
        let (a, b) = pair(builder.key_rate(Rate::per_hour(1)), &server).await;
        a.request().key(key).run(async {}).await.unwrap();
        for _ in 0..2 {
            assert_eq!(
                soon(b.request().key(key).run(async {})).await,
                Err(THROTTLED)
            );
        }
        let wait = b.ready_in(Terms::new().key(key));
        assert!(
            wait > HOUR - ms(60_000) && wait < HOUR + ms(5000),
            "{wait:?}"
        );
        let totals = b.stats().totals;
        assert_eq!(
            (totals.throttled, totals.withdrawn, totals.aborted),
            (2, 0, 0)
        );
    }
}

#[tokio::test]
async fn a_throttled_key_holds_no_slot_and_holds_up_no_other() {
    let server = Server::settled();
    let builder = FleetLimiter::builder("db", 1, 8).lease(LEASE);
    let (a, b) = pair(builder.key_rate(Rate::per_hour(1)), &server).await;
    a.request().key("hot").run(async {}).await.unwrap();
    let held = tokio::spawn(b.request().key("hot").acquire());
    until("it is throttled", || b.stats().throttled).await;
    assert_eq!((b.stats().active, b.stats().queued), (0, 1));
    soon(b.request().key("cold").run(async {})).await.unwrap();
    soon(b.run(async {})).await.unwrap();
    soon(a.request().key("other").run(async {})).await.unwrap();
    assert!(!held.is_finished());
}

#[tokio::test]
async fn waiters_keep_their_order() {
    let server = Server::settled();
    // Callers that have their slots at the same time may start in any order.
    let builder = FleetLimiter::builder("db", 1, 64).lease(LEASE);
    let (a, b) = pair(builder.rate(Rate::new(4, ms(100))), &server).await;
    let (order, mut callers) = (Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
    for index in 0..16 {
        let (a, b, order) = (a.clone(), b.clone(), order.clone());
        callers.spawn(async move { a.run(async {}).await });
        callers.spawn(async move { b.run(async { order.lock().unwrap().push(index) }).await });
    }
    assert!(soon(callers.join_all()).await.iter().all(Result::is_ok));
    assert_eq!(*order.lock().unwrap(), Vec::from_iter(0..16));
}

#[tokio::test]
async fn members_declare_what_they_spent_to_a_server_that_has_lost_it() {
    let server = Server::settled();
    let builder = member(0).lease(SHORT_LEASE).rate(Rate::per_hour(10));
    let (a, b) = pair(builder, &server).await;
    for _ in 0..6 {
        drop(crate::support::insist(&a).await);
    }
    sleep(ms(400)).await;
    server.ask::<()>(&["DEL", &store()]);
    assert_eq!(use_up(&b).await, 4);
}

#[tokio::test]
async fn a_replica_that_lags_is_told_only_what_it_missed() {
    let server = Server::settled();
    let builder = member(0).lease(SHORT_LEASE).rate(Rate::per_second(1000));
    let (a, b) = pair(builder.rate(Rate::per_hour(10)), &server).await;
    drop(crate::support::insist(&b).await);
    sleep(ms(400)).await;
    let old: Vec<(String, Vec<u8>)> = server.ask(&["HGETALL", &store()]);
    for _ in 0..5 {
        drop(crate::support::insist(&a).await);
    }
    sleep(ms(400)).await;
    let mut client = redis::Client::open(server.url()).unwrap();
    redis::cmd("HSET")
        .arg(store())
        .arg(old)
        .exec(&mut client)
        .unwrap();
    assert_eq!(use_up(&b).await, 4);
}

#[tokio::test]
async fn a_step_of_the_servers_clock_frees_nothing_and_stops_nothing() {
    let step = |server: &Server, seconds: &str| {
        let script = "local meta = cmsgpack.unpack(redis.call('HGET', KEYS[1], 'meta')) \
            meta.offset = meta.offset + ARGV[1] * 1e6 \
            redis.call('HSET', KEYS[1], 'meta', cmsgpack.pack(meta))";
        server.ask::<()>(&["EVAL", script, "1", &store(), seconds]);
    };
    let server = Server::settled();
    let (a, b) = pair(member(0).rate(Rate::per_hour(3)), &server).await;
    assert_eq!(use_up(&a).await, 3);
    sleep(ms(100)).await;
    step(&server, "7200");
    assert_eq!(use_up(&b).await, 0);

    let server = Server::settled();
    let (a, b) = pair(member(8).rate(Rate::new(1, ms(200))), &server).await;
    a.run(async {}).await.unwrap();
    step(&server, "-7200");
    soon(b.run(async {})).await.unwrap();
}

#[tokio::test]
async fn an_outage_share_does_not_pass_a_rate() {
    let server = Server::settled();
    let builder = member(8).outage_share(2).key_rate(Rate::per_hour(5));
    let fleet = builder.connect(server.url()).await.unwrap();
    drop(server);
    until("it notices", || !fleet.status().is_connected).await;
    let refused = soon(fleet.request().key(1).run(async {})).await;
    assert_eq!(refused, Err(FleetError::Unavailable));
    assert_eq!(
        (fleet.stats().totals.unavailable, fleet.stats().active),
        (1, 0)
    );
    soon(fleet.run(async {})).await.unwrap();
}

#[tokio::test]
async fn a_caller_that_is_seldom_polled_still_starts() {
    let server = Server::settled();
    let fleet = member(8).rate(Rate::per_second(1000));
    let fleet = fleet.connect(server.url()).await.unwrap();
    let mut acquire = std::pin::pin!(fleet.acquire());
    let mut cx = std::task::Context::from_waker(std::task::Waker::noop());
    soon(async {
        while acquire.as_mut().poll(&mut cx).is_pending() {
            sleep(ms(80)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn idle_keys_expire_and_the_log_stays_short() {
    let server = Server::settled();
    let builder = member(8).lease(SHORT_LEASE).rate(Rate::per_hour(1_000_000));
    let fleet = builder.key_rate(Rate::new(1, ms(50))).connect(server.url());
    let fleet = fleet.await.unwrap();
    for key in 0..400 {
        _ = fleet.request().key(key).run(async {}).await;
    }
    assert!(server.ask::<usize>(&["HSTRLEN", &store(), "all"]) < 1500);
    until("the keys are gone", || {
        server.ask::<usize>(&["HLEN", &store()]) == 3
    })
    .await;
}

#[tokio::test]
async fn a_member_that_is_told_to_wait_long_keeps_no_starts_from_others() {
    let server = Server::settled();
    let join = |count| member(0).rate(Rate::per_hour(count)).connect(server.url());
    let (low, high) = (join(1).await.unwrap(), join(3).await.unwrap());
    high.run(async {}).await.unwrap();
    assert_eq!(use_up(&low).await, 0);
    assert_eq!(use_up(&high).await, 2);
}

#[tokio::test]
async fn a_newcomer_with_an_outage_share_gets_no_start_from_a_server_that_lost_the_rates() {
    let server = Server::settled();
    let builder = member(0).rate(Rate::per_hour(1));
    let old = builder.clone().connect(server.url()).await.unwrap();
    old.run(async {}).await.unwrap();
    let join = async |server: &Server| {
        let builder = builder.clone().outage_share(2);
        builder.connect(server.url()).await.unwrap()
    };
    server.ask::<()>(&["FLUSHALL"]);
    for server in [&server, &Server::fresh()] {
        assert_eq!(soon(join(server).await.run(async {})).await, Err(THROTTLED));
    }
}
