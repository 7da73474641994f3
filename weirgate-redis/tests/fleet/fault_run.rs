//! Seeded faults against members in several processes, on Sentinel and on Cluster.
//!
//! `WEIRGATE_SEED` chooses another run, and `WEIRGATE_ROUNDS` makes it longer.

use std::env;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;
use weirgate_redis::FleetLimiter;

use crate::process::{PER_SECOND, Process, Work, deployment, now, peak};
use crate::server::{PREFIX, Server};
use crate::support::{hold, ms, until};
use crate::topology::{Cluster, Sentinels, in_sync};

const LIMIT: usize = 3;
const RATE: usize = 25;
const LEASE: Duration = ms(600);

#[derive(Clone, Copy)]
enum Fault {
    KillMember,
    PauseMember,
    CutConnections,
    StallPrimary,
    FailOver,
    Reshard,
    KillPrimary,
}

enum Servers {
    Sentinels(Box<Sentinels>),
    Cluster(Cluster),
}

impl Servers {
    async fn primary(&mut self) -> &mut Server {
        match self {
            Self::Sentinels(set) => {
                let index = set.primary();
                &mut set.servers[index]
            }
            Self::Cluster(cluster) => {
                let index = cluster.owner().await;
                &mut cluster.nodes[index]
            }
        }
    }

    async fn fail_over(&self) {
        match self {
            Self::Sentinels(set) => {
                let old = &set.servers[set.primary()];
                set.fail_over().await;
                // It takes writes for longer than a lease. The sentinels would need 8 s to end that.
                sleep(2 * LEASE).await;
                let new = &set.servers[set.primary()];
                old.order(&format!("REPLICAOF 127.0.0.1 {}", new.port));
                in_sync(old).await;
            }
            Self::Cluster(cluster) => cluster.fail_over().await,
        }
    }
}

fn setting(name: &str) -> u64 {
    env::var(name).map_or(1, |value| value.parse().unwrap())
}

async fn all_run_again(members: &[Process]) {
    let calm = now();
    for member in members {
        let has_run = || member.spans().iter().any(|span| span.0 > calm);
        until("the member runs again", has_run).await;
    }
}

async fn run(mut servers: Servers, address: &str) {
    use Fault::*;
    let seed = setting("WEIRGATE_SEED");
    let mut random = Rng::with_seed(seed);
    let start = |seed| {
        let mut command = Process::command();
        command.env(PER_SECOND, RATE.to_string());
        Process::start_as(command, address, LIMIT, LEASE, Work::Mixed { seed })
    };
    let mut members: Vec<_> = (0..4).map(|_| start(random.u64(..))).collect();
    let mut spans = Vec::new();
    all_run_again(&members).await;

    let round = [
        KillMember,
        PauseMember,
        CutConnections,
        StallPrimary,
        FailOver,
        Reshard,
    ];
    let mut faults = round.repeat(setting("WEIRGATE_ROUNDS") as usize);
    random.shuffle(&mut faults);
    // Last, as it leaves no replica.
    faults.push(KillPrimary);
    for fault in faults {
        let (victim, length) = (random.usize(..members.len()), random.u64(200..800));
        match (fault, &servers) {
            (PauseMember, _) => members[victim].pause(),
            (CutConnections, _) => servers.primary().await.order("CLIENT KILL TYPE pubsub"),
            (StallPrimary, _) => {
                // Too short for a failover, which the next fault would not expect.
                let pause = format!("CLIENT PAUSE {}", length / 2);
                servers.primary().await.order(&pause);
            }
            (FailOver, _) => servers.fail_over().await,
            (Reshard, Servers::Cluster(cluster)) => {
                cluster.reshard(async || sleep(ms(length / 4)).await).await;
            }
            (KillPrimary, _) => servers.primary().await.kill(),
            (KillMember | Reshard, _) => {
                members[victim].kill();
                spans.extend(members[victim].spans());
                members[victim] = start(random.u64(..));
            }
        }
        sleep(ms(length)).await;
        members[victim].resume();
    }

    all_run_again(&members).await;
    members.iter_mut().for_each(Process::kill);
    let builder = FleetLimiter::builder("db", LIMIT, 1).lease(3 * LEASE);
    let last = builder.connect_with(deployment(address)).await.unwrap();
    let _all = hold(&last, LIMIT).await;
    let meta = format!("{PREFIX}:meta");
    let held: usize = servers.primary().await.ask(&["HGET", &meta, "held"]);
    spans.extend(members.iter().flat_map(Process::spans));
    assert_eq!(held, LIMIT, "seed {seed}");
    assert!(peak(&spans) <= LIMIT as i32, "seed {seed}");
    // A call that has its slot can be held up before it reads the clock.
    let seconds: Vec<_> = spans
        .iter()
        .map(|span| (span.0, span.0 + 1_000_000))
        .collect();
    println!("peak {}, busiest second {}", peak(&spans), peak(&seconds));
    assert!(peak(&seconds) <= (RATE + LIMIT) as i32, "seed {seed}");
}

#[tokio::test]
async fn nothing_is_passed_and_no_slot_leaks_under_sentinels() {
    let set = Sentinels::start().await;
    let address = format!("sentinel={}", set.urls().join(","));
    run(Servers::Sentinels(Box::new(set)), &address).await;
}

#[tokio::test]
async fn nothing_is_passed_and_no_slot_leaks_on_a_cluster() {
    let cluster = Cluster::start().await;
    let address = format!("cluster={}", cluster.urls().join(","));
    run(Servers::Cluster(cluster), &address).await;
}
