//! What the readers of the `pipeline` example get, and at which millisecond of the paused clock.

use super::{Log, pipeline};

fn batches_at(times: [u128; 4]) -> Log {
    let batches = ["Ada, Bo, Cy", "Di", "Ed, Flo", "Gus"].map(String::from);
    batches.into_iter().zip(times).collect()
}

#[tokio::test(start_paused = true)]
async fn both_readers_get_every_batch_and_the_slow_one_holds_back_the_last() {
    let (screen, archive) = pipeline().await.unwrap();
    // The last batch is ready at 390, but the archive is then two behind.
    assert_eq!(screen, batches_at([170, 230, 340, 470]));
    assert_eq!(archive, batches_at([170, 470, 770, 1070]));
}
