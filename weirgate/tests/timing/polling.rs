//! Endless input, Tokio's budget, wakers and timers.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio::task::coop;
use tokio::time::{Instant, sleep};
use weirgate::{DeadlineExceeded, FlowExt};

use crate::support::{Probe, ms, on_both_runtimes, on_paused_clock, waiting};

type Input = BoxStream<'static, u64>;

/// The operators that swallow items, each with a timer that no item puts off.
const SWALLOWING: [fn(Input, Duration) -> Input; 7] = [
    |input, time| {
        let batches = input.batch(usize::MAX, time).max_weight(usize::MAX, |_| 1);
        batches.map(|batch| batch[batch.len() - 1]).boxed()
    },
    |input, time| input.sample(time).boxed(),
    |input, time| input.debounce(time).max_wait(time).boxed(),
    |input, time| {
        let batches = input.debounce_batch(time, usize::MAX).max_wait(time);
        batches.map(|batch| batch[batch.len() - 1]).boxed()
    },
    |input, time| input.throttle_leading(time).boxed(),
    |input, time| input.throttle_trailing(time).boxed(),
    |input, time| input.throttle_both(time).boxed(),
];

#[test]
fn timers_fire_on_an_endless_ready_input() {
    on_both_runtimes!(async {
        for operator in SWALLOWING {
            let output = operator(stream::iter(0..).boxed(), ms(2));
            let output: Vec<_> = output.take(3).collect().await;
            assert!(output.len() == 3 && output.is_sorted_by(|a, b| a < b));
        }
    });
}

#[test]
fn an_endless_ready_input_leaves_room_for_other_work() {
    on_both_runtimes!(async {
        for operator in SWALLOWING {
            tokio::select! {
                _ = operator(stream::repeat(0).boxed(), Duration::MAX).count() => unreachable!(),
                () = sleep(ms(1)) => {}
            }
        }
    });
}

#[test]
fn a_window_closes_while_slow_items_keep_the_thread() {
    on_both_runtimes!(async {
        for operator in SWALLOWING {
            let input = stream::iter(0..20).inspect(|_| std::thread::sleep(ms(1)));
            let output: Vec<_> = operator(input.boxed(), ms(2)).collect().await;
            assert!(output.windows(2).all(|pair| pair[1] - pair[0] <= 3) && output.len() > 5);
        }
    });
}

#[test]
fn the_newest_waker_is_woken() {
    on_paused_clock(async {
        let input = stream::iter([1]).chain(stream::pending());
        let mut output = input.debounce(ms(100));
        let mut next = waiting(output.next());
        assert!(next.poll().is_pending());
        sleep(ms(101)).await;
        assert_eq!(next.output(), Some(1));
    });
}

/// Two items 10 ms apart, and then silence. Fails if it is polled once all is quiet.
fn falls_silent() -> Input {
    let quiet = Instant::now() + ms(50);
    let silence = stream::poll_fn(move |_| {
        assert!(Instant::now() < quiet, "woken with nothing to do");
        Poll::Pending
    });
    let items = stream::iter([1, 2]).then(|n| sleep(ms(10)).map(move |()| n));
    items.chain(silence).boxed()
}

#[test]
fn an_operator_that_holds_nothing_has_no_timer() {
    on_paused_clock(async {
        let batches = falls_silent().debounce_batch(ms(100), 2).count();
        let throttled = falls_silent().take(1).chain(falls_silent().skip(2));
        let throttled = throttled.throttle_both(ms(100)).count();
        let tasks = [tokio::spawn(batches), tokio::spawn(throttled)];
        sleep(ms(1000)).await;
        assert!(tasks.iter().all(|task| !task.is_finished()));
    });
}

async fn spend_the_budget() {
    while coop::has_budget_remaining() {
        coop::consume_budget().await;
    }
}

#[test]
fn a_spent_budget_does_not_turn_a_ready_item_into_a_timeout() {
    on_paused_clock(async {
        let (sender, mut receiver) = mpsc::channel(1);
        let mut output = stream::poll_fn(|cx| receiver.poll_recv(cx)).idle_timeout(ms(100));
        assert!(futures::poll!(output.next()).is_pending());
        sender.try_send(7).unwrap();
        sleep(ms(200)).await;
        spend_the_budget().await;
        assert_eq!(output.next().await, Some(Ok(7)));
    });
}

#[test]
fn an_input_that_is_busy_without_output_times_out() {
    on_both_runtimes!(async {
        let busy = stream::repeat(0).debounce(Duration::MAX);
        assert_eq!(
            busy.idle_timeout(ms(2)).next().await,
            Some(Err(DeadlineExceeded))
        );
    });
}

#[test]
fn an_idle_timeout_drops_its_input() {
    on_paused_clock(async {
        let probe = Probe::default();
        let input = stream::once(probe.watch(std::future::pending::<()>()));
        let mut output = pin!(input.idle_timeout(ms(100)));
        assert_eq!(output.next().await, Some(Err(DeadlineExceeded)));
        assert!(probe.was_dropped());
    });
}

#[test]
fn a_backlog_longer_than_a_budget_meets_a_limit_of_zero() {
    on_paused_clock(async {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        for item in 0..1000 {
            sender.send(item).unwrap();
        }
        drop(sender);
        let output = stream::poll_fn(|cx| receiver.poll_recv(cx)).idle_timeout(Duration::ZERO);
        assert!(output.all(async |item| item.is_ok()).await);
    });
}

#[test]
fn a_pause_after_fast_items_is_noticed_before_the_next_item() {
    on_paused_clock(async {
        for operator in SWALLOWING {
            let (sender, receiver) = futures::channel::mpsc::unbounded();
            let mut output = operator(receiver.boxed(), ms(100));
            for item in 0..200 {
                sender.unbounded_send(item).unwrap();
            }
            _ = futures::poll!(output.next());
            assert!(futures::poll!(output.next()).is_pending());
            sleep(ms(100)).await;
            sender.unbounded_send(200).unwrap();
            sender.unbounded_send(201).unwrap();
            assert!(matches!(output.next().await, Some(199 | 200)));
        }
    });
}
