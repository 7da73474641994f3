//! When an error leaves `on_ok`.

use std::task::Poll::{Pending, Ready};

use fastrand::Rng;
use futures::{StreamExt, stream};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep};
use weirgate::{FlowExt, RecvError, Subject};

use crate::support::{Probe, hold_forever, ms, on_both_runtimes, on_paused_clock};
use crate::timeline::{Cursor, Timeline, model, record};

fn ticks() -> stream::BoxStream<'static, ()> {
    stream::repeat(()).then(|()| sleep(ms(10))).boxed()
}

#[test]
fn a_failure_leaves_at_once_past_an_endless_inner_stream() {
    on_paused_clock(async {
        let prices = Subject::publish(4);
        let mut shown = (prices.subscribe()).on_ok(|prices| prices.switch_map(|_: u32| ticks()));
        prices.emit(7).await.unwrap();
        assert_eq!(shown.next().await, Some(Ok(())));
        _ = prices.fail("lost");
        let failed = Instant::now();
        assert_eq!(shown.next().await, Some(Err(RecvError::Failed("lost"))));
        assert_eq!((shown.next().await, failed.elapsed()), (None, ms(0)));
    });
}

#[test]
fn a_dead_value_is_not_combined_with_later_ticks() {
    on_paused_clock(async {
        let prices = Subject::publish(4);
        let mut shown = (prices.subscribe()).on_ok(|prices| prices.combine_latest(ticks()));
        prices.emit(7).await.unwrap();
        assert_eq!(shown.next().await, Some(Ok((7, ()))));
        _ = prices.fail("lost");
        let rest: Vec<_> = shown.take(3).collect().await;
        assert_eq!(rest, [Err(RecvError::Failed("lost"))]);
    });
}

#[test]
fn operators_that_are_always_ready_are_cut_short_unless_drained() {
    on_both_runtimes!(async {
        // Each output spends budget, so the operators are often pending with more to give.
        let outputs = || {
            let more = stream::iter(0..5000).then(|_| consume_budget());
            stream::iter([Err("lost")]).on_ok(|values| values.chain(more))
        };
        let cut: Vec<_> = outputs().collect().await;
        assert_eq!((cut.len(), cut.last()), (1026, Some(&Err("lost"))));
        assert_eq!(outputs().drain().count().await, 5001);
    });
}

#[test]
fn operators_that_spend_every_budget_do_not_hold_the_error_back() {
    on_both_runtimes!(async {
        let busy = stream::repeat(()).take_last(1);
        let outputs = stream::iter([Err("lost")]).on_ok(|values| values.chain(busy));
        assert_eq!(outputs.collect::<Vec<_>>().await, [Err("lost")]);
    });
}

#[test]
fn an_error_on_another_task_wakes_the_consumer_and_drops_the_operators() {
    on_both_runtimes!(async {
        let operators = Probe::default();
        let input = ticks().map(|()| Err::<(), _>("lost"));
        let outputs = input.on_ok(|values| {
            stream::once(operators.watch(hold_forever(tokio::spawn(values.count()))))
        });
        let mut outputs = Box::pin(outputs);
        assert_eq!(outputs.next().await, Some(Err("lost")));
        assert!(operators.was_dropped());
    });
}

#[test]
fn on_ok_matches_its_model_around_an_operator_that_outlives_its_input() {
    on_paused_clock(async {
        for seed in 0..600 {
            let rng = &mut Rng::with_seed(seed);
            let (input, tail) = (Timeline::random(rng, 0), Timeline::random(rng, 100));
            let (bad, drains, pause) = (rng.u64(..8), rng.bool(), [0, 10, 35][rng.usize(..3)]);
            let (mut values, mut rest) = (Some(Cursor::new(&input, 0)), Cursor::new(&tail, 0));
            let (mut has_failed, mut has_ended) = (false, false);
            let expected = model(pause, |now| {
                match values.as_mut().map(|values| values.next(now)) {
                    Some(Ready(Some(n))) if n != bad => return Ready(Some(Ok(n))),
                    Some(Ready(last)) => (values, has_failed) = (None, last.is_some()),
                    Some(Pending) => return Pending,
                    None if has_ended => return Ready(None),
                    None => {}
                }
                match rest.next(now) {
                    Ready(Some(n)) => Ready(Some(Ok(n))),
                    Pending if drains || !has_failed => Pending,
                    _ => {
                        has_ended = true;
                        Ready(has_failed.then_some(Err(bad)))
                    }
                }
            });
            let results = input.play().map(|n| if n == bad { Err(n) } else { Ok(n) });
            let outputs = results.on_ok(|values| values.chain(tail.play()));
            let outputs = if drains { outputs.drain() } else { outputs };
            assert_eq!(record(outputs, pause).await, expected, "seed {seed}");
        }
    });
}
