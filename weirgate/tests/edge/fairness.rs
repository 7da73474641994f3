use std::future::pending;
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use weirgate::Priority::{High, Low, Normal};
use weirgate::{Limiter, Rejected};

use crate::support::{Gauge, by_hand, ms, on_both_runtimes, on_paused_clock, waiting};

#[test]
fn light_work_does_not_pass_heavy_work_that_is_next() {
    let limiter = Limiter::new(4, 8);
    let first = limiter.try_acquire().unwrap();
    let heavy = waiting(limiter.request().weight(4).acquire());
    let light = waiting(limiter.acquire());
    assert_eq!(limiter.try_acquire().err(), Some(Rejected::Full));

    drop(first);
    let heavy = heavy.output().unwrap();
    assert_eq!((limiter.stats().active, light.is_woken()), (4, false));
    drop(heavy);
    assert!(light.output().is_ok());
}

#[test]
fn work_heavier_than_the_limit_runs_alone() {
    let limiter = Limiter::new(4, 8);
    let first = limiter.try_acquire().unwrap();
    let huge = waiting(limiter.request().weight(usize::MAX).acquire());
    drop(first);
    let huge = huge.output().unwrap();
    let next = waiting(limiter.request().priority(High).acquire());
    drop(huge);
    assert!(next.output().is_ok());
}

#[test]
fn a_weight_of_zero_takes_one_slot() {
    let limiter = Limiter::new(1, 0);
    let empty_file = limiter.request().weight(0);
    let _permit = empty_file.try_acquire().unwrap();
    assert_eq!(limiter.stats().active, 1);
    assert_eq!(empty_file.try_acquire().err(), Some(Rejected::Full));
}

#[test]
fn priorities_go_in_order_and_the_lowest_is_evicted() {
    let limiter = Limiter::new(1, 3);
    let first = limiter.try_acquire().unwrap();
    let [low, newer_low, normal, high] = [Low, Low, Normal, High]
        .map(|priority| waiting(limiter.request().priority(priority).acquire()));
    assert_eq!(newer_low.output().err(), Some(Rejected::Full));

    drop(first);
    for next in [high, normal, low] {
        assert!(next.output().is_ok());
    }
}

#[test]
fn a_flooding_key_cannot_lock_out_another() {
    let limiter = Limiter::new(2, 4);
    let request = |key| limiter.request().key(key);
    let [first, _second] = ["noisy"; 2].map(|key| request(key).try_acquire().unwrap());
    let [_a, _b, _c, newest] = ["noisy"; 4].map(|key| waiting(request(key).acquire()));

    let quiet = waiting(request("quiet").acquire());
    assert_eq!(newest.output().err(), Some(Rejected::Full));
    let more_noise = by_hand(request("noisy").run(async {})).poll();
    assert_eq!(more_noise, Poll::Ready(Err(Rejected::Full)));
    drop(first);
    assert!(quiet.output().is_ok());
}

#[test]
fn heavy_work_that_times_out_lets_the_rest_through() {
    on_paused_clock(async {
        let limiter = Limiter::builder(2, 8).max_wait(ms(900)).build();
        let _held = limiter.acquire().await.unwrap();
        let start = Instant::now();
        let heavy = limiter.request().weight(2).max_wait(ms(100));
        let (job, light) = (heavy.submit(async {}), limiter.submit(async {}));
        assert_eq!(light.await, Ok(()));
        assert_eq!(job.await, Err(Rejected::TimedOut.into()));

        let (call, light) = tokio::join!(heavy.run(async {}), limiter.run(async {}));
        assert_eq!((call, light), (Err(Rejected::TimedOut), Ok(())));
        assert_eq!(start.elapsed(), ms(200));
    });
}

#[test]
fn evicted_jobs_leave_no_timers_behind() {
    on_paused_clock(async {
        let limiter = Limiter::builder(1, 1).max_wait(ms(60_000)).build();
        let _held = limiter.acquire().await.unwrap();
        let tasks = || Handle::current().metrics().num_alive_tasks();
        let before = tasks();
        let jobs = [Low, Low, Normal, Low, High]
            .map(|priority| limiter.request().priority(priority).submit(async {}));
        sleep(ms(1)).await;
        assert_eq!((tasks(), limiter.stats().totals.full), (before + 1, 4));
        drop(jobs);
    });
}

