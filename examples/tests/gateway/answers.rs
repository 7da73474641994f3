use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_request_gets_exactly_one_answer_and_the_metrics_agree() -> anyhow::Result<()> {
    let shutdown = Shutdown::new();
    let load = Load {
        address: start(0, &shutdown).await?,
        per_second: 5 * CAPACITY,
        seconds: 1,
        patience: Duration::from_secs(10),
    };
    let trial = load.offer("guarded").await?;
    let (served, refused) = (trial.served(), trial.refused);
    assert!(served > 0 && refused > 0, "{trial}");
    assert_eq!((served + refused, trial.unanswered), (1_000, 0));

    // The server's own counts show that it handled no request twice.
    let page = load.fetch("metrics").await?;
    let sum = |metric| -> u64 {
        let series = page.lines().filter(|line| line.starts_with(metric));
        series
            .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
            .sum()
    };
    let counted = ["weirgate_ended_total", "weirgate_refused_total"].map(sum);
    assert_eq!(counted, [served, refused], "{page}");

    let report = shutdown.run().await;
    let order: Vec<_> = report.steps().iter().map(|step| &step.name).collect();
    assert_eq!(
        order,
        [
            "metrics upkeep",
            "requests",
            "connections",
            "server",
            "database"
        ]
    );
    assert!(report.is_clean(), "{report}");
    Ok(())
}
