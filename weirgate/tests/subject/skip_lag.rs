//! A reader that does not want to be told of its losses.

use futures::StreamExt;
use weirgate::{FlowExt, RecvError, Subject};

use crate::support::on_both_runtimes;

#[test]
fn operators_get_the_values_after_a_lag_and_then_the_failure() {
    on_both_runtimes!(async {
        let subject = Subject::<u32, &str>::builder(2).lossy().build();
        let reader = subject.subscribe().skip_lag();
        for value in 1..=5 {
            subject.emit(value).await.unwrap();
        }
        subject.fail("E");
        let seen: Vec<_> = reader
            .on_ok(|values| values.map(|n| n * 10))
            .collect()
            .await;
        assert_eq!(seen, [Ok(40), Ok(50), Err(RecvError::Failed("E"))]);
        assert_eq!(subject.stats().lagged, 3);
    });
}
