//! Streams that are opened again after an error.

use std::iter;
use std::task::Poll::{Pending, Ready};
use std::task::ready;
use std::time::Duration;

use fastrand::Rng;
use futures::{StreamExt, stream};
use tokio::time::sleep;
use weirgate::{Retry, RetryBudget, retry_stream};

use crate::support::{Gauge, ms, on_both_runtimes, on_paused_clock, waiting};
use crate::timeline::{Cursor, Timeline, model, record};

fn plenty() -> RetryBudget {
    RetryBudget::new(0.0, usize::MAX)
}

#[test]
fn retry_stream_matches_its_model() {
    on_paused_clock(async {
        for seed in 0..500 {
            let rng = &mut Rng::with_seed(seed);
            let tries: Vec<_> = (0..6).map(|n| Timeline::random(rng, 100 * n)).collect();
            // The last try has no error.
            let mut bad: Vec<_> = (0..5).map(|n| 100 * n + rng.u64(..3)).collect();
            bad.push(u64::MAX);
            let result = |n| if bad.contains(&n) { Err(n) } else { Ok(n) };
            let delays = &[10, 0, 40][..rng.usize(..=3)];
            let (reserve, pause) = (rng.usize(2..7), [0, 10, 35][rng.usize(..3)]);

            let (mut open, mut due, mut opened, mut in_a_row) = (None, Some(0), 0, 0);
            let expected = model(pause, |now| {
                loop {
                    if open.is_none() {
                        match due {
                            None => return Ready(None),
                            Some(due) if now < due => return Pending,
                            Some(_) => open = Some(Cursor::new(&tries[opened], now)),
                        }
                        opened += 1;
                    }
                    let item = ready!(open.as_mut().unwrap().next(now)).map(result);
                    let Some(Err(_)) = item else {
                        in_a_row = 0;
                        return Ready(item);
                    };
                    let delay = delays.get(in_a_row).filter(|_| opened <= reserve);
                    (open, due, in_a_row) = (None, delay.map(|delay| now + delay), in_a_row + 1);
                    if due.is_none() {
                        return Ready(item);
                    }
                }
            });

            let budget = RetryBudget::new(0.0, reserve);
            let retry = Retry::new(delays.iter().copied().map(ms).collect::<Vec<_>>(), &budget);
            let mut tries = tries.iter();
            let stream = retry_stream(retry, || tries.next().unwrap().play().map(result));
            assert_eq!(record(stream, pause).await, expected, "seed {seed}");
        }
    });
}

#[test]
fn items_earn_retries() {
    on_both_runtimes!(async {
        let items_given = async |items_a_try| {
            let budget = RetryBudget::new(0.25, 1);
            let open = move || stream::iter(iter::repeat_n(Ok(()), items_a_try).chain([Err(())]));
            let items = retry_stream(Retry::new([ms(0)], &budget), open);
            items.take(100).count().await
        };
        assert_eq!(items_given(4).await, 100);
        assert_eq!(items_given(1).await, 3);
    });
}

#[test]
fn an_error_that_is_not_transient_ends_the_stream() {
    on_both_runtimes!(async {
        let errors = ["reset", "denied", "unreached"].map(String::from);
        let mut errors = errors.iter();
        let open = || stream::iter([Ok(1), Err(errors.next().unwrap().as_str())]).boxed();
        let items = retry_stream(Retry::new([ms(1)], &plenty()), open).when(|e| *e == "reset");
        assert_eq!(
            items.collect::<Vec<_>>().await,
            [Ok(1), Ok(1), Err("denied")]
        );
    });
}

#[test]
fn a_stop_signal_ends_a_delay_with_the_last_error() {
    on_paused_clock(async {
        let budget = plenty();
        let retry = Retry::new([ms(1000)], &budget).until(sleep(ms(30)));
        let items = retry_stream(retry, || stream::iter([Ok(1), Err("lost")]));
        assert_eq!(
            record(items, 0).await.items,
            [(0, Ok(1)), (30, Err("lost"))]
        );
    });
}

#[test]
fn a_failed_stream_is_dropped_before_the_delay() {
    on_paused_clock(async {
        let connections = Gauge::default();
        let mut items = retry_stream(Retry::new([ms(10)], &plenty()), || {
            let connection = connections.enter();
            stream::repeat(Err::<(), ()>(())).inspect(move |_| {
                let _held = &connection;
            })
        });
        let _next = waiting(items.next());
        assert_eq!((connections.peak(), connections.now()), (1, 0));
    });
}

#[test]
fn endless_failures_with_no_delay_let_other_tasks_run() {
    on_both_runtimes!(async {
        let failing = || stream::iter([Err::<(), ()>(())]);
        let items = retry_stream(Retry::new(iter::repeat(Duration::ZERO), &plenty()), failing);
        tokio::select! {
            biased;
            _ = items.count() => panic!("the stream ended"),
            () = tokio::task::yield_now() => {}
        }
    });
}
