//! Backends that queue what they cannot serve.

use weirgate::Limiter;

use crate::world::{Load, World};
use crate::{backends, check};

/// Checks that the backend is kept busy, with little queued inside it.
pub async fn assert_settled(world: &mut World, seconds: u64) {
    let report = world.run(seconds).await;
    let ceiling = (world.capacity * 3 / 2 + 4) * world.weight;
    check!(world, report, report.goodput > 0.93 * world.peak());
    check!(world, report, report.mean_limit < ceiling as f64);
}

#[tokio::test(start_paused = true)]
async fn the_limit_holds_for_ten_minutes_and_comes_back_after_an_outage() {
    let mut world = World::new(0, 20, Load::Clients(200));
    (world.service, world.timeout) = (10.0, 500);
    world.run(10).await;
    let before = world.run(290).await;

    world.lost_share = 1.0;
    let outage = world.run(5).await;
    check!(world, outage, outage.lowest < 15);
    world.lost_share = 0.0;
    world.run(30).await;

    let after = world.run(265).await;
    for report in [&before, &after] {
        check!(world, report, report.lowest > 15 && report.highest <= 40);
        check!(world, report, report.goodput > 0.97 * world.peak());
    }
    check!(
        world,
        after,
        (after.mean_limit - before.mean_limit).abs() < 1.0
    );
}

#[tokio::test(start_paused = true)]
async fn mild_lasting_overload_does_not_ratchet_the_limit_up() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(0));
        world.load = Load::Rate(1.1 * world.peak());
        // Long enough for a dozen new baselines, each of which could drift.
        world.run(8000 / capacity as u64).await;
        assert_settled(&mut world, 60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn probes_cost_a_backend_of_two_slots_little() {
    let mut world = World::new(9, 2, Load::Clients(200));
    world.run(60).await;
    let report = world.run(400).await;
    check!(world, report, report.goodput > 0.975 * world.peak());
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_starts_far_off_finds_the_capacity() {
    for (start, capacity) in [(1, 120), (200, 7), (150, 1)] {
        let mut world = World::new(4, capacity, Load::Clients(300));
        world.limiter = Limiter::builder(start, 300).adaptive(1..=200).build();
        world.run(40 + 200 / capacity as u64).await;
        assert_settled(&mut world, 20).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_permanent_step_in_latency_becomes_the_new_baseline() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(200));
        world.run(30).await;
        for service in [200.0, 50.0] {
            world.service = service;
            world.run(40).await;
            assert_settled(&mut world, 30).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_follows_a_backend_that_shrinks_and_recovers() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(200));
        world.run(30).await;
        for capacity in [capacity / 4, capacity] {
            world.capacity = capacity;
            world.run(30).await;
            assert_settled(&mut world, 20).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_mix_of_fast_and_slow_calls_is_not_taken_for_overload() {
    for (seed, capacity) in backends() {
        // With few slots the limit wanders in some runs, so the middle one of several is judged.
        let mut limits = Vec::new();
        for seed in seed..seed + if capacity < 10 { 15 } else { 1 } {
            let mut world = World::new(seed, capacity, Load::Clients(200));
            world.is_mixed = true;
            world.run(30).await;
            let report = world.run(120).await;
            check!(world, report, report.goodput > 0.85 * world.peak());
            limits.push(report.mean_limit as usize);
        }
        limits.sort();
        assert!(limits[limits.len() / 2] <= 2 * capacity + 4, "{limits:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn low_traffic_leaves_the_limit_alone() {
    for seed in 0..3 {
        let mut world = World::new(seed, 45, Load::Rate(15.0));
        world.is_mixed = seed == 0;
        for service in [50.0, 200.0] {
            world.service = service;
            let report = world.run(100).await;
            check!(world, report, (report.lowest, report.highest) == (20, 20));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn load_that_the_backend_can_take_is_never_refused() {
    for (seed, capacity) in backends() {
        let mut world = World::new(seed, capacity, Load::Clients(0));
        world.load = Load::Rate(0.6 * world.peak());
        let report = world.run(60).await;
        check!(world, report, report.refused == 0);
        check!(world, report, report.highest <= 20.max(2 * capacity));
    }
}

#[tokio::test(start_paused = true)]
async fn heavy_calls_count_by_their_weight() {
    let mut world = World::new(5, 9, Load::Clients(50));
    world.weight = 12;
    world.run(40).await;
    assert_settled(&mut world, 30).await;
}

#[tokio::test(start_paused = true)]
async fn the_limit_stays_in_its_range() {
    let mut world = World::new(6, 100, Load::Clients(200));
    world.limiter = Limiter::builder(20, 200).adaptive(10..=30).build();
    assert_eq!(world.run(20).await.highest, 30);
    world.capacity = 2;
    assert_eq!(world.run(60).await.lowest, 10);
}
