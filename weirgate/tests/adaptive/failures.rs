//! Backends that fail, and callers that give up.

use crate::latency::assert_settled;
use crate::world::{Load, World};
use crate::{backends, check};

#[tokio::test(start_paused = true)]
async fn constant_timeouts_keep_the_limit_low_until_they_end() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(200));
        world.timeout = 500;
        world.run(20).await;
        world.lost_share = 1.0;
        world.run(10).await;
        let report = world.run(120).await;
        check!(world, report, report.lowest == 1 && report.mean_limit < 4.0);

        world.lost_share = 0.0;
        world.run(30).await;
        assert_settled(&mut world, 20).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_steady_share_of_timeouts_does_not_starve_the_rest() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(200));
        world.timeout = 200;
        world.run(20).await;
        world.lost_share = 0.2;
        world.run(40).await;
        let report = world.run(60).await;
        check!(world, report, report.goodput > 0.75 * world.peak());
    }
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_fails_its_excess_at_once_is_not_taken_for_a_fast_one() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(200));
        world.sheds = true;
        world.run(30).await;
        let report = world.run(60).await;
        check!(world, report, report.goodput > 0.75 * world.peak());
        check!(world, report, report.mean_limit < 1.2 * capacity as f64);
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_spent_in_the_queue_do_not_keep_the_limit_down() {
    for healthy_seconds in [20, 0] {
        let mut world = World::new(7, 30, Load::Rate(300.0));
        (world.timeout, world.timeout_covers_wait) = (400, true);
        world.run(healthy_seconds).await;
        world.lost_share = 1.0;
        world.run(20).await;
        world.lost_share = 0.0;
        world.run(20).await;
        let report = world.run(20).await;
        check!(world, report, report.failed == 0 && report.goodput > 280.0);
    }
}
