//! This side of `sync.lua`: its keys and channels, what a member tells it, and what it says back.

use std::sync::LazyLock;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Script};
use tokio::time::Instant;

static SYNC: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("sync.lua")));

/// The version of the key layout.
const FORMAT: &str = "v1";
const KEYS: [&str; 5] = ["meta", "leases", "numbers", "shares", "line"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The script's numbers are exact up to well past this.
pub(crate) const MOST_SLOTS: usize = u32::MAX as usize;
const NO_OVERRIDE: i64 = -1;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    Renew,
    /// Overrides the limit, or ends the override.
    SetLimit(Option<usize>),
    Leave,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Needs {
    /// The slots that this member may still be using.
    pub(crate) keep: usize,
    /// The slots that it wants besides.
    pub(crate) want: usize,
    pub(crate) heavy: HeavyCall,
}

/// The next call, if it needs several slots. Otherwise zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct HeavyCall {
    /// The slots that the member must hold for it to start.
    pub(crate) least: usize,
    pub(crate) weight: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Statement {
    pub(crate) action: Action,
    pub(crate) needs: Needs,
    pub(crate) built_limit: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reply {
    pub(crate) held: usize,
    /// Those of them that may take new work.
    pub(crate) usable: usize,
    pub(crate) is_waiting: bool,
    /// If others wait, the slots that this member may keep.
    pub(crate) share: Option<usize>,
    /// When a slot may come free with no notice.
    pub(crate) look_in: Duration,
    pub(crate) limit: usize,
    pub(crate) held_by_all: usize,
    pub(crate) members: usize,
    /// False while the server waits out leases that it may have lost.
    pub(crate) is_admitting: bool,
}

/// What a statement has published.
pub(crate) enum Notice<'a> {
    /// `waiter` has begun to wait, so each member may keep only `slots`.
    Share { slots: usize, waiter: &'a str },
    /// An offer or a new limit, which the next reply will show.
    News,
}

impl<'a> Notice<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let share = text.strip_prefix("share ");
        match share.and_then(|rest| rest.split_once(' ')) {
            Some((slots, waiter)) => Self::Share {
                slots: slots.parse().unwrap_or(0),
                waiter,
            },
            None => Self::News,
        }
    }
}

/// One member's series of statements, over any number of connections.
pub(crate) struct ScriptClient {
    keys: [String; 5],
    /// Channels are shared by all of a server's databases, so this one names its own.
    pub(crate) fleet_channel: String,
    pub(crate) member: String,
    lease_millis: u64,
    number: u64,
    /// Until when, by its own clock, the server ought to know this member.
    promised_until: i64,
    /// The same by this process's clock, which takes no steps.
    live_until: Instant,
    /// The newest override that this member has heard of, and when that was set.
    known_override: (i64, i64),
}

impl ScriptClient {
    pub(crate) fn new(name: &str, database: i64, lease: Duration) -> Self {
        let prefix = key_prefix(name);
        Self {
            keys: KEYS.map(|key| format!("{prefix}:{key}")),
            fleet_channel: format!("{prefix}:news:{database}"),
            member: uuid::Uuid::new_v4().simple().to_string(),
            lease_millis: lease.as_millis() as u64,
            number: 0,
            promised_until: 0,
            live_until: Instant::now(),
            known_override: (NO_OVERRIDE, 0),
        }
    }

    pub(crate) fn own_channel(&self) -> String {
        format!("{}:{}", self.fleet_channel, self.member)
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.promised_until > 0
    }

    pub(crate) async fn send(
        &mut self,
        statement: Statement,
        connection: &mut MultiplexedConnection,
        is_new_link: bool,
    ) -> RedisResult<Reply> {
        let (known_limit, set_at) = self.known_override;
        let (action, limit) = match statement.action {
            Action::Renew => ("renew", known_limit),
            Action::SetLimit(limit) => ("limit", limit.map_or(NO_OVERRIDE, |it| it as i64)),
            Action::Leave => ("leave", known_limit),
        };
        let Needs { keep, want, heavy } = statement.needs;
        let sent = Instant::now();
        self.number += 1;
        let mut call = SYNC.key(&self.keys);
        call.arg((&self.member, &self.fleet_channel))
            .arg((self.number, self.lease_millis, keep, want))
            .arg((statement.built_limit, action, is_new_link))
            .arg((self.promised_until, sent < self.live_until))
            .arg((heavy.least, heavy.weight, limit, set_at));

        let numbers: [i64; 13] = call.invoke_async(connection).await?;
        let [counts @ .., promised_until, limit, set_at] = numbers;
        self.promised_until = promised_until;
        self.live_until = sent + Duration::from_millis(self.lease_millis);
        self.known_override = (limit, set_at);
        let [
            held,
            usable,
            wanted,
            others_wait,
            share,
            look_in,
            limit,
            held_by_all,
            members,
            is_closed,
        ] = counts.map(|count| usize::try_from(count.max(0)).unwrap_or(usize::MAX));
        Ok(Reply {
            held,
            usable,
            is_waiting: wanted > 0,
            share: (others_wait > 0).then_some(share),
            look_in: Duration::from_millis(look_in as u64),
            limit,
            held_by_all,
            members,
            is_admitting: is_closed == 0,
        })
    }
}

/// What all the keys of the fleet `name` begin with.
pub(crate) fn key_prefix(name: &str) -> String {
    let name = utf8_percent_encode(name, ESCAPED);
    format!("weirgate:{FORMAT}:{{fleet:{name}}}")
}
