//! Fan-out compiles and runs where a `Send` future is needed: awaited in place, and also handed to
//! another call, where the compiler must prove its bounds with the lifetimes erased.

mod forms;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use forms::{AppError, LONG, call_forms, database, load, render};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use weirgate::{FlowExt, Limiter, Pool, fan_out, scope, timeout};

/// Makes each `setup; future => result` into tests of every way to await the future.
macro_rules! awaited_forms {
    ($($name:ident { $(let $local:ident = $value:expr;)* => $future:expr, $result:expr })*) => {$(
        mod $name {
            use super::*;

            call_forms! {
                directly {
                    $(let $local = $value;)*
                    assert_eq!($future.await, $result);
                }
                under_a_timeout {
                    $(let $local = $value;)*
                    assert_eq!(timeout(LONG, $future).await?, $result);
                }
                under_a_limiter {
                    $(let $local = $value;)*
                    assert_eq!(Limiter::new(1, 0).run($future).await?, $result);
                }
                in_a_fork {
                    $(let $local = $value;)*
                    let future = $future;
                    let forked = scope(async |s| {
                        Ok::<_, AppError>(s.fork(async { Ok(future.await) }).await)
                    });
                    assert_eq!(forked.await?, $result);
                }
                in_a_generic_async_fn {
                    $(let $local = $value;)*
                    assert_eq!(pass_on($future).await, $result);
                }
            }
        }
    )*};
}

async fn pass_on<F: Future>(future: F) -> F::Output {
    future.await
}

#[allow(
    clippy::ptr_arg,
    reason = "a fn item must take exactly the item's type"
)]
async fn parse(row: &String) -> Result<u32, AppError> {
    tokio::task::yield_now().await;
    row.parse()
}

async fn kind(row: impl AsRef<str>) -> &'static str {
    tokio::task::yield_now().await;
    row.as_ref().parse::<u32>().map_or("text", |_| "number")
}

/// For items that are references. With those, the future of `StreamExt::collect` cannot be handed
/// to a generic `async fn`, whatever the stream.
async fn to_vec<S: Stream>(stream: S) -> Vec<S::Item> {
    stream.collect().await
}

fn numbers() -> Vec<String> {
    database()[..2].into()
}

