//! Members in processes of their own, and an observer of what they run.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, thread};

use tokio::time::sleep;
use weirgate_redis::{Deployment, FleetLimiter};

use crate::server::Server;
use crate::support::{LEASE, join, ms, until};

const ORDERS: &str = "WEIRGATE_TEST_MEMBER";
/// Gives a member a rate as well.
pub const PER_SECOND: &str = "WEIRGATE_TEST_PER_SECOND";
const ENTRY: &str = "process::a_member_in_another_process_shares_the_limit";

/// What a member's callers do, over and over.
#[derive(Clone, Copy)]
pub enum Work {
    /// One caller, whose call never ends.
    Hold,
    /// Three callers. Most calls take milliseconds, and a few outlast a lease.
    Mixed { seed: u64 },
}

pub struct Process {
    child: Child,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Process {
    pub fn start(url: &str, limit: usize, lease: Duration, work: Work) -> Self {
        Self::start_as(Self::command(), url, limit, lease, work)
    }

    pub fn command() -> Command {
        Command::new(env::current_exe().unwrap())
    }

    pub fn start_as(
        mut command: Command,
        url: &str,
        limit: usize,
        lease: Duration,
        work: Work,
    ) -> Self {
        let work = match work {
            Work::Hold => "hold".to_owned(),
            Work::Mixed { seed } => seed.to_string(),
        };
        let mut child = command
            .args(["--exact", ENTRY, "--nocapture", "--quiet"])
            .env(
                ORDERS,
                format!("{url} {limit} {} {work}", lease.as_millis()),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let lines = Arc::<Mutex<Vec<_>>>::default();
        let heard = lines.clone();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                heard.lock().unwrap().push(line);
            }
        });
        Self { child, lines }
    }

    /// Everything that it has printed or logged.
    pub fn output(&self) -> String {
        self.lines.lock().unwrap().join("\n")
    }

    pub async fn says(&self, text: &str) {
        until(text, || self.output().contains(text)).await;
    }

    /// For each call, the first and last moments at which it is known to have run.
    pub fn spans(&self) -> Vec<(u128, u128)> {
        let mut spans = HashMap::new();
        for line in self.lines.lock().unwrap().iter() {
            if let ["ran", caller, from, to] = line.split(' ').collect::<Vec<_>>()[..] {
                let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
                spans.insert((caller.to_owned(), from), (from, to));
            }
        }
        spans.into_values().collect()
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn pause(&mut self) {
        self.signal("STOP");
    }

    pub fn resume(&mut self) {
        self.signal("CONT");
    }

    fn signal(&mut self, name: &str) {
        if let Ok(None) = self.child.try_wait() {
            let script = format!("kill -{name} {}", self.child.id());
            _ = Command::new("sh").args(["-c", &script]).status();
        }
    }
}

impl Drop for Process {
    /// `wait` closes its input, at which it exits.
    fn drop(&mut self) {
        self.resume();
        _ = self.child.wait();
    }
}

/// Microseconds by the wall clock, which all processes share.
pub fn now() -> u128 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_micros()
}

/// The most calls that ran at one moment.
pub fn peak(spans: &[(u128, u128)]) -> i32 {
    let mut steps: Vec<_> = spans
        .iter()
        .flat_map(|&(from, to)| [(from, 1), (to, -1)])
        .collect();
    steps.sort();
    let running = steps.iter().scan(0, |running, (_, step)| {
        *running += step;
        Some(*running)
    });
    running.max().unwrap_or(0)
}

/// This is also where a member's process starts.
#[tokio::test]
async fn a_member_in_another_process_shares_the_limit() {
    if let Ok(orders) = env::var(ORDERS) {
        return be_a_member(&orders).await;
    }
    let server = Server::settled();
    let other = Process::start(&server.url(), 2, LEASE, Work::Hold);
    other.says("ran").await;

    let fleet = join(&server.url(), 2, 0).await;
    let _second = fleet.acquire().await.unwrap();
    assert_eq!(
        fleet.run(async {}).await,
        Err(weirgate::Rejected::Full.into())
    );
    assert_eq!((fleet.status().members, fleet.status().held_by_all), (2, 2));
}

/// A URL, or `sentinel=` or `cluster=` and URLs with commas between them.
pub fn deployment(text: &str) -> Deployment {
    match text.split_once('=') {
        Some(("sentinel", urls)) => Deployment::sentinel(urls.split(','), "main"),
        Some(("cluster", urls)) => Deployment::cluster(urls.split(',')),
        _ => Deployment::server(text),
    }
}

async fn be_a_member(orders: &str) {
    thread::spawn(|| {
        _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0);
    });
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .init();
    let [url, limit, lease, work] = orders.split(' ').collect::<Vec<_>>()[..] else {
        panic!("bad orders");
    };
    let lease = ms(lease.parse().unwrap());
    let builder = FleetLimiter::builder("db", limit.parse().unwrap(), 8).lease(lease);
    let builder = match env::var(PER_SECOND) {
        Ok(count) => builder.rate(weirgate::Rate::per_second(count.parse().unwrap())),
        Err(_) => builder,
    };
    let fleet = loop {
        match builder.clone().connect_with(deployment(url)).await {
            Ok(fleet) => break fleet,
            Err(error) => println!("refused: {error} {error:?}"),
        }
        sleep(ms(50)).await;
    };
    println!("joined {} {fleet:?}", now());

    let call = async |caller: u64, length: Duration| {
        if let Err(error) = fleet.run(report(caller, length)).await {
            println!("failed: {error:?}");
            sleep(ms(20)).await;
        }
    };
    let Ok(seed) = work.parse::<u64>() else {
        loop {
            call(0, Duration::MAX).await;
        }
    };
    let keep_calling = async |caller| {
        let mut random = fastrand::Rng::with_seed(seed ^ caller);
        loop {
            let is_long = random.u8(..25) == 0;
            call(
                caller,
                if is_long {
                    2 * lease
                } else {
                    ms(random.u64(10..30))
                },
            )
            .await;
        }
    };
    tokio::join!(keep_calling(0), keep_calling(1), keep_calling(2));
}

/// Says that it runs, for `length`.
///
/// A moment is reported only once `run` has polled again after it. A process can be paused just
/// before it reads the clock, and no lease can prevent that one step.
async fn report(caller: u64, length: Duration) {
    let from = now();
    let mut to = from;
    loop {
        sleep(ms(4)).await;
        println!("ran {caller} {from} {to}");
        if to.saturating_sub(from) >= length.as_micros() {
            return;
        }
        to = now();
    }
}
