use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::{StatusCode, Version};
use futures::future::join_all;

use crate::connection::{Connection, VERSIONS};
use crate::process::{Gateway, in_time};

const LAME_DUCK: Duration = Duration::from_secs(2);

#[tokio::test]
async fn after_sigterm_readiness_fails_and_requests_are_served_for_the_whole_lame_duck() {
    in_time(async {
        let gateway = Gateway::start(LAME_DUCK).await;
        let address = gateway.address;
        let mut clients = Vec::new();
        for version in VERSIONS {
            let mut kept = Connection::open(address, version).await.unwrap();
            assert_eq!(kept.readiness().await.unwrap(), StatusCode::OK);
            clients.push((version, kept));
        }

        // The lame duck cannot end before this, however slow the machine is.
        let earliest_end = Instant::now() + LAME_DUCK;
        let clients = clients.into_iter().map(async |(version, kept)| {
            let mut served_unready = 0;
            let Err(error) = call_on(address, version, kept, &mut served_unready).await;
            assert!(Instant::now() >= earliest_end, "{version:?}: {error}");
            assert!(served_unready > 0, "{version:?}: readiness never failed");
        });
        tokio::join!(join_all(clients), gateway.send_sigterm());
        gateway.ends_cleanly().await;
    })
    .await;
}

/// Calls over a connection that is kept open and over new ones, until something fails.
async fn call_on(
    address: SocketAddr,
    version: Version,
    mut kept: Connection,
    served_unready: &mut u32,
) -> Result<Infallible> {
    loop {
        let mut new = Connection::open(address, version).await?;
        let is_unready = new.readiness().await? == StatusCode::SERVICE_UNAVAILABLE;
        assert!(is_unready || *served_unready == 0, "ready again");
        tokio::try_join!(new.post_item(), kept.post_item())?;
        *served_unready += u32::from(is_unready);
    }
}
