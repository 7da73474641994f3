//! Builds a dashboard from a required call, the first good replica and optional widgets, all under
//! one deadline.
//!
//! ```text
//! cargo run --example dashboard
//! ```

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep};
use weirgate::{Outcome, first_success, scope, supervised};

const DEADLINE: Duration = Duration::from_millis(300);
/// Widgets give up this much earlier, so that a slow one costs only itself and not the page.
const MARGIN: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct Dashboard {
    profile: &'static str,
    balance: &'static str,
    widgets: Vec<&'static str>,
}

/// However this ends, no call to a backend is still running when it returns.
async fn dashboard(backends: &Backends) -> Result<Dashboard> {
    scope(async |s| {
        // A child's error cancels the others and is the scope's result, so awaiting needs no `?`.
        let profile = s.fork(backends.profile.call());
        let balance = s.fork(first_good(&backends.replicas));
        let widgets = those_in_time(&backends.widgets).await;
        Ok(Dashboard {
            profile: profile.await,
            balance: balance.await,
            widgets,
        })
    })
    .timeout(DEADLINE)
    .await?
}

/// Asks every replica at once. The first answer cancels the other calls.
async fn first_good(replicas: &[Service]) -> Result<&'static str> {
    first_success(async |s| {
        for replica in replicas {
            s.fork(replica.call());
        }
    })
    .await
    .context("no replica answered")
}

/// Asks for every widget at once, and leaves out those that fail or are late.
async fn those_in_time(widgets: &[Service]) -> Vec<&'static str> {
    let outcomes = supervised(async |s| {
        for widget in widgets {
            s.fork(widget.call());
        }
    })
    .timeout(DEADLINE - MARGIN)
    .await;
    outcomes.into_iter().filter_map(Outcome::ok).collect()
}

struct Backends {
    profile: Service,
    replicas: [Service; 3],
    widgets: [Service; 3],
}

impl Backends {
    fn typical() -> Self {
        Self {
            profile: Service::up("Ada", 40),
            replicas: [
                Service::down("replica 1", 10),
                Service::up("replica 2", 200),
                Service::up("replica 3", 60),
            ],
            widgets: [
                Service::up("news", 80),
                Service::down("weather", 20),
                Service::up("offers", 30),
            ],
        }
    }
}

/// Stands for a remote service: after `millis` it answers with its name, or fails.
struct Service {
    name: &'static str,
    millis: u64,
    is_up: bool,
}

impl Service {
    fn up(name: &'static str, millis: u64) -> Self {
        Self {
            name,
            millis,
            is_up: true,
        }
    }

    fn down(name: &'static str, millis: u64) -> Self {
        Self {
            is_up: false,
            ..Self::up(name, millis)
        }
    }

    async fn call(&self) -> Result<&'static str> {
        sleep(Duration::from_millis(self.millis)).await;
        ensure!(self.is_up, "{} is down", self.name);
        Ok(self.name)
    }
}

/// One request as a line of text, and how many milliseconds it took.
async fn request(change: fn(&mut Backends)) -> (String, u128) {
    let mut backends = Backends::typical();
    change(&mut backends);
    let start = Instant::now();
    let line = match dashboard(&backends).await {
        Ok(page) => format!("{}, {}, {:?}", page.profile, page.balance, page.widgets),
        Err(error) => format!("error: {error}"),
    };
    (line, start.elapsed().as_millis())
}

#[tokio::main]
async fn main() {
    for (day, (line, millis)) in [
        ("typical", request(|_| {}).await),
        ("slow news", request(|b| b.widgets[0].millis = 5000).await),
        ("profile down", request(|b| b.profile.is_up = false).await),
        ("slow profile", request(|b| b.profile.millis = 5000).await),
    ] {
        println!("{day:<12} {millis:>4} ms  {line}");
    }
}

#[cfg(test)]
#[path = "tests/dashboard/outcomes.rs"]
mod outcomes;
