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
        check!(world, report, report.goodput > 0.95 * world.peak());
        check!(world, report, report.mean_limit < 1.2 * capacity as f64);
        check!(world, report, report.failure_share() < 0.01);
    }
}

#[tokio::test(start_paused = true)]
async fn failures_that_a_lower_limit_would_cure_never_become_the_usual_ones() {
    for (capacity, load) in [(2, 0.6), (2, 1.5), (13, 1.5)] {
        let mut world = World::new(1, capacity, Load::Clients(0));
        (world.load, world.sheds) = (Load::Rate(load * world.peak()), true);
        world.run(60).await;
        let report = world.run(120).await;
        check!(world, report, report.failure_share() < 0.02);
        let possible = load.min(1.0) * world.peak();
        check!(world, report, report.goodput > 0.93 * possible);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_follows_a_backend_that_fails_its_excess_as_it_shrinks_and_grows() {
    let mut world = World::new(2, 13, Load::Clients(200));
    world.sheds = true;
    for capacity in [13, 6, 40] {
        world.capacity = capacity;
        world.run(80).await;
        let report = world.run(40).await;
        check!(world, report, report.goodput > 0.95 * world.peak());
        check!(world, report, report.failure_share() < 0.01);
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_starts_among_timeouts_finds_its_way_below_them() {
    for seed in 0..4 {
        let mut world = World::new(seed, 3, Load::Clients(200));
        (world.timeout, world.lost_share) = (200, 0.05);
        world.run(60).await;
        let report = world.run(100).await;
        check!(world, report, report.failure_share() < 0.07);
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_inside_the_backend_are_not_taken_for_timeouts_in_the_queue() {
    for seed in 0..8 {
        let mut world = World::new(seed, 1, Load::Clients(200));
        (world.timeout, world.lost_share) = (200, 0.05);
        world.run(60).await;
        let report = world.run(200).await;
        check!(world, report, report.highest <= 10);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_cuts_the_limit_wherever_in_a_window_it_begins() {
    for seed in 0..12 {
        let mut world = World::new(seed, 20, Load::Clients(200));
        (world.service, world.timeout) = (10.0, 500);
        world.run(2 + seed % 3).await;
        world.lost_share = 1.0;
        let report = world.run(3).await;
        check!(world, report, report.lowest < 15);
    }
}

#[tokio::test(start_paused = true)]
async fn a_steady_share_of_timeouts_in_light_traffic_refuses_nobody() {
    for capacity in [4, 13] {
        let mut world = World::new(3, capacity, Load::Clients(0));
        world.load = Load::Rate(0.5 * world.peak());
        (world.timeout, world.lost_share) = (200, 0.2);
        let report = world.run(200).await;
        check!(world, report, report.refused == 0);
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
