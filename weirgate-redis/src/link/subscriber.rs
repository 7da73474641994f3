//! A member's use of the connection: its statements go out, and notices come in.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use redis::{PushInfo, PushKind};
use tokio::time::Instant;

use super::checks::Checks;
use super::connection::Connection;
use super::deployment::{Deployment, Topology};
use super::error::ConnectError;
use super::locate::Locator;
use super::node::Node;
use super::primary::Primary;
use crate::script::{Notice, Reply, ScriptClient, Statement};
use crate::shared::Shared;

pub(crate) struct Link {
    primary: Primary,
    /// The connection on which the last statement was answered.
    subscribed: Option<Connection>,
    script_client: ScriptClient,
}

impl Link {
    pub(crate) fn new(
        deployment: Deployment,
        name: &str,
        lease: Duration,
    ) -> Result<Self, ConnectError> {
        let nodes = Node::parse_all(&deployment.urls)?;
        let script_client = ScriptClient::new(name, nodes[0].settings.db(), lease);
        let is_cluster = matches!(deployment.topology, Topology::Cluster);
        let checks = Checks::new(format!("{}:check", script_client.fleet_channel), is_cluster);
        let locator = Locator::new(deployment, nodes, checks, lease)?;
        Ok(Self {
            primary: Primary::new(locator, lease),
            subscribed: None,
            script_client,
        })
    }

    /// The same connection for another script, whose failures are counted apart.
    pub(crate) fn primary(&self) -> Primary {
        self.primary.for_another_script()
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.subscribed.as_ref().is_none_or(Connection::is_broken)
    }

    /// As [`Primary::retry_at`].
    pub(crate) fn retry_at(&self) -> Instant {
        self.primary.retry_at()
    }

    /// Sends a statement, and logs a failure if its cause is new.
    pub(crate) async fn send(
        &mut self,
        statement: Statement,
        shared: &Arc<Shared>,
        time_limit: Duration,
    ) -> Result<Reply, ConnectError> {
        let mut attempts = self.primary.attempts(time_limit);
        loop {
            let mut connection = attempts.connection().await?;
            let (script_client, subscribed) = (&mut self.script_client, &mut self.subscribed);
            let exchange = async {
                let is_new_link = subscribed.take().is_none_or(|last| !last.is(&connection));
                // The script takes subscribers for members, so a newcomer subscribes once it is one.
                let is_joining = !script_client.has_begun();
                if is_new_link {
                    let (member, shared) = (script_client.member.clone(), shared.clone());
                    connection.listen(move |push| on_push(push, &member, &shared));
                    let mut channels = vec![script_client.own_channel()];
                    channels.extend((!is_joining).then(|| script_client.fleet_channel.clone()));
                    for channel in channels {
                        connection.redis.subscribe(channel).await?;
                    }
                }
                let redis = &mut connection.redis;
                let reply = script_client.send(statement, redis, is_new_link).await?;
                if is_joining {
                    redis.subscribe(&script_client.fleet_channel).await?;
                }
                // Callers wait while slots are free, as they do after an eviction.
                if reply.is_waiting && reply.held_by_all < reply.limit {
                    self.primary.checks().look_at_memory_again(&connection);
                }
                *subscribed = Some(connection);
                Ok(reply)
            };
            if let Some(reply) = attempts.finish(exchange).await? {
                return Ok(reply);
            }
        }
    }
}

fn on_push(push: PushInfo, member: &str, shared: &Shared) {
    match push.kind {
        PushKind::Disconnection => {}
        PushKind::Message => on_message(push, member, shared),
        _ => return,
    }
    shared.wake.notify_one();
}

fn on_message(push: PushInfo, member: &str, shared: &Shared) {
    let text = redis::Msg::from_push_info(push).and_then(|message| message.get_payload().ok());
    let text: String = text.unwrap_or_default();
    match Notice::parse(&text) {
        Notice::Share { waiter, .. } if waiter == member => {}
        Notice::Share { slots, .. } => _ = shared.heard_share.fetch_min(slots, SeqCst),
        Notice::News => shared.has_news.store(true, SeqCst),
    }
}