#[test]
fn a_shutdown_counts_heavy_work_once() {
    on_paused_clock(async {
        let limiter = Limiter::new(6, 8);
        let heavy = limiter.request().weight(3);
        let _permit = heavy.acquire().await.unwrap();
        let _jobs = [(); 2].map(|()| heavy.submit(pending::<()>()));
        let drained = limiter.shutdown(ms(100)).await;
        let counts = (drained.abandoned, drained.aborted, drained.cancelled);
        assert_eq!(counts, (1, 1, 1));
        assert_eq!(heavy.run(async {}).await, Err(Rejected::Closed));
    });
}

#[test]
fn idle_keys_cost_no_memory() {
    let limiter = Limiter::new(1, 1);
    // Each key's work overlaps the next one's, so the limiter is never without keys.
    let mut held = limiter.request().key(0).try_acquire().ok();
    let mut pass_through = |keys: std::ops::Range<u32>| {
        for key in keys {
            let next = waiting(limiter.request().key(key).acquire());
            let refused = limiter.request().key(!key);
            assert!(refused.try_acquire().is_err());
            assert!(by_hand(refused.priority(Low).acquire()).poll().is_ready());
            held = None;
            held = next.output().ok();
        }
    };
    pass_through(1..100);
    let kept = allocation_counter::measure(|| pass_through(100..5_000)).bytes_current;
    assert!(kept < 2_048, "{kept} bytes were kept");
}

#[test]
fn a_crowd_of_keys_leaves_no_memory_behind_while_one_key_stays() {
    const CROWD: usize = 5_000;
    let limiter = Limiter::new(1, CROWD);
    let _held = limiter.request().key("stays").try_acquire().unwrap();
    // The queue itself keeps its room, so plain waiters make that first.
    let plain = (0..CROWD).map(|_| waiting(limiter.acquire()));
    drop(plain.collect::<Vec<_>>());

    let used = allocation_counter::measure(|| {
        let keyed = (0..CROWD).map(|key| waiting(limiter.request().key(key).acquire()));
        drop(keyed.collect::<Vec<_>>());
    });
    let kept = used.bytes_current;
    assert!(kept < 32_768, "{kept} bytes were kept");
}

#[test]
fn plain_calls_allocate_nothing_once_keyed_work_has_gone() {
    let limiter = Limiter::new(2, 2);
    drop(limiter.request().key("tenant").try_acquire());
    let used = allocation_counter::measure(|| drop(limiter.try_acquire().unwrap()));
    assert_eq!(used.count_total, 0);
}

#[test]
fn spawned_callers_of_every_kind_keep_to_the_limit_and_are_all_counted() {
    const CALLERS: u64 = 8;
    const CALLS: u64 = 400;

    async fn call(limiter: &Limiter, slots: &Gauge, rng: &mut fastrand::Rng) {
        let mut request = limiter.request();
        let mut weight = 1;
        if rng.u8(..4) == 0 {
            weight = rng.usize(1..=3);
            let (tenant, priority) = (rng.u8(..3).to_string(), [Low, Normal, High][rng.usize(..3)]);
            request = request.weight(weight).key(&tenant).priority(priority);
        }
        let slots = slots.clone();
        let work = async move {
            let _slots: Vec<_> = (0..weight).map(|_| slots.enter()).collect();
            yield_now().await;
        };
        match rng.u8(..6) {
            0 => _ = request.run(work).await,
            1 => _ = request.max_wait(Duration::from_micros(50)).run(work).await,
            2 => _ = request.submit(work).await,
            3 => drop(request.submit(work)),
            4 => drop(by_hand(request.run(work)).poll()),
            _ => {
                if let Ok(_permit) = request.acquire().await {
                    work.await;
                }
            }
        }
    }

    on_both_runtimes!(async {
        let (limiter, slots) = (Limiter::new(3, 4), Gauge::default());
        let callers: Vec<_> = (0..CALLERS)
            .map(|seed| {
                let (limiter, slots) = (limiter.clone(), slots.clone());
                tokio::spawn(async move {
                    let mut rng = fastrand::Rng::with_seed(seed);
                    for _ in 0..CALLS {
                        call(&limiter, &slots, &mut rng).await;
                    }
                })
            })
            .collect();
        futures::future::try_join_all(callers).await.unwrap();
        limiter.idle().await;

        let totals = limiter.stats().totals;
        let started = totals.completed + totals.aborted;
        let not_started = totals.full + totals.timed_out + totals.withdrawn;
        assert_eq!((slots.peak(), started + not_started), (3, CALLERS * CALLS));
    });
}
