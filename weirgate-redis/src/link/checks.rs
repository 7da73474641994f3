//! Finds on a new connection what would otherwise fail later, and less clearly.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisResult, cmd};
use tokio::time::Instant;

use super::connection::Connection;
use super::error::ConnectError;
use crate::shared::lock;

/// The least time between two looks at the eviction policy.
const MEMORY_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Checks {
    /// A key and a channel that nothing uses, with the fleet's prefix and hash tag.
    pub(super) name: String,
    is_cluster: bool,
    next_memory_look: Mutex<Instant>,
    /// The policy of the last warning.
    warned_of: Mutex<String>,
}

impl Checks {
    pub(super) fn new(name: String, is_cluster: bool) -> Self {
        Self {
            name,
            is_cluster,
            next_memory_look: Mutex::new(Instant::now()),
            warned_of: Mutex::default(),
        }
    }

    /// Takes one round trip.
    pub(super) async fn run(&self, connection: &Connection) -> Result<(), ConnectError> {
        let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| connection.redis.clone());
        let [mut exists, mut publish, mut rights] = ["EXISTS", "PUBLISH", "EVAL"].map(cmd);
        rights.arg((include_str!("rights.lua"), 0, &self.name));
        let (exists, publish, lacking, memory) = tokio::join!(
            exists.arg(&self.name).exec_async(&mut a),
            publish.arg((&self.name, "")).exec_async(&mut b),
            rights.query_async::<Option<String>>(&mut c),
            self.look_at_memory(&mut d),
        );
        match exists {
            Err(error) if error.code() == Some("MOVED") && !self.is_cluster => {
                let reason = "the server is a node of a cluster: use `connect_cluster`";
                return Err(ConnectError::refusal(reason));
            }
            Err(error) if error.code() != Some("ASK") => return Err(error.into()),
            _ => {}
        }
        publish.and(memory)?;
        lacking?.map_or(Ok(()), |command| Err(ConnectError::not_allowed(&command)))
    }

    /// The policy can be changed while a connection is open.
    pub(super) fn look_at_memory_again(self: &Arc<Self>, connection: &Connection) {
        let (now, mut next) = (Instant::now(), lock(&self.next_memory_look));
        if now < *next {
            return;
        }
        *next = now + MEMORY_PERIOD;
        drop(next);
        let (checks, mut redis) = (self.clone(), connection.redis.clone());
        connection.spawn(async move { _ = checks.look_at_memory(&mut redis).await });
    }

    async fn look_at_memory(&self, redis: &mut MultiplexedConnection) -> RedisResult<()> {
        let info: InfoDict = cmd("INFO").arg("memory").query_async(redis).await?;
        let policy: String = info.get("maxmemory_policy").unwrap_or_default();
        // Keys in constant use are the last that LRU takes. The others favour short-lived or new ones.
        let is_unsafe = ["-ttl", "-random", "-lfu"]
            .iter()
            .any(|end| policy.ends_with(end));
        if is_unsafe
            && info.get::<u64>("maxmemory") > Some(0)
            && mem::replace(&mut *lock(&self.warned_of), policy.clone()) != policy
        {
            tracing::warn!(
                policy,
                "when full, the server evicts the fleet's keys, and each eviction stops admission \
                 for a lease: set `maxmemory-policy` to `noeviction` or an LRU policy"
            );
        }
        Ok(())
    }
}
