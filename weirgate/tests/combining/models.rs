//! Each operator against a plain model, on seeded random timelines.

use std::collections::VecDeque;
use std::task::Poll::{Pending, Ready};
use std::task::ready;

use fastrand::Rng;
use tokio::time::sleep;
use weirgate::{FlowExt, Overflow, race_streams};

use crate::support::{ms, on_paused_clock};
use crate::timeline::{Cursor, Timeline, model, record};

#[derive(Debug)]
struct Case {
    main: Timeline,
    /// One for each item that `main` can have.
    others: Vec<Timeline>,
    /// The consumer's rest after each item.
    pause: u64,
    limit: usize,
}

fn check<Fut>(test: impl Fn(Case) -> Fut + Send + 'static)
where
    Fut: Future<Output = ()> + Send,
{
    on_paused_clock(async move {
        for seed in 0..300 {
            let rng = &mut Rng::with_seed(seed);
            let case = Case {
                main: Timeline::random(rng, 0),
                others: (1..=8).map(|n| Timeline::random(rng, 100 * n)).collect(),
                pause: [0, 10, 35][seed as usize % 3],
                limit: rng.usize(1..=4),
            };
            test(case).await;
        }
    });
}

#[test]
fn skip_until_matches_its_model() {
    check(async |case| {
        let opens = case.others[0].end / 20 * 10;
        let mut main = Cursor::new(&case.main, 0);
        let expected = model(case.pause, |now| {
            if now < opens {
                main.newest(now);
            }
            main.next(now)
        });
        let stream = case.main.play().skip_until(sleep(ms(opens)));
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn with_latest_from_matches_its_model() {
    check(async |case| {
        let (mut main, state) = (Cursor::new(&case.main, 0), &case.others[0]);
        let expected = model(case.pause, |now| {
            let latest = state.items[..state.due(now)].last();
            if latest.is_none() {
                main.newest(now);
            }
            main.next(now).map(|item| Some((item?, latest?.1)))
        });
        let stream = case.main.play().with_latest_from(state.play());
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn combine_latest_matches_its_model() {
    check(async |case| {
        let mut sides = [&case.main, &case.others[0]].map(|side| Cursor::new(side, 0));
        let (mut latest, mut first) = ([None; 2], 0);
        let expected = model(case.pause, |now| {
            while let Some((side, item)) = [first, 1 - first].into_iter().find_map(|side| {
                let Ready(item) = sides[side].next(now) else {
                    return None;
                };
                Some((side, item?))
            }) {
                (latest[side], first) = (Some(item), 1 - side);
                if let [Some(left), Some(right)] = latest {
                    return Ready(Some((left, right)));
                }
            }
            let ended = [0, 1].map(|side| sides[side].has_ended(now));
            let one_was_empty = (0..2).any(|side| ended[side] && latest[side].is_none());
            if ended == [true; 2] || one_was_empty {
                Ready(None)
            } else {
                Pending
            }
        });
        let stream = case.main.play().combine_latest(case.others[0].play());
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn race_streams_matches_its_model() {
    check(async |case| {
        let runners = &case.others[..case.limit - 1];
        let with_items = runners.iter().filter(|runner| !runner.items.is_empty());
        let nobody = Timeline {
            items: Vec::new(),
            end: runners.iter().map(|runner| runner.end).max().unwrap_or(0),
        };
        let winner = with_items.min_by_key(|runner| runner.items[0].0);
        let mut winner = Cursor::new(winner.unwrap_or(&nobody), 0);
        let expected = model(case.pause, |now| winner.next(now));
        let stream = race_streams(runners.iter().map(Timeline::play));
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn switch_map_matches_its_model() {
    check(async |case| {
        let (mut main, mut inner) = (Cursor::new(&case.main, 0), None);
        let expected = model(case.pause, |now| {
            if let Some(n) = main.newest(now) {
                inner = Some(Cursor::new(&case.others[n as usize], now));
            }
            match inner.as_mut().map_or(Ready(None), |inner| inner.next(now)) {
                Ready(None) if !main.has_ended(now) => Pending,
                polled => polled,
            }
        });
        let stream = (case.main.play()).switch_map(|n| case.others[n as usize].play());
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn map_latest_matches_its_model() {
    check(async |case| {
        let takes = |n: u64| case.others[n as usize].end / 40 * 10;
        let (mut main, mut running) = (Cursor::new(&case.main, 0), None);
        let expected = model(case.pause, |now| {
            if let Some(n) = main.newest(now) {
                running = Some((n, now + takes(n)));
            }
            match running.take_if(|(_, done)| *done <= now) {
                Some((n, _)) => Ready(Some(n)),
                None if running.is_none() && main.has_ended(now) => Ready(None),
                None => Pending,
            }
        });
        let stream = case.main.play().map_latest(|n| async move {
            if takes(n) > 0 {
                sleep(ms(takes(n))).await;
            }
            n
        });
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn exhaust_map_matches_its_model_and_calls_f_for_the_winners_only() {
    check(async |case| {
        let (mut main, mut inner) = (Cursor::new(&case.main, 0), None::<Cursor>);
        let (mut winners, mut calls) = (Vec::new(), Vec::new());
        let expected = model(case.pause, |now| {
            while inner.as_ref().is_none_or(|inner| inner.has_ended(now)) {
                let Some(n) = ready!(main.next(now)) else {
                    return Ready(None);
                };
                winners.push(n);
                inner = Some(Cursor::new(&case.others[n as usize], now));
            }
            main.newest(now);
            inner.as_mut().unwrap().next(now)
        });
        let stream = case.main.play().exhaust_map(|n| {
            calls.push(n);
            case.others[n as usize].play()
        });
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
        assert_eq!(calls, winners);
    });
}

#[test]
fn concat_map_eager_matches_its_model() {
    check(async |case| {
        let (mut main, mut inners) = (Cursor::new(&case.main, 0), VecDeque::new());
        let expected = model(case.pause, |now| {
            loop {
                while inners.len() < case.limit
                    && let Ready(Some(n)) = main.next(now)
                {
                    inners.push_back(Cursor::new(&case.others[n as usize], now));
                }
                match inners.front_mut().map(|head| head.next(now)) {
                    Some(Ready(None)) => _ = inners.pop_front(),
                    Some(polled) => return polled,
                    None => return main.next(now),
                }
            }
        });
        let inner = |n| case.others[n as usize].play();
        let stream = case.main.play().concat_map_eager(case.limit, 2, inner);
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn a_waiting_prefetch_matches_its_model() {
    check(async |case| {
        let mut main = Cursor::new(&case.main, 0);
        let expected = model(case.pause, |now| main.next(now));
        let stream = case.main.play().prefetch(case.limit, Overflow::Wait);
        assert_eq!(record(stream, case.pause).await, expected, "{case:?}");
    });
}

#[test]
fn a_lossy_prefetch_matches_its_model_and_counts_its_losses() {
    check(async |mut case| {
        // Two tasks settle a tie either way, so items come at tens and a slow consumer in between.
        for (time, n) in &mut case.main.items {
            *time += 10 * *n;
        }
        case.main.end += 80;
        let pause = [0, 41, 121][case.pause as usize % 3];
        for overflow in [Overflow::DropNewest, Overflow::DropOldest] {
            let (mut main, mut buffer) = (Cursor::new(&case.main, 0), VecDeque::new());
            let expected = model(pause, |now| {
                while let Ready(Some(item)) = main.next(now) {
                    buffer.push_back(item);
                    match overflow {
                        _ if buffer.len() <= case.limit => {}
                        Overflow::DropNewest => _ = buffer.pop_back(),
                        _ => _ = buffer.pop_front(),
                    }
                }
                (buffer.pop_front()).map_or_else(|| main.next(now), |item| Ready(Some(item)))
            });
            let mut stream = case.main.play().prefetch(case.limit, overflow);
            assert_eq!(record(&mut stream, pause).await, expected, "{case:?}");
            let lost = case.main.items.len() - expected.items.len();
            assert_eq!(stream.dropped(), lost as u64);
        }
    });
}
