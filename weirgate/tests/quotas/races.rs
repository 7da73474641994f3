//! Work that ends, or comes for its slot, after the quotas have moved on.

use tokio::time::sleep;
use weirgate::{Acquire, Breaker, Limiter, Rate, Rejected};

use crate::support::{ByHand, ms, waiting};

/// One failure opens it, for 5 s.
fn guarded() -> Limiter {
    let breaker = Breaker::new().failures(0.0, 1);
    Limiter::builder(2, 10).breaker(breaker).build()
}

/// Opens the breaker, just after a waiter has been given a slot.
fn open_behind_a_grant(limiter: &Limiter) -> ByHand<Acquire> {
    let [first, second] = [(); 2].map(|()| limiter.try_acquire().unwrap());
    let granted = waiting(limiter.acquire());
    first.abort();
    second.fail();
    granted
}

#[tokio::test(start_paused = true)]
async fn a_call_that_had_its_slot_before_the_breaker_opened_is_no_trial() {
    let limiter = guarded();
    assert_eq!(
        open_behind_a_grant(&limiter).output().err(),
        Some(Rejected::Open)
    );
    assert_eq!(limiter.try_acquire().err(), Some(Rejected::Open));
}

#[tokio::test(start_paused = true)]
async fn an_old_grant_that_is_given_up_lets_no_second_trial_through() {
    let limiter = guarded();
    let granted = open_behind_a_grant(&limiter);
    sleep(ms(5_000)).await;
    let _trial = limiter.try_acquire().unwrap();
    drop(granted);
    assert_eq!(limiter.try_acquire().err(), Some(Rejected::Open));
}

#[tokio::test(start_paused = true)]
async fn an_overdue_trial_that_is_given_up_leaves_the_next_one_alone() {
    let limiter = guarded();
    limiter.try_acquire().unwrap().fail();
    sleep(ms(5_000)).await;
    let overdue = limiter.try_acquire().unwrap();
    sleep(ms(60_000)).await;
    let _trial = limiter.try_acquire().unwrap();
    overdue.abort();
    assert_eq!(limiter.try_acquire().err(), Some(Rejected::Open));
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_never_starts_is_followed_by_another() {
    let limiter = guarded();
    limiter.try_acquire().unwrap().fail();
    sleep(ms(5_000)).await;
    limiter.set_limit(0);
    let trial = waiting(limiter.acquire());
    limiter.set_limit(2);
    assert_eq!(limiter.try_acquire().err(), Some(Rejected::Open));
    drop(trial);
    assert!(limiter.try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_cost_that_has_come_back_by_itself_pays_off_no_other_debt() {
    let rate = Rate::per_second(100);
    let limiter = Limiter::builder(2, 10).cost_rate(rate).build();
    let mut slow = limiter.request().cost(100).try_acquire().unwrap();
    sleep(ms(2_000)).await;
    let mut large = limiter.request().cost(400).try_acquire().unwrap();
    slow.set_cost(0);
    assert_eq!(limiter.request().ready_in(), ms(4_000));

    sleep(ms(1_000)).await;
    large.set_cost(300);
    assert_eq!(limiter.request().ready_in(), ms(2_000));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_has_its_grant_and_has_not_started_obeys_a_pause_and_a_breaker() {
    for limiter in [
        Limiter::builder(1, 8),
        Limiter::builder(1, 8).rate(Rate::per_second(30)),
    ] {
        let (limiter, began) = (limiter.build(), tokio::time::Instant::now());
        let permit = limiter.try_acquire().unwrap();
        let mut waiter = Box::pin(limiter.run(async { began.elapsed() }));
        assert!(futures::poll!(&mut waiter).is_pending());
        drop(permit);
        limiter.pause(ms(30_000));
        assert_eq!(waiter.await, Ok(ms(30_000)));
    }
    let limiter = Limiter::builder(2, 8)
        .breaker(Breaker::new().failures(0.5, 2))
        .build();
    let [good, bad] = [(); 2].map(|()| limiter.try_acquire().unwrap());
    let mut waiter = Box::pin(limiter.acquire());
    assert!(futures::poll!(&mut waiter).is_pending());
    drop(good);
    bad.fail();
    assert_eq!(waiter.await.unwrap_err(), Rejected::Open);
}

#[test]
fn a_timer_that_is_left_on_an_idle_runtime_is_not_relied_on() {
    let limiter = Limiter::builder(8, 8).rate(Rate::per_hour(1)).build();
    let mut paused = tokio::runtime::Builder::new_current_thread();
    let [idle, busy] = [(); 2].map(|()| paused.enable_time().start_paused(true).build().unwrap());
    idle.block_on(async {
        limiter.run(async {}).await.unwrap();
        assert!(futures::poll!(Box::pin(limiter.acquire())).is_pending());
    });
    let waited =
        busy.block_on(async { tokio::time::timeout(ms(7_200_000), limiter.acquire()).await });
    assert!(waited.is_ok());
}
