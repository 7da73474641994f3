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
    drop(open_behind_a_grant(&limiter).output().unwrap());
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
