//! One case of each red flag in `clippy.toml`. Clippy fails on an `expect` that does not fire.

#![allow(dead_code, reason = "these are only linted")]

use std::cell::RefCell;
use std::future::ready;
use std::sync::Mutex;
use std::time::Duration;

use futures::{StreamExt, future, stream};

macro_rules! flagged {
    ($lint:path: $($name:ident $body:block)*) => {$(
        #[expect($lint)]
        async fn $name() $body
    )*};
}

flagged! { clippy::disallowed_methods:
    bare_spawn { tokio::spawn(ready(())); }
    bare_spawn_blocking { tokio::task::spawn_blocking(|| ()); }
    unbounded_tokio_channel { _ = tokio::sync::mpsc::unbounded_channel::<()>(); }
    unbounded_futures_channel { _ = futures::channel::mpsc::unbounded::<()>(); }
    join_all { future::join_all([ready(())]).await; }
    try_join_all { _ = future::try_join_all([ready(Ok::<(), ()>(()))]).await; }
    buffered { stream::iter([ready(())]).buffered(2).next().await; }
    buffer_unordered { stream::iter([ready(())]).buffer_unordered(2).next().await; }
    chunks { stream::iter([()]).chunks(2).next().await; }
    blocking_sleep { std::thread::sleep(Duration::ZERO); }
}

#[expect(clippy::await_holding_lock)]
async fn lock_across_await(lock: &Mutex<()>) {
    let _guard = lock.lock().unwrap();
    ready(()).await;
}

#[expect(clippy::await_holding_refcell_ref)]
async fn borrow_across_await(cell: &RefCell<()>) {
    let _borrow = cell.borrow();
    ready(()).await;
}

#[expect(clippy::await_holding_invalid_type)]
async fn span_across_await(span: &tracing::Span) {
    let _entered = span.enter();
    ready(()).await;
}
