//! Uploads at ten times a service's capacity, with one client in twenty stalling.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::Version;
use axum::routing::post;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::time::sleep;
use weirgate::Limiter;
use weirgate_examples::{Load, Trial, Uploads};
use weirgate_tower::OverloadLayer;

/// Two slots of 200 ms serve 10 requests a second, so that a debug build can offer ten times that.
/// The queue takes the first client that stalls, and one slot lost to it is half of the capacity.
async fn overload(version: Version, has_stalls: bool) -> anyhow::Result<Trial> {
    let item = async |Path(id): Path<u32>, _body: Bytes| {
        sleep(Duration::from_millis(200)).await;
        id.to_string()
    };
    let app = Router::new()
        .route("/items/{id}", post(item))
        .layer(OverloadLayer::new(Limiter::new(2, 20)));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let load = Load {
        address: listener.local_addr()?,
        per_second: 100,
        seconds: 4,
        patience: Duration::from_secs(10),
    };
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, app).into_future());
    let uploads = Uploads {
        load,
        version,
        has_stalls,
        server: None,
    };
    uploads.offer("items").await
}

async fn keeps_nine_tenths_of_its_goodput(version: Version) -> anyhow::Result<()> {
    // Side by side, so that a busy machine slows both alike.
    let (calm, stalled) = tokio::try_join!(overload(version, false), overload(version, true))?;
    let both = format!("without stalls\n{calm}\nwith stalls\n{stalled}");
    assert!(calm.served() >= 20 && calm.refused > 0, "{both}");
    assert_eq!((stalled.stalled, stalled.unanswered), (20, 0), "{both}");
    assert!(stalled.served() * 10 >= calm.served() * 9, "{both}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn stalled_uploads_cost_little_goodput_over_http1() -> anyhow::Result<()> {
    keeps_nine_tenths_of_its_goodput(Version::HTTP_11).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn stalled_uploads_cost_little_goodput_over_http2() -> anyhow::Result<()> {
    keeps_nine_tenths_of_its_goodput(Version::HTTP_2).await
}
