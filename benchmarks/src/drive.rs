//! Ways to deal the numbers `0..count` out to a call, and to sum what it gives back.

use std::fmt::Debug;
use std::ops::Range;

/// `0..count` in pieces of `len`. The last may be shorter.
pub fn chunks(count: u64, len: u64) -> impl Iterator<Item = Range<u64>> {
    let firsts = (0..count).step_by(len as usize);
    firsts.map(move |first| first..count.min(first + len))
}

/// One call at a time, for each number.
pub async fn each<F: Future<Output = u64>>(count: u64, call: impl Fn(u64) -> F) -> u64 {
    let mut sum = 0;
    for number in 0..count {
        sum += call(number).await;
    }
    sum
}

/// One call at a time, for each `len` numbers.
pub async fn in_chunks<F>(count: u64, len: u64, call: impl Fn(Range<u64>) -> F) -> u64
where
    F: Future<Output = u64>,
{
    let mut sum = 0;
    for chunk in chunks(count, len) {
        sum += call(chunk).await;
    }
    sum
}

/// Starts `batch` tasks, awaits them in order, and repeats.
pub async fn in_batches<Task, E>(count: u64, batch: u64, start: impl Fn(u64) -> Task) -> u64
where
    Task: Future<Output = Result<u64, E>>,
    E: Debug,
{
    let mut sum = 0;
    let mut tasks = Vec::new();
    for chunk in chunks(count, batch) {
        tasks.extend(chunk.map(&start));
        for task in tasks.drain(..) {
            sum += task.await.unwrap();
        }
    }
    sum
}

/// `$tasks` tasks, each with its own clone of `$gate`, make one `$call` at a time.
/// A macro, because a closure cannot lend its state to a future that must be `Send`.
macro_rules! in_tasks {
    ($count:expr, $tasks:expr, |$gate:ident, $number:ident| $call:expr) => {{
        let mut tasks = tokio::task::JoinSet::new();
        for share in $crate::drive::chunks($count, $count / $tasks) {
            #[allow(unused_mut, reason = "only a tower service is called through `&mut`")]
            let mut $gate = $gate.clone();
            tasks.spawn(async move {
                let mut sum = 0;
                for $number in share {
                    sum += $call;
                }
                sum
            });
        }
        tasks.join_all().await.into_iter().sum()
    }};
}
pub(crate) use in_tasks;
