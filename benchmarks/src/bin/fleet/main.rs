//! Times a fleet's limit beside a polled script, and its rate beside a GCRA script. It also shows how
//! the server's load grows with members.
//!
//! ```text
//! cargo run --release -p weirgate-benchmarks --bin fleet [limit | rate]
//! ```
//!
//! It starts its own `redis-server` on loopback, and runs itself again for each process of the fleet.

mod gcra;
mod polled;
mod server;

use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use weirgate::Rate;
use weirgate_redis::FleetLimiter;

use gcra::Gcra;
use polled::Polled;
use server::Server;

const LIMIT: usize = 8;
const CALLERS: usize = 16;
const LEASE: Duration = Duration::from_secs(1);
const SPAN: Duration = Duration::from_secs(1);
const ROUNDS: usize = 3;

#[derive(Clone)]
enum Member {
    Fleet(FleetLimiter),
    Polled(Polled),
    Gcra(Gcra),
}

impl Member {
    async fn join(kind: &str, url: &str, name: &str, per_second: u64) -> Self {
        if per_second > 0 {
            let rate = Rate::per_second(per_second).burst(per_second / 100);
            let fleet = FleetLimiter::builder(name, 4096, CALLERS).lease(LEASE);
            return match kind {
                "weirgate" => Self::Fleet(fleet.rate(rate).connect(url).await.unwrap()),
                _ => Self::Gcra(Gcra::connect(url, name, rate).await),
            };
        }
        let fleet = FleetLimiter::builder(name, LIMIT, CALLERS).lease(LEASE);
        match kind {
            "weirgate" => Self::Fleet(fleet.connect(url).await.unwrap()),
            _ => Self::Polled(Polled::connect(url, name, LIMIT, LEASE).await),
        }
    }

    /// The calls that its callers finish by `end`. A call of 0 ms yields once.
    async fn call_until(self, end: Instant, call_ms: u64) -> usize {
        let work = move || async move {
            match call_ms {
                0 => tokio::task::yield_now().await,
                _ => sleep(Duration::from_millis(call_ms)).await,
            }
        };
        let caller = |member: Self| async move {
            let mut calls = 0;
            loop {
                match &member {
                    Self::Fleet(fleet) => fleet.run(work()).await.unwrap(),
                    Self::Gcra(gcra) => gcra.run(work()).await,
                    Self::Polled(polled) => polled.run(work()).await,
                }
                if Instant::now() >= end {
                    return calls;
                }
                calls += 1;
            }
        };
        let callers = JoinSet::from_iter((0..CALLERS).map(|_| caller(self.clone())));
        let calls = callers.join_all().await.into_iter().sum();
        if let Self::Fleet(fleet) = self {
            fleet.shutdown(SPAN).await;
        }
        calls
    }
}

#[derive(Clone, Copy)]
struct Shape {
    processes: usize,
    members_each: usize,
    call_ms: u64,
    /// The rate. 0 if the limit is timed.
    per_second: u64,
}

struct Sample {
    /// By member.
    calls: Vec<usize>,
    scripts: f64,
    cpu_seconds: f64,
}

impl Sample {
    fn total(&self) -> usize {
        self.calls.iter().sum()
    }
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

fn sample(server: &Server, kind: &str, shape: Shape) -> Sample {
    let start = (since_epoch() + Duration::from_millis(200))
        .as_micros()
        .to_string();
    let before = server.load();
    let spawn = |_| {
        let (members, call_ms) = (shape.members_each.to_string(), shape.call_ms.to_string());
        Command::new(std::env::current_exe().unwrap())
            .args([kind, &server.url, &start, &members, &call_ms])
            .arg(shape.per_second.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut calls = Vec::new();
    for process in (0..shape.processes).map(spawn).collect::<Vec<_>>() {
        let output = process.wait_with_output().unwrap();
        assert!(output.status.success(), "a member failed");
        let counts = String::from_utf8(output.stdout).unwrap();
        calls.extend(counts.lines().map(|count| count.parse::<usize>().unwrap()));
    }
    let after = server.load();
    Sample {
        calls,
        scripts: after.0 - before.0,
        cpu_seconds: after.1 - before.1,
    }
}

#[tokio::main(worker_threads = 2)]
async fn be_process(
    kind: &str,
    url: &str,
    start: &str,
    members: usize,
    call_ms: u64,
    per_second: u64,
) {
    let mut joined = Vec::new();
    for _ in 0..members {
        joined.push(Member::join(kind, url, start, per_second).await);
    }
    let start = Duration::from_micros(start.parse().unwrap());
    let start = Instant::now() + start.saturating_sub(since_epoch());
    sleep_until(start).await;
    let running = joined
        .into_iter()
        .map(|member| member.call_until(start + SPAN, call_ms));
    for calls in JoinSet::from_iter(running).join_all().await {
        println!("{calls}");
    }
}

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [kind, url, start, members, call_ms, per_second] = &args[..] {
        return be_process(
            kind,
            url,
            start,
            members.parse().unwrap(),
            call_ms.parse().unwrap(),
            per_second.parse().unwrap(),
        );
    }
    let server = Server::start();
    // A new server admits nobody until it has surely been up for a lease.
    std::thread::sleep(LEASE + Duration::from_secs(1));

    if args.first().is_none_or(|it| it == "limit") {
        let shapes = [
            (4, 1, 0, 0),
            (4, 4, 0, 0),
            (2, 1, 5, 0),
            (2, 5, 5, 0),
            (2, 25, 5, 0),
        ];
        table(&server, "Call", "polled script", &shapes);
    }
    if args.first().is_none_or(|it| it == "rate") {
        let shapes = [
            (4, 1, 0, 100_000_000),
            (2, 1, 0, 10_000),
            (2, 5, 0, 10_000),
            (2, 25, 0, 10_000),
        ];
        table(&server, "Rate", "GCRA script", &shapes);
    }
}

fn table(server: &Server, column: &str, peer: &str, shapes: &[(usize, usize, u64, u64)]) {
    println!(
        "| Members | {column} | Limiter | Calls a second | Round trips a call | Scripts a second | Server CPU | Fewest / most calls of a member |"
    );
    println!("|--:|---|---|--:|--:|--:|--:|--:|");
    for &(processes, members_each, call_ms, per_second) in shapes {
        let shape = Shape {
            processes,
            members_each,
            call_ms,
            per_second,
        };
        let call = match call_ms {
            _ if per_second > 0 => per_second.to_string(),
            0 => "yields once".to_owned(),
            _ => format!("sleeps {call_ms} ms"),
        };
        for kind in ["weirgate", peer] {
            let mut samples: Vec<_> = (0..ROUNDS).map(|_| sample(server, kind, shape)).collect();
            samples.sort_by_key(Sample::total);
            let median = &samples[ROUNDS / 2];
            let (calls, seconds) = (median.total() as f64, SPAN.as_secs_f64());
            println!(
                "| {} | {call} | {kind} | {:.0} | {:.5} | {:.0} | {:.1}% | {} / {} |",
                processes * members_each,
                calls / seconds,
                median.scripts / calls,
                median.scripts / seconds,
                100.0 * median.cpu_seconds / seconds,
                median.calls.iter().min().unwrap(),
                median.calls.iter().max().unwrap(),
            );
        }
    }
}
