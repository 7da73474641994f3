//! Members that go on while the fleet admits nobody.

use std::sync::Arc;

use weirgate_redis::{ConnectError, FleetLimiter};

use crate::process::now;
use crate::proxy::{Proxy, Wire};
use crate::server::Server;
use crate::starting::start_server;
use crate::support::*;

async fn lenient(url: &str) -> Result<FleetLimiter, ConnectError> {
    let builder = FleetLimiter::builder("db", 5, 16).lease(2 * SHORT_LEASE);
    builder.outage_share(2).connect(url).await
}

#[tokio::test]
async fn a_member_starts_with_its_share_and_keeps_it_until_the_fleet_admits() {
    let mut server = Server::fresh();
    let proxy = Proxy::to(&server).await;
    proxy.set(Wire::Closed);
    let (fleet, gauge) = (lenient(&proxy.url()).await.unwrap(), Arc::default());
    let load = Load::on(&fleet, 8, &gauge);
    load.makes(20).await;
    assert!(!fleet.status().is_connected);

    Proxy::restart(&mut server, [&proxy]);
    proxy.set(Wire::Open);
    until("it is in touch", || fleet.status().is_connected).await;
    load.makes(20).await;
    assert!(now() / 1000 < server.opens(), "it had to wait");
    assert_eq!(gauge.take_peak(), 2);
    until("it has the whole limit", || gauge.take_peak() == 5).await;
}

#[tokio::test]
async fn a_member_starts_while_the_server_is_loading() {
    let dir = tempfile::tempdir().unwrap();
    let options = format!("--dir {} --rdbcompression no", dir.path().display());
    let server = Server::with(|_| options.clone());
    for key in 0..100 {
        server.ask::<()>(&["SET", &key.to_string(), &"x".repeat(2000)]);
    }
    server.ask::<()>(&["SAVE"]);
    drop(server);

    let slowly = "--key-load-delay 20000 --loading-process-events-interval-bytes 1024";
    let server = start_server(&format!("{options} {slowly}"), &[]).await;
    let refused = FleetLimiter::connect(&server.url, "db", 5, 0).await;
    assert!(refused.unwrap_err().to_string().contains("loading"));
    let fleet = lenient(&server.url).await.unwrap();
    let _share = hold(&fleet, 2).await;
    assert!(!fleet.status().is_connected);
    let _rest = hold(&fleet, 3).await;
}

#[tokio::test]
async fn a_wrong_password_is_no_outage() {
    let server = Server::with(|_| "--requirepass secret".to_owned());
    assert!(lenient(&server.url()).await.is_err());
}
