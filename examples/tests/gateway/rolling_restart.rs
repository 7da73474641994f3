use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;

use crate::balancer::Balancer;
use crate::connection::{Connection, VERSIONS};
use crate::process::{Gateway, in_time};

const LAME_DUCK: Duration = Duration::from_secs(2);
/// Fewer than one gateway runs at once, so that none is refused for overload.
const CLIENTS: usize = 8;

#[tokio::test]
async fn restarting_two_gateways_in_turn_under_load_loses_no_request() {
    in_time(async {
        let balancer = Balancer::start().await;
        let mut old = Vec::new();
        for _ in 0..2 {
            let gateway = Gateway::start(LAME_DUCK).await;
            balancer.add(gateway.address).await;
            old.push(gateway);
        }

        let is_done = Cell::new(false);
        let restart = async {
            let mut new = Vec::new();
            for gateway in old {
                gateway.send_sigterm().await;
                gateway.ends_cleanly().await;
                let gateway = Gateway::start(LAME_DUCK).await;
                balancer.add(gateway.address).await.notified().await;
                new.push(gateway);
            }
            is_done.set(true);
            new
        };
        let versions = VERSIONS.into_iter().cycle().take(CLIENTS);
        let clients = versions.map(async |version| {
            while !is_done.get() {
                let mut connection = Connection::open(balancer.address, version).await.unwrap();
                connection.post_item().await.expect("a request was lost");
            }
        });
        tokio::join!(restart, join_all(clients));
    })
    .await;
}