awaited_forms! {
    borrowed_items_and_a_fn_item {
        let rows = numbers();
        => fan_out(&rows, 2, parse).try_collect(), Ok(vec![10, 11])
    }
    borrowed_items_and_a_closure {
        let rows = numbers();
        => fan_out(&rows, 2, |row| render(row.clone())).collect(), [Ok(10), Ok(11)]
    }
    borrowed_items_and_an_async_closure {
        let rows = database();
        => fan_out(&rows, 2, async |row| row.len() + rows.len()).collect(), [5, 5, 9]
    }
    filtered_items_and_a_fn_item {
        let rows = database();
        => fan_out(rows.iter().filter(|row| row.len() == 2), 2, parse)
            .try_fold(0, async |sum, number| Ok(sum + number)), Ok(21)
    }
    filtered_items_and_a_closure {
        let rows = database();
        => fan_out(rows.iter().filter(|row| row.len() == 2), 2, |row| kind(row.as_str()))
            .window(4)
            .collect(), ["number"; 2]
    }
    filtered_items_and_an_async_closure {
        let rows = database();
        => fan_out(rows.iter().filter(|row| row.len() == 2), 2, async |row| row.len())
            .unordered()
            .fold(0, async |sum, len| sum + len), 4
    }
    mapped_items {
        let rows = database();
        => fan_out(rows.iter().map(|row| row.trim()), 2, kind).collect(), ["number", "number", "text"]
    }
    owned_items_and_a_fn_item {
        => fan_out(numbers(), 2, render).try_collect(), Ok(vec![10, 11])
    }
    owned_items_and_a_closure {
        let db = database();
        => fan_out(0..2, 2, |id| load(&db, id)).try_collect(), Ok(vec![10, 11])
    }
    owned_items_and_an_async_closure {
        let db = database();
        => fan_out(vec![0, 1], 2, async |id| load(&db, id).await).try_collect(), Ok(vec![10, 11])
    }
    static_results {
        let rows = numbers();
        => fan_out(&rows, 2, kind).fold("", async |_, kind| kind), "number"
    }
    static_errors {
        let rows = database();
        => fan_out(&rows, 2, async |row| parse(row).await.or(Err("text"))).try_collect(), Err("text")
    }
    results_that_borrow {
        let rows = numbers();
        => fan_out(&rows, 2, async |row| &row[1..]).collect(), ["0", "1"]
    }
    for_each {
        let rows = numbers();
        => fan_out(&rows, 2, kind).for_each(async |kind| assert_eq!(kind, "number")), ()
    }
    try_for_each {
        let rows = numbers();
        let sum = AtomicU32::new(0);
        => fan_out(&rows, 2, async |row| parse(row).await.or(Err(0)))
            .try_for_each(async |number| match sum.fetch_add(number, Relaxed) {
                0 => Ok(()),
                before => Err(before + number),
            }), Err(21)
    }
    a_stream_of_borrowed_items {
        let rows = numbers();
        => stream::iter(&rows).fan_out(2, parse).try_collect(), Ok(vec![10, 11])
    }
    nested {
        let tables = [numbers(), numbers()];
        => fan_out(&tables, 2, |rows| fan_out(rows, 2, kind).collect()).collect(), [["number"; 2]; 2]
    }
    map_concurrent_and_a_fn_item {
        => stream::iter(numbers()).map_concurrent(2, render).try_collect::<Vec<_>>(), Ok(vec![10, 11])
    }
    map_concurrent_and_an_async_closure {
        let db = Arc::new(database());
        => stream::iter(0..2)
            .map_concurrent(2, async move |id| load(&db, id).await)
            .collect::<Vec<_>>(), [Ok(10), Ok(11)]
    }
    map_concurrent_of_filtered_items {
        let rows = database();
        => to_vec(stream::iter(rows.iter().filter(|row| row.len() == 2).cloned())
            .map_concurrent(2, |row| kind(row + "0"))
            .unordered()), ["number"; 2]
    }
    map_concurrent_of_static_items {
        => to_vec(stream::iter(["7", "a"]).map_concurrent(2, kind)), ["number", "text"]
    }
    map_concurrent_with_static_results {
        => to_vec(stream::iter(numbers()).map_concurrent(2, kind)), ["number"; 2]
    }
    map_cpu_of_filtered_items {
        let rows = database();
        let pool = Pool::blocking(2, 8);
        => stream::iter(rows.iter().filter(|row| row.len() == 2).cloned())
            .map_cpu(&pool, |row| row.len())
            .try_collect::<Vec<_>>(), Ok(vec![2, 2])
    }
    map_cpu_of_static_items {
        let pool = Pool::blocking(2, 8);
        => to_vec(stream::iter([" a", "b "]).map_cpu(&pool, |text| text.trim())), [Ok("a"), Ok("b")]
    }
    map_per_key_and_a_fn_item {
        => stream::iter(numbers())
            .map_per_key(2, String::len, render)
            .try_collect::<Vec<_>>(), Ok(vec![10, 11])
    }
    map_per_key_of_static_items {
        => to_vec(stream::iter([("ann", 5), ("bob", 7)])
            .map_per_key(2, |payment| payment.0, async move |payment| payment.0)), ["ann", "bob"]
    }
}

call_forms! {
    a_fan_out_is_itself_a_fork {
        let rows = database();
        let forked = scope(async |s| {
            let short = rows.iter().filter(|row| row.len() == 2);
            Ok(s.fork(fan_out(short, 2, parse).try_collect()).await)
        });
        assert_eq!(forked.await?, [10, 11]);
    }

    the_maps_are_read_in_a_loop {
        let rows = database();
        let short = rows.iter().filter(|row| row.len() == 2).cloned();
        let mut kinds = stream::iter(short)
            .map_concurrent(2, kind)
            .map_per_key(2, |kind| *kind, async move |kind| &kind[..3]);
        let mut seen = Vec::new();
        while let Some(kind) = kinds.next().await {
            seen.push(kind);
        }
        assert_eq!(seen, ["num"; 2]);
    }
}
