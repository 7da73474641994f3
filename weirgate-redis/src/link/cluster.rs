//! Finds the node of a cluster that has the fleet's hash slot.

use std::sync::Mutex;

use redis::{FromRedisValue, Value};

use super::connection::Connection;
use super::deployment::Credentials;
use super::dial::{Dialer, first_success};
use super::error::ConnectError;
use super::node::Node;
use crate::shared::lock;

/// How many nodes are asked besides those that were given, which may all have gone since.
const OTHERS_ASKED: usize = 3;
/// Nodes that disagree can send a client round in a circle.
const MOST_REDIRECTIONS: usize = 3;

pub(super) struct Cluster {
    given: Vec<Node>,
    learned: Mutex<Vec<Node>>,
}

impl Cluster {
    pub(super) fn new(given: Vec<Node>) -> Self {
        let learned = Mutex::default();
        Self { given, learned }
    }

    /// Asks several nodes at once, so that a silent one does not use up the time.
    pub(super) async fn open(
        &self,
        key: &str,
        dialer: &Dialer,
        credentials: Option<&Credentials>,
    ) -> Result<Connection, ConnectError> {
        let mut nodes = fastrand::choose_multiple(lock(&self.learned).clone(), OTHERS_ASKED);
        nodes.extend_from_slice(&self.given);
        let searches = nodes
            .into_iter()
            .map(|node| follow(node.with(credentials), key, dialer));
        let (mut connection, node) = first_success(searches).await?;

        let mut slots = redis::cmd("CLUSTER");
        let ranges: Vec<Vec<Value>> = slots
            .arg("SLOTS")
            .query_async(&mut connection.redis)
            .await?;
        let entries = ranges.iter().flat_map(|range| range.iter().skip(2));
        let mut learned: Vec<_> = entries.filter_map(|entry| parse(entry, &node)).collect();
        learned.sort_by_cached_key(|node| node.address.to_string());
        learned.dedup_by(|a, b| a.address == b.address);
        learned.retain(|node| self.given.iter().all(|given| given.address != node.address));
        *lock(&self.learned) = learned;
        Ok(connection)
    }
}

async fn follow(
    mut node: Node,
    key: &str,
    dialer: &Dialer,
) -> Result<(Connection, Node), ConnectError> {
    let mut redirections = 0;
    loop {
        let mut connection = dialer.open(&node).await?;
        let reply = redis::cmd("EXISTS")
            .arg(key)
            .exec_async(&mut connection.redis)
            .await;
        // A node that says `ASK` has the slot until the last of its keys has left.
        let Some(error) = reply.err().filter(|error| error.code() != Some("ASK")) else {
            return Ok((connection, node));
        };
        let target = error
            .redirect_node()
            .and_then(|(address, _)| address.rsplit_once(':'));
        match target.and_then(|(host, port)| Some((host, port.parse().ok()?))) {
            Some((host, port)) if redirections < MOST_REDIRECTIONS => {
                node = node.neighbour(host, port)
            }
            _ => return Err(error.into()),
        }
        redirections += 1;
    }
}

fn parse(entry: &Value, source: &Node) -> Option<Node> {
    let [host, port, ..] = entry.as_sequence()? else {
        return None;
    };
    let host = Option::<String>::from_redis_value_ref(host).ok()?;
    let port = u16::from_redis_value_ref(port).ok()?;
    Some(source.neighbour(&host.unwrap_or_default(), port))
}
