//! The cost of being ready to try again, when the first try succeeds.

use std::convert::Infallible;
use std::pin::pin;

use backon::{ConstantBuilder, Retryable};
use futures::future::select_ok;
use tokio::time::timeout;
use weirgate::{Retry, RetryBudget, hedge};

use crate::drive::each;
use crate::harness::{NEVER, Row};
use crate::jobs::{Job, Ready, YieldsOnce, ok};

pub fn rows() -> Vec<Row> {
    vec![
        retry::<Ready>(),
        retry::<YieldsOnce>(),
        Row::new("`Retry::start`, first try succeeds, ready item", looped)
            .reference("a plain loop, with no budget", |n| each(n, Ready::start)),
        hedged::<Ready>(),
        hedged::<YieldsOnce>(),
    ]
}

fn budget() -> RetryBudget {
    RetryBudget::new(0.1, 10)
}

fn retry<J: Job>() -> Row {
    let name = format!("`Retry`, first try succeeds, {}", J::NAME);
    Row::new(name, async |count| {
        let budget = budget();
        let call = |n| Retry::new([NEVER; 3], &budget).run(move || ok::<J>(n));
        each(count, async |n| call(n).await.unwrap()).await
    })
    .peer("backon", |count| {
        each(count, async |n| {
            let delays = ConstantBuilder::new().with_delay(NEVER).with_max_times(3);
            let call = move || ok::<J>(n);
            call.retry(delays).await.unwrap()
        })
    })
}

async fn looped(count: u64) -> u64 {
    let budget = budget();
    each(count, async |n| {
        let mut tries = Retry::new([NEVER; 3], &budget).start();
        while ok::<Ready>(n).await.is_err() && tries.again().await {}
        n
    })
    .await
}

fn hedged<J: Job>() -> Row {
    let name = format!("`hedge`, first try succeeds, {}", J::NAME);
    Row::new(name, async |count| {
        let budget = budget();
        let call = |n| hedge(NEVER, &budget, move || ok::<J>(n));
        each(count, async |n| call(n).await.unwrap()).await
    })
    .peer("`timeout`, then `select_ok`", |count| {
        each(count, async |n| hedge_by_hand::<J>(n).await.unwrap())
    })
}

async fn hedge_by_hand<J: Job>(number: u64) -> Result<u64, Infallible> {
    let mut first = pin!(ok::<J>(number));
    if let Ok(result) = timeout(NEVER, &mut first).await {
        return result;
    }
    let second = pin!(ok::<J>(number));
    Ok(select_ok([first, second]).await?.0)
}
