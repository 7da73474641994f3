//! A primary and a replica under three sentinels, and a cluster of three primaries with replicas.

use crate::server::{PREFIX, Server};
use crate::support::until;

const REPLICATION: &str = "--repl-diskless-sync-delay 0 --repl-ping-replica-period 1";

pub fn replica_of(primary: &Server) -> Server {
    Server::with(|_| format!("{REPLICATION} --replicaof 127.0.0.1 {}", primary.port))
}

pub fn primary() -> Server {
    Server::with(|_| REPLICATION.into())
}

fn has(server: &Server, field: &str, value: &str) -> bool {
    server.info::<String>(field).is_some_and(|its| its == value)
}

pub async fn in_sync(replica: &Server) {
    until("it replicates", || has(replica, "master_link_status", "up")).await;
}

fn urls(servers: &[Server]) -> Vec<String> {
    servers.iter().map(Server::url).collect()
}

pub struct Sentinels {
    pub servers: [Server; 2],
    pub sentinels: [Server; 3],
}

impl Sentinels {
    pub async fn start() -> Self {
        let primary = primary();
        let replica = replica_of(&primary);
        in_sync(&replica).await;
        // Told of the replica, as finding out takes seconds.
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds main 1000\n\
             sentinel failover-timeout main 2000\n\
             sentinel known-replica main 127.0.0.1 {}\n",
            primary.port, replica.port
        );
        let sentinels = [(); 3].map(|()| Server::start(&config, |_| "--sentinel".into()));
        for sentinel in &sentinels {
            let state = || sentinel.info::<String>("master0").unwrap();
            until("the sentinels have met", || state().contains("sentinels=3")).await;
        }
        let servers = [primary, replica];
        Self { servers, sentinels }
    }

    pub fn urls(&self) -> Vec<String> {
        urls(&self.sentinels)
    }

    /// The index of the primary, by the first sentinel.
    pub fn primary(&self) -> usize {
        let words = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"];
        let (_, port): (String, u16) = self.sentinels[0].ask(&words);
        usize::from(port == self.servers[1].port)
    }

    /// Promotes the replica, while the old primary goes on taking writes.
    pub async fn fail_over(&self) {
        let (old, words) = (self.primary(), ["SENTINEL", "FAILOVER", "main"]);
        let begins = || self.sentinels[0].try_ask::<()>(&words).is_ok();
        until("the failover begins", begins).await;
        until("the replica is the primary", || self.primary() != old).await;
    }
}

pub struct Cluster {
    pub nodes: Vec<Server>,
}

impl Cluster {
    pub async fn start() -> Self {
        let options = |_| {
            format!(
                "{REPLICATION} --cluster-enabled yes --cluster-node-timeout 1500 \
                 --cluster-replica-validity-factor 0"
            )
        };
        let nodes: Vec<_> = (0..6).map(|_| Server::with(options)).collect();
        for (index, node) in nodes.iter().enumerate() {
            node.order(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            let slots = (0..16_384).filter(|slot| slot * 3 / 16_384 == index);
            let slots: String = slots.map(|slot| format!(" {slot}")).collect();
            if !slots.is_empty() {
                node.order(&format!("CLUSTER ADDSLOTS{slots}"));
            }
        }
        for (index, node) in nodes.iter().enumerate() {
            for other in &nodes[..index] {
                node.order(&format!("CLUSTER MEET 127.0.0.1 {}", other.port));
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[3..]) {
            let words = ["CLUSTER", "REPLICATE", &id(primary)];
            until("they have met", || replica.try_ask::<()>(&words).is_ok()).await;
        }
        let cluster = Self { nodes };
        cluster.settle().await;
        cluster
    }

    /// Waits until all six nodes know each other's roles.
    pub async fn settle(&self) {
        for node in &self.nodes {
            let ask = |what| node.ask::<String>(&["CLUSTER", what]);
            until("the cluster is up", || {
                ask("INFO").contains("cluster_state:ok")
                    && ask("NODES").matches("slave").count() == 3
            })
            .await;
            until("it is a primary, or in sync", || {
                !has(node, "master_link_status", "down")
            })
            .await;
        }
    }

    pub fn urls(&self) -> Vec<String> {
        urls(&self.nodes)
    }

    /// The index of the node that has the fleet "db".
    pub async fn owner(&self) -> usize {
        let is_owner = |node: &Server| node.try_ask::<()>(&["EXISTS", PREFIX]).is_ok();
        let mut owner = None;
        until("a node has the slot", || {
            owner = self.nodes.iter().position(is_owner);
            owner.is_some()
        })
        .await;
        owner.unwrap()
    }

    /// Has the owner and its replica change places.
    pub async fn fail_over(&self) {
        let port = self.nodes[self.owner().await].port;
        let is_its_replica = |node: &&Server| node.info("master_port") == Some(port);
        let replica = self.nodes.iter().find(is_its_replica).unwrap();
        replica.order("CLUSTER FAILOVER");
        until("it is promoted", || has(replica, "role", "master")).await;
        self.settle().await;
    }

    /// Moves the fleet's slot to another primary, and awaits `between` after each key.
    pub async fn reshard(&self, between: impl AsyncFn()) {
        let from = &self.nodes[self.owner().await];
        let is_other = |node: &&Server| node.port != from.port && has(node, "role", "master");
        let others: Vec<_> = self.nodes.iter().filter(is_other).collect();
        let to = others[0];
        let slot = from.ask::<u16>(&["CLUSTER", "KEYSLOT", PREFIX]).to_string();
        to.order(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
        from.order(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
        while let [key] = &from.ask::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"])[..] {
            from.order(&format!(
                "MIGRATE 127.0.0.1 {} {key} 0 5000 REPLACE",
                to.port
            ));
            between().await;
        }
        for node in [to, from, others[1]] {
            node.order(&format!("CLUSTER SETSLOT {slot} NODE {}", id(to)));
        }
        // A replica that took over before it had heard would drop the slot.
        let target = format!("127.0.0.1:{}", to.port);
        for node in self.nodes.iter().filter(|node| node.port != to.port) {
            let reply = || node.try_ask::<()>(&["EXISTS", PREFIX]);
            let knows = || reply().is_err_and(|error| error.to_string().contains(&target));
            until("every node has heard", knows).await;
        }
    }
}

fn id(node: &Server) -> String {
    node.ask(&["CLUSTER", "MYID"])
}
