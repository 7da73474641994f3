use futures::future::join_all;
use weirgate::{Limiter, Pool, Priority, Rejected, fan_out};

use crate::starts::CALLS;
use crate::support::on_both_runtimes;

#[tokio::test(start_paused = true)]
async fn work_that_waits_for_room_is_never_full_and_keeps_its_order() {
    for call in CALLS {
        for key in [None, Some(7)] {
            let limiter = Limiter::new(1, 1);
            let request = key.map_or(limiter.request(), |key| limiter.request().key(key));
            let starts = call.starts([request.wait_for_room(); 5], 10).await;
            assert_eq!(starts, [0, 10, 20, 30, 40]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_never_evicted_and_a_newcomer_finds_the_queue_full() {
    let limiter = Limiter::new(1, 1);
    let permit = limiter.try_acquire().unwrap();
    let patient = limiter.request().wait_for_room();
    let waiting = [patient, patient.priority(Priority::Low)].map(|it| it.submit(async {}));
    let urgent = limiter.request().priority(Priority::High).submit(async {});
    assert_eq!(urgent.await, Err(Rejected::Full.into()));
    limiter.set_bounds(1, 0);
    drop(permit);
    assert_eq!(join_all(waiting).await, [Ok(()), Ok(())]);
}

#[test]
fn a_pool_takes_more_jobs_than_it_has_room_for() {
    on_both_runtimes!(async {
        let pool = Pool::blocking(2, 0);
        let doubled = fan_out(0..50, 20, |n| {
            pool.request().wait_for_room().run(move || 2 * n)
        });
        assert_eq!(
            doubled.try_collect().await,
            Ok((0..100).step_by(2).collect())
        );
    });
}
