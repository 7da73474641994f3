//! This side of `rate.lua`: what a member tells it, and what it says back.

use std::fmt::Display;
use std::sync::LazyLock;

use redis::Script;
use tokio::time::{Duration, Instant};
use weirgate::Rate;

use super::rules::{Name, Rules};
use crate::ConnectError;
use crate::link::Primary;

static RATE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rate.lua")));

/// How long a member that is late for its turn keeps its place.
const GRACE: Duration = Duration::from_millis(50);
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Ask {
    pub(super) name: Name,
    /// The starts that callers wait for.
    pub(super) needed: u64,
    /// Those, and the ones that callers are expected to come for.
    pub(super) wanted: u64,
    /// Where starts that were not used are logged, and how many they are.
    pub(super) unused: Vec<(u64, u64)>,
}

impl Ask {
    pub(super) fn new(name: Name) -> Self {
        Self {
            name,
            needed: 0,
            wanted: 0,
            unused: Vec::new(),
        }
    }
}

pub(super) struct Answer {
    pub(super) granted: u64,
    /// When to ask again, if that was less than was needed.
    pub(super) wait: Duration,
}

pub(super) struct Statement<'a> {
    pub(super) number: u64,
    /// The last statement that the server ought to know of.
    pub(super) confirmed: u64,
    /// How long the starts that it is granted may be used.
    pub(super) life: Duration,
    pub(super) history: &'a [(Name, Vec<(Instant, u64)>)],
    pub(super) asks: &'a [Ask],
}

pub(super) struct Reply {
    /// The last statement that the server knew of. If it has missed any, there are no answers.
    pub(super) seen: u64,
    pub(super) logged_at: u64,
    pub(super) answers: Vec<Answer>,
}

/// A reading of the fleet's clock, which was taken between `sent` and `received`.
struct Reading {
    /// Tells this clock from that of a store that was lost.
    born: u64,
    micros: u64,
    sent: Instant,
    received: Instant,
}

pub(super) struct ScriptClient {
    pub(super) primary: Primary,
    keys: [String; 2],
    member: String,
    rules: String,
    recovery: Duration,
    reading: Option<Reading>,
}

impl ScriptClient {
    pub(super) fn new(primary: Primary, prefix: &str, rules: &Rules, recovery: Duration) -> Self {
        let rate = |it: &Rate| list([it.count(), micros(it.period()), it.max_burst()]);
        Self {
            primary,
            keys: ["rates", "meta"].map(|key| format!("{prefix}:{key}")),
            member: uuid::Uuid::new_v4().simple().to_string(),
            rules: list([&rules.of_all, &rules.of_keys].map(|it| list(it.iter().map(rate)))),
            recovery,
            reading: None,
        }
    }

    pub(super) async fn send(&mut self, statement: Statement<'_>) -> Result<Reply, ConnectError> {
        let sent = Instant::now();
        let mut call = RATE.key(&self.keys);
        call.arg(&self.member).arg(self.encode(&statement, sent));
        let (seen, born, now, answers): (u64, u64, u64, Vec<Vec<u64>>) =
            self.primary.run(&call, REPLY_TIMEOUT).await?;
        self.reading = Some(Reading {
            born,
            micros: now,
            sent,
            received: Instant::now(),
        });
        let answer = |numbers: &Vec<u64>| Answer {
            granted: numbers[0],
            wait: Duration::from_micros(numbers[1]),
        };
        Ok(Reply {
            seen,
            logged_at: now + micros(statement.life),
            answers: answers.iter().map(answer).collect(),
        })
    }

    fn encode(&self, statement: &Statement<'_>, now: Instant) -> String {
        let clock = self.reading.as_ref().map_or([0; 3], |it| {
            let [least, most] = [it.received, it.sent].map(|then| it.micros + micros(now - then));
            [it.born, least, most]
        });
        let age = |then: Instant| micros(now - then) as i64 - micros(then - now) as i64;
        let history = statement.history.iter().map(|(name, batches)| {
            let batches = batches.iter().map(|it| format!("[{},{}]", age(it.0), it.1));
            list([field(*name), list(batches)])
        });
        let asks = statement.asks.iter().map(|ask| {
            let unused = list(ask.unused.iter().map(|it| list([it.0, it.1])));
            let (name, needed, wanted) = (field(ask.name), ask.needed, ask.wanted);
            format!("[{name},{needed},{wanted},{unused}]")
        });
        let [life, grace, recovery] = [statement.life, GRACE, self.recovery].map(micros);
        let (number, confirmed, rules) = (statement.number, statement.confirmed, &self.rules);
        let (clock, history, asks) = (list(clock), list(history), list(asks));
        format!("[{number},{confirmed},{life},{grace},{recovery},{rules},{clock},{history},{asks}]")
    }
}

fn micros(time: Duration) -> u64 {
    time.as_nanos().div_ceil(1000) as u64
}

/// An account's field in the store, as JSON.
fn field(name: Name) -> String {
    name.map_or(r#""all""#.to_owned(), |key| format!(r#""k:{key:x}""#))
}

/// A JSON array.
fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|it| it.to_string()).collect();
    format!("[{}]", items.join(","))
}
