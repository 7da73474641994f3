//! Runs the contenders of a row in turn and compares their median times.
//!
//! A contender is an async function that takes a count, passes the numbers `0..count` through the
//! work being timed and returns their sum. The sum is checked, so work can be neither lost nor
//! optimised away.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};

/// A count is a multiple of this, unless its row sets one, so it divides evenly among tasks.
pub const BATCH: u64 = 1024;

/// A time limit that no row reaches.
pub const NEVER: Duration = Duration::from_secs(60);

const ROUNDS: usize = 7;
const TIME_PER_ROW: Duration = Duration::from_secs(1);

/// One piece of work, done by weirgate and by its peers.
pub struct Row {
    name: String,
    contenders: Vec<Contender>,
    count: Option<u64>,
}

struct Contender {
    name: &'static str,
    role: Role,
    work: Box<dyn Fn(u64) -> BoxFuture<'static, u64>>,
}

#[derive(PartialEq)]
enum Role {
    Ours,
    Peer,
    Reference,
}

/// An async function from a count to the sum of `0..count`.
pub trait Work: Fn(u64) -> Self::Sum + 'static {
    type Sum: Future<Output = u64> + Send + 'static;
}

impl<F, Sum> Work for F
where
    F: Fn(u64) -> Sum + 'static,
    Sum: Future<Output = u64> + Send + 'static,
{
    type Sum = Sum;
}

impl Row {
    /// Starts a row with the way weirgate does the work.
    pub fn new(name: impl Into<String>, ours: impl Work) -> Self {
        let row = Self {
            name: name.into(),
            contenders: Vec::new(),
            count: None,
        };
        row.with("weirgate", Role::Ours, ours)
    }

    /// Adds another way to do the same work. The fastest peer sets the ratio.
    pub fn peer(self, name: &'static str, work: impl Work) -> Self {
        self.with(name, Role::Peer, work)
    }

    /// Adds a contender that promises less. It is shown, but left out of the ratio.
    pub fn reference(self, name: &'static str, work: impl Work) -> Self {
        self.with(name, Role::Reference, work)
    }

    /// Times exactly `count` items, and not as many as fill the row's time.
    pub fn with_count(mut self, count: u64) -> Self {
        self.count = Some(count);
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn with(mut self, name: &'static str, role: Role, work: impl Work) -> Self {
        // For a profile that shows weirgate alone.
        if role != Role::Ours && std::env::var_os("NO_PEERS").is_some() {
            return self;
        }
        let work = Box::new(move |count| work(count).boxed());
        self.contenders.push(Contender { name, role, work });
        self
    }

    /// Each contender's median nanoseconds an item, on the wall clock and of CPU time.
    /// Rounds interleave so that drift hits all alike.
    fn measure(&self) -> (Vec<f64>, Vec<f64>) {
        let runtime = runtime();
        // Sizing a contender costs about one round more.
        let turn = TIME_PER_ROW / ((ROUNDS + 1) * self.contenders.len()) as u32;
        let counts: Vec<_> = self
            .contenders
            .iter()
            .map(|contender| {
                self.count
                    .unwrap_or_else(|| contender.count_that_fills(turn, &runtime))
            })
            .collect();
        let mut samples = vec![(Vec::new(), Vec::new()); counts.len()];
        for _ in 0..ROUNDS {
            for (i, contender) in self.contenders.iter().enumerate() {
                let an_item = |time: Duration| time.as_nanos() as f64 / counts[i] as f64;
                let cpu = ProcessTime::now();
                samples[i]
                    .0
                    .push(an_item(contender.time(counts[i], &runtime)));
                samples[i].1.push(an_item(cpu.elapsed()));
            }
        }
        samples
            .into_iter()
            .map(|(wall, cpu)| (median(wall), median(cpu)))
            .unzip()
    }

    fn print(&self, (times, cpu): &(Vec<f64>, Vec<f64>), hop: f64) {
        let ours = times[0];
        let others = || self.contenders.iter().zip(times).skip(1);
        let peers: Vec<_> = others()
            .map(|(Contender { name, role, .. }, time)| match role {
                Role::Reference => format!("{name} {time:.1} (reference only)"),
                _ => format!("{name} {time:.1}"),
            })
            .collect();
        let [ratio, cpu] = [times, cpu].map(|times| {
            let peers = self
                .contenders
                .iter()
                .zip(times)
                .filter(|it| it.0.role == Role::Peer);
            let least = peers
                .map(|(_, time)| time / times[0])
                .min_by(f64::total_cmp);
            least.map_or("-".to_owned(), |ratio| format!("{ratio:.2}x"))
        });
        let (name, peers) = (&self.name, peers.join("; "));
        println!("| {name} | {ours:.1} | {peers} | {ratio} | {cpu} | {hop:.0} |");
    }
}

impl Contender {
    /// Warms the contender up and finds the count that keeps it busy for `turn`.
    fn count_that_fills(&self, turn: Duration, runtime: &Runtime) -> u64 {
        let mut batches = 1;
        loop {
            let share = self.time(batches * BATCH, runtime).div_duration_f64(turn);
            if share >= 0.25 {
                return (batches as f64 / share).ceil() as u64 * BATCH;
            }
            batches *= 2;
        }
    }

    fn time(&self, count: u64, runtime: &Runtime) -> Duration {
        let work = (self.work)(count);
        // Services call from a task. Under `block_on`, every wake-up would cross threads.
        let driver = runtime.spawn(async move {
            let start = Instant::now();
            (work.await, start.elapsed())
        });
        let (sum, elapsed) = runtime.block_on(driver).expect("the work finishes");
        assert_eq!(
            sum,
            (0..count).sum::<u64>(),
            "{} got the sum wrong",
            self.name
        );
        elapsed
    }
}

pub fn runtime() -> Runtime {
    let workers = std::env::var("WORKERS").map_or(2, |it| it.parse().expect("WORKERS is a number"));
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build();
    runtime.expect("the runtime starts")
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The nanoseconds that a write takes to reach another core.
///
/// On a virtual machine this changes from minute to minute, and contended rows change with it.
fn core_hop() -> f64 {
    const HOPS: u64 = 4_000;
    if available_parallelism().map_or(1, usize::from) < 2 {
        return 0.0;
    }
    let ball = AtomicU64::new(0);
    let play = |first: u64| {
        let times = (first..HOPS).step_by(2).map(|hop| {
            let start = Instant::now();
            while ball.load(Ordering::Acquire) != hop {
                // Lets the other player in when both have been put on one core.
                if start.elapsed() > Duration::from_micros(20) {
                    std::thread::yield_now();
                }
            }
            ball.store(hop + 1, Ordering::Release);
            start.elapsed().as_nanos() as f64 / 2.0
        });
        median(times.collect())
    };
    std::thread::scope(|threads| {
        threads.spawn(|| play(1));
        play(0)
    })
}

/// Measures the rows, printing each as it ends.
pub fn print_table(rows: &[Row]) {
    println!(
        "| Work | weirgate, ns an item | Peers, ns an item | Fastest peer / weirgate | The same in CPU time | Hop, ns |"
    );
    println!("|---|--:|---|--:|--:|--:|");
    for row in rows {
        row.print(&row.measure(), core_hop());
    }
}
