//! Subjects whose producer never waits. It emits a burst, and then the same task reads.

use futures::StreamExt;
use tokio::sync::{broadcast, mpsc};
use weirgate::Subject;

use crate::drive::chunks;
use crate::harness::{BATCH, Row};

const CAPACITY: usize = 256;
const FITS: u64 = CAPACITY as u64;

/// A contender that sends `$burst` values at a time, and reads the last `CAPACITY` of them.
/// `$receive` gives an error for a gap.
macro_rules! in_bursts {
    ($burst:expr, $ends:pat = $open:expr, |$number:ident| $send:expr, $receive:expr) => {
        move |count| async move {
            let $ends = $open;
            let mut sum = 0;
            for burst in chunks(count, $burst) {
                let lost = burst.start..burst.end - FITS;
                for $number in burst {
                    $send;
                }
                if !lost.is_empty() {
                    assert!($receive.is_err());
                    sum += lost.sum::<u64>();
                }
                for _ in 0..FITS {
                    sum += $receive.unwrap();
                }
            }
            sum
        }
    };
}

pub fn rows() -> Vec<Row> {
    let lossless = || Subject::publish(CAPACITY);
    let lossy = || Subject::builder(CAPACITY).lossy().build();
    let channel = in_bursts!(
        FITS,
        (sender, mut reader) = mpsc::channel(CAPACITY),
        |number| sender.try_send(number).unwrap(),
        reader.recv().await.ok_or(())
    );
    vec![
        row("bursts of 256", lossless, FITS).peer("`mpsc`", channel),
        row("lossy, bursts of 1,024 into 256", lossy, BATCH),
    ]
}

fn row(shape: &str, make: fn() -> Subject<u64>, burst: u64) -> Row {
    let open = move || {
        let subject = make();
        (subject.subscribe(), subject)
    };
    let ours = in_bursts!(
        burst,
        (mut reader, subject) = open(),
        |number| subject.try_emit(number).unwrap(),
        reader.next().await.unwrap()
    );
    let tokios = in_bursts!(
        burst,
        (sender, mut reader) = broadcast::channel(CAPACITY),
        |number| sender.send(number).unwrap(),
        reader.recv().await
    );
    Row::new(format!("subject, `try_emit`, {shape}"), ours).peer("`broadcast`", tokios)
}
