//! The fleet's series in an exporter.

use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;
use tokio::time::sleep;

use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn the_gauges_follow_the_fleet_and_outlast_an_idle_timeout() {
    let builder = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(ms(500)));
    let recorder = builder.build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let has = |line: &str| recorder.handle().render().lines().any(|it| it == line);
    let server = Server::settled();
    let fleet = join(&server.url(), 4, 0).await;
    for _ in 0..3 {
        assert!(has(r#"weirgate_fleet_limit{limiter="db"} 4"#));
        assert!(has(r#"weirgate_fleet_connected{limiter="db"} 1"#));
        sleep(ms(600)).await;
    }
    fleet.set_limit(2).await.unwrap();
    drop(server);
    until("the outage shows", || {
        has(r#"weirgate_fleet_connected{limiter="db"} 0"#)
    })
    .await;
    assert!(fleet.run(async {}).await.is_err());
    assert!(has(r#"weirgate_fleet_limit{limiter="db"} 2"#));
    assert!(has(
        r#"weirgate_refused_total{limiter="db",reason="unavailable"} 1"#
    ));
}
