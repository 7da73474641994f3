use std::iter::repeat_n;
use std::panic::catch_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures::poll;
use tokio::join;
use tokio::time::{Instant, sleep};
use weirgate::{Breaker, Limiter, Rate, Rejected};

use crate::starts::{CALLS, Call, most_in};
use crate::support::{current_thread, ms, on_both_runtimes, without_hanging};

fn limited(rate: Rate) -> Limiter {
    Limiter::builder(usize::MAX, usize::MAX).rate(rate).build()
}

async fn starts(limiter: &Limiter, count: usize) -> Vec<u64> {
    Call::Run
        .starts(repeat_n(limiter.request(), count), 0)
        .await
}

#[tokio::test(start_paused = true)]
async fn a_crowd_starts_a_period_apart_in_order_of_arrival() {
    for call in CALLS {
        let limiter = limited(Rate::per_second(100));
        let starts = call.starts(repeat_n(limiter.request(), 300), 5).await;
        assert_eq!(
            starts,
            [[0; 100], [1_000; 100], [2_000; 100]].concat(),
            "{call:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn slots_that_stall_save_up_nothing() {
    let limiter = Limiter::builder(8, 1_000)
        .rate(Rate::per_second(100))
        .build();
    let stalled = Call::Run.starts(repeat_n(limiter.request(), 8), 2_000);
    let (_, starts) = join!(biased; stalled, starts(&limiter, 300));
    assert_eq!((most_in(&starts, 1_000), starts[299]), (100, 4_000));
}

#[tokio::test(start_paused = true)]
async fn idle_time_gives_back_one_period_and_no_more() {
    let limiter = limited(Rate::per_second(5));
    starts(&limiter, 5).await;
    sleep(ms(2_000)).await;
    assert_eq!(starts(&limiter, 6).await, [0, 0, 0, 0, 0, 1_000]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_spaces_starts_and_loses_nothing_to_the_timer() {
    for call in CALLS {
        let limiter = limited(Rate::per_second(10).burst(1));
        assert_eq!(
            call.starts(repeat_n(limiter.request(), 4), 0).await,
            [0, 100, 200, 300]
        );
    }
    for (count, burst) in [(50_000, 100), (300, 1), (7_000, 1)] {
        let limiter = limited(Rate::per_second(count).burst(burst));
        let starts = starts(&limiter, 2 * count as usize).await;
        assert!(most_in(&starts, 1_000) as u64 <= count);
        assert!(
            starts.last() <= Some(&2_060),
            "{count}: {:?}",
            starts.last()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_of_several_rates_is_kept() {
    let limiter = Limiter::builder(8, 64)
        .rate(Rate::per_second(2))
        .rate(Rate::new(3, ms(5_000)));
    assert_eq!(
        starts(&limiter.build(), 7).await,
        [0, 0, 1_000, 5_000, 5_000, 6_000, 10_000]
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_waiter_that_is_due_is_woken() {
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    let (limiter, wakes) = (limited(Rate::per_second(1)), Arc::new(Count(0.into())));
    drop(limiter.try_acquire().unwrap());
    let mut waiters = Vec::from_iter((0..1_000).map(|_| Box::pin(limiter.acquire())));
    let waker = Waker::from(wakes.clone());
    for waiter in &mut waiters {
        assert!(
            waiter
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
    }
    sleep(ms(1_500)).await;
    assert_eq!(wakes.0.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_gives_no_fresh_burst() {
    let limiter = limited(Rate::per_second(4));
    let change = async {
        sleep(ms(100)).await;
        limiter.set_rate(Rate::per_second(5));
        sleep(ms(1_100)).await;
        limiter.set_rate(Rate::per_second(1));
    };
    let (starts, ()) = join!(starts(&limiter, 12), change);
    assert_eq!(
        starts,
        [
            0, 0, 0, 0, 100, 1_000, 1_000, 1_000, 1_000, 1_100, 2_100, 3_100
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_place_or_too_little_time_to_wait_work_is_throttled_at_once() {
    for call in CALLS {
        for (queue, max_wait) in [(0, Duration::MAX), (8, ms(1_199))] {
            let limiter = Limiter::builder(8, queue)
                .rate(Rate::new(1, ms(2_000)))
                .max_wait(max_wait)
                .build();
            drop(limiter.try_acquire().unwrap());
            sleep(ms(800)).await;
            let began = Instant::now();
            for request in [limiter.request(), limiter.request().key(1)] {
                assert_eq!(
                    call.on(request, async { true }).await,
                    Err(Rejected::Throttled)
                );
                assert_eq!(request.try_acquire().unwrap_err(), Rejected::Throttled);
                assert_eq!((request.ready_in(), began.elapsed()), (ms(1_200), ms(0)));
            }
            assert_eq!(limiter.stats().totals.throttled, 4);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_waiters_ahead_count_and_a_wait_that_just_fits_is_served() {
    for call in CALLS {
        let limiter = Limiter::builder(8, 8)
            .rate(Rate::per_second(1))
            .max_wait(ms(2_000))
            .build();
        let late = async {
            (
                limiter.request().ready_in(),
                limiter.acquire().await.unwrap_err(),
            )
        };
        let (starts, late) = join!(biased; call.starts(repeat_n(limiter.request(), 3), 0), late);
        assert_eq!(
            (starts, late),
            (vec![0, 1_000, 2_000], (ms(3_000), Rejected::Throttled))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn work_spends_when_it_starts_and_nothing_if_it_never_does() {
    let limiter = Limiter::builder(1, 8).rate(Rate::per_second(2)).build();
    let permit = limiter.try_acquire().unwrap();
    let (mut leaving, mut late) = (Box::pin(limiter.acquire()), pin!(limiter.acquire()));
    assert!(poll!(&mut leaving).is_pending() && poll!(&mut late).is_pending());
    drop((permit, leaving));
    sleep(ms(600)).await;
    drop(poll!(late));
    assert_eq!(starts(&limiter, 2).await, [400, 1_000]);
}

#[tokio::test(start_paused = true)]
async fn costs_add_up_and_one_above_the_rate_starts_alone_and_is_paid_off() {
    for call in CALLS {
        let limiter = Limiter::builder(8, 64)
            .cost_rate(Rate::per_second(100))
            .build();
        let requests = [60, 40, 0, 250, 50, 51].map(|cost| limiter.request().cost(cost));
        assert_eq!(
            call.starts(requests, 0).await,
            [0, 0, 0, 1_000, 3_000, 4_000]
        );
    }
    let limiter = Limiter::builder(8, 64)
        .cost_rate(Rate::new(1, ms(1)))
        .build();
    drop(limiter.request().cost(u64::MAX).try_acquire().unwrap());
    sleep(Duration::from_secs(100_000_000)).await;
    assert_eq!(limiter.request().ready_in(), Duration::MAX);
}

#[tokio::test(start_paused = true)]
async fn the_true_cost_is_given_back_or_paid() {
    let limiter = Limiter::builder(8, 64)
        .cost_rate(Rate::per_second(100))
        .build();
    let mut permit = limiter.request().cost(100).try_acquire().unwrap();
    let correct = async {
        sleep(ms(200)).await;
        permit.set_cost(30);
    };
    let (starts, ()) = join!(Call::Run.starts([limiter.request().cost(70)], 0), correct);
    assert_eq!(starts, [200]);
    permit.set_cost(130);
    assert_eq!(limiter.request().cost(30).ready_in(), ms(1_800));
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_all_work_of_any_limiter_and_is_never_shortened() {
    for call in CALLS {
        let limiter = Limiter::builder(8, 64).name("paused for a time").build();
        limiter.pause(ms(700));
        limiter.pause(ms(100));
        let look = async { (limiter.stats().throttled, weirgate::dump().to_string()) };
        let (starts, (is_throttled, dump)) =
            join!(biased; call.starts(repeat_n(limiter.request(), 2), 0), look);
        assert_eq!((starts, is_throttled), (vec![700, 700], true));
        assert!(dump.contains("throttled, next start in 700ms"), "{dump}");
        assert!(limiter.try_acquire().is_ok() && !limiter.stats().throttled);
    }
}

#[test]
fn waiters_are_served_on_the_real_clock() {
    on_both_runtimes!(async {
        let limiter = limited(Rate::new(2, ms(30)));
        let starts = Call::Submit.starts(repeat_n(limiter.request(), 5), 0).await;
        assert!(starts[4] >= 60, "{starts:?}");
    });
}

#[test]
fn a_plain_thread_is_served_with_no_runtime_and_after_one_has_gone() {
    without_hanging("blocking", || {
        let (limiter, began) = (limited(Rate::new(1, ms(40))), std::time::Instant::now());
        (0..3).for_each(|_| drop(limiter.blocking_acquire().unwrap()));
        let mut first = Box::pin(limiter.acquire());
        current_thread().block_on(async { _ = poll!(&mut first) });
        drop(futures::executor::block_on(first).unwrap());
        assert!(began.elapsed() >= ms(120));
    });
}

#[test]
fn a_bad_setting_panics_and_names_the_argument() {
    let settings: [(&str, fn()); 8] = [
        ("`count`", || _ = Rate::per_second(0)),
        ("`period`", || _ = Rate::new(1, ms(0))),
        ("`burst`", || _ = Rate::per_second(1).burst(0)),
        ("`share`", || _ = Breaker::new().failures(1.5, 10)),
        ("`share`", || _ = Breaker::new().failures(f64::NAN, 10)),
        ("`calls`", || _ = Breaker::new().failures(0.5, 0)),
        ("`limit`", || _ = Limiter::builder(1, 1).key_limit(0)),
        ("`keys`", || _ = Limiter::builder(1, 1).max_keys(0)),
    ];
    for (argument, setting) in settings {
        let panic = catch_unwind(setting).unwrap_err();
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        assert!(text.unwrap().contains(argument), "{text:?}");
    }
}
