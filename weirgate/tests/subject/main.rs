//! Tests of subjects, through the public API.
#![cfg(not(weirgate_loom))]

mod backpressure;
mod broken_clone;
mod crowds;
mod delivery;
mod lossy;
mod model;
mod polling;
mod share;
mod skip_lag;
mod stalls;
#[allow(dead_code, reason = "other test binaries use the rest")]
#[path = "../api/support.rs"]
mod support;
mod values;
mod warnings;
mod while_read;

use std::future::poll_fn;

use futures::StreamExt;
use weirgate::{RecvError, Subscription};

use support::{ByHand, by_hand};

type Item<T, E> = Result<T, RecvError<E>>;

/// Everything up to the end of the stream.
async fn all<T: Clone, E: Clone>(reader: Subscription<T, E>) -> Vec<Item<T, E>> {
    reader.collect().await
}

/// A reader whose every `poll` asks for the next item.
fn read_by_hand<T: Clone, E: Clone>(
    mut reader: Subscription<T, E>,
) -> ByHand<impl Future<Output = Option<Item<T, E>>>> {
    by_hand(poll_fn(move |cx| reader.poll_next_unpin(cx)))
}
