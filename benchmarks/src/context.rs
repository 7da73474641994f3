//! Deadlines and values that follow work.

use std::hint::black_box;

use weirgate::context::{get, with_value};

use crate::drive::each;
use crate::harness::{NEVER, Row};
use crate::jobs::{Job, Ready, YieldsOnce};

const TASK_LOCAL: &str = "`task_local!`";

#[derive(Clone, Copy)]
struct Id(u64);

tokio::task_local!(static ID: Id);

pub fn rows() -> Vec<Row> {
    vec![
        timeout::<Ready>(),
        timeout::<YieldsOnce>(),
        set_and_read(),
        read(),
    ]
}

fn timeout<J: Job>() -> Row {
    let ours = async |n| weirgate::timeout(NEVER, J::start(n)).await.unwrap();
    let tokios = async |n| tokio::time::timeout(NEVER, J::start(n)).await.unwrap();
    Row::new(format!("`timeout`, {}", J::NAME), move |n| each(n, ours))
        .peer("Tokio's", move |n| each(n, tokios))
}

fn set_and_read() -> Row {
    let ours = |n| with_value(Id(n), async { black_box(get::<Id>().unwrap().0) });
    let tokios = |n| ID.scope(Id(n), async { black_box(ID.get().0) });
    Row::new("`context::with_value` and `get`", move |n| each(n, ours))
        .peer(TASK_LOCAL, move |n| each(n, tokios))
}

fn read() -> Row {
    let ours = async |n| get::<Id>().unwrap().0 + black_box(n);
    let tokios = async |n| ID.get().0 + black_box(n);
    Row::new("`context::get`", move |n| with_value(Id(0), each(n, ours)))
        .peer(TASK_LOCAL, move |n| ID.scope(Id(0), each(n, tokios)))
}
