//! Finds the primary, and opens a checked connection to it.

use std::sync::Arc;
use std::time::Duration;

use super::checks::Checks;
use super::cluster::Cluster;
use super::connection::Connection;
use super::deployment::{Deployment, FetchCredentials, Topology};
use super::dial::Dialer;
use super::error::ConnectError;
use super::node::Node;
use super::sentinel::Sentinels;

pub(super) struct Locator {
    servers: Servers,
    dialer: Dialer,
    credentials: Option<FetchCredentials>,
    pub(super) checks: Arc<Checks>,
}

enum Servers {
    One(Node),
    Sentinels(Sentinels),
    Cluster(Cluster),
}

impl Locator {
    pub(super) fn new(
        deployment: Deployment,
        mut nodes: Vec<Node>,
        checks: Checks,
        lease: Duration,
    ) -> Result<Self, ConnectError> {
        let dialer = Dialer {
            #[cfg(feature = "tls")]
            tls: deployment.tls.build(nodes.iter().any(|node| node.is_tls))?,
        };
        let servers = match deployment.topology {
            Topology::Server => Servers::One(nodes.remove(0)),
            Topology::Sentinel { master } => {
                Servers::Sentinels(Sentinels::watch(nodes, &master, &dialer, lease))
            }
            Topology::Cluster => Servers::Cluster(Cluster::new(nodes)),
        };
        Ok(Self {
            servers,
            dialer,
            credentials: deployment.credentials,
            checks: Arc::new(checks),
        })
    }

    pub(super) async fn open(&self) -> Result<Connection, ConnectError> {
        let credentials = match &self.credentials {
            Some(fetch) => Some(fetch().await?),
            None => None,
        };
        let (dialer, credentials) = (&self.dialer, credentials.as_ref());
        let connection = match &self.servers {
            Servers::One(node) => dialer.open(&node.clone().with(credentials)).await?,
            Servers::Sentinels(sentinels) => {
                let node = sentinels.primary().await?.with(credentials);
                let connection = dialer.open(&node).await?;
                connection.give_up_after(sentinels.replace(node));
                connection
            }
            Servers::Cluster(cluster) => {
                cluster.open(&self.checks.name, dialer, credentials).await?
            }
        };
        self.checks.run(&connection).await?;
        Ok(connection)
    }
}
