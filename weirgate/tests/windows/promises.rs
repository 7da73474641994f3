//! What the operators promise apart from their outputs.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::sync::Arc;

use futures::executor::block_on;
use futures::{Stream, StreamExt, stream};
use weirgate::FlowExt;

use crate::support::on_both_runtimes;

#[test]
fn an_input_that_is_always_ready_does_not_hold_the_task() {
    async fn gives_way(mut silent: impl Stream + Unpin) {
        tokio::select! {
            biased;
            _ = silent.next() => panic!("there is nothing to give"),
            () = tokio::task::yield_now() => {}
        }
    }
    on_both_runtimes!(async {
        let same = || stream::repeat(());
        gives_way(same().sliding(usize::MAX)).await;
        gives_way(same().windowed(1, usize::MAX).skip(1)).await;
        gives_way(same().buffer_until_changed(usize::MAX, |_| 0)).await;
        gives_way(same().take_last(1)).await;
        gives_way(same().skip_last(usize::MAX)).await;
        gives_way(same().distinct_until_changed().skip(1)).await;
        gives_way(same().distinct_until_changed_by(|_| 0).skip(1)).await;
    });
}

#[test]
fn nothing_is_lost_at_a_yield() {
    on_both_runtimes!(async {
        let items: Vec<_> = (0..10_000).collect();
        let windows = stream::iter(0..10_000).windowed(3000, 3000).partial();
        assert_eq!(windows.concat().await, items);
    });
}

#[test]
fn operators_over_borrowed_items_can_be_spawned() {
    on_both_runtimes!(async {
        let names = ["a", "a", "bb", "cc", "d"].map(String::from);
        let lengths = stream::iter(names.iter().map(|name| Ok::<_, &str>(name.as_str())))
            .resume_on_error(|error| stream::iter([Err(error)]))
            .on_ok(|names| {
                names
                    .distinct_until_changed()
                    .skip_last(1)
                    .take_last(3)
                    .buffer_until_changed(8, |name| name.len())
                    .distinct_until_changed_by(|run| run.len())
                    .scan_with(|| 0, |sum, run| sum + run.len())
                    .pairwise()
                    .sliding(1)
                    .buffered_sliding(1)
            });
        let lengths: Vec<_> = lengths.collect().await;
        assert_eq!(lengths, [Ok(vec![vec![(0, 1)]]), Ok(vec![vec![(1, 3)]])]);
    });
}

#[test]
fn a_zero_panics_and_names_the_argument() {
    fn assert_names(name: &str, call: fn()) {
        let message = catch_unwind(call)
            .unwrap_err()
            .downcast::<String>()
            .unwrap();
        assert_eq!(*message, format!("`{name}` must be at least 1"));
    }
    assert_names("size", || _ = stream::repeat(1).windowed(0, 1));
    assert_names("step", || _ = stream::repeat(1).windowed(1, 0));
    assert_names("size", || _ = stream::repeat(1).sliding(0));
    assert_names("size", || _ = stream::repeat(1).buffered_sliding(0));
    assert_names("max_len", || {
        _ = stream::repeat(1).buffer_until_changed(0, |n| *n)
    });
}

#[test]
fn the_seed_is_computed_at_the_first_poll() {
    let seed = Cell::new(1);
    let mut sums = stream::pending::<i32>().scan_with(|| seed.get(), |sum, n| sum + n);
    seed.set(2);
    assert_eq!(block_on(sums.next()), Some(2));
}

#[test]
fn a_failed_input_is_dropped_before_the_fallback_is_made() {
    let connection = Arc::new(());
    let held = connection.clone();
    let input = stream::repeat_with(move || Err(Arc::strong_count(&held)));
    let mut users = input
        .resume_on_error(|before| stream::iter([Ok((before, Arc::strong_count(&connection)))]));
    assert_eq!(block_on(users.next()), Some(Ok((2, 1))));
}

#[test]
fn an_error_comes_back_from_values_that_moved_to_another_task() {
    on_both_runtimes!(async {
        let input = stream::iter([Ok(1), Ok(2), Err("lost")]);
        let counts =
            input.on_ok(|values| stream::once(tokio::spawn(values.count())).map(Result::unwrap));
        let counts = counts.drain();
        assert_eq!(counts.collect::<Vec<_>>().await, [Ok(2), Err("lost")]);
    });
}

#[test]
fn windows_that_do_not_overlap_clone_nothing() {
    let windows = stream::iter(0..5).map(Arc::new).windowed(2, 2).partial();
    let owners = windows
        .flat_map(stream::iter)
        .map(|item| Arc::strong_count(&item));
    assert_eq!(block_on(owners.collect::<Vec<_>>()), [1; 5]);
}
