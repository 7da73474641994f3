//! A lossy subject drops values, and says how many.

use futures::StreamExt;
use weirgate::RecvError::Lagged;
use weirgate::Subject;

use crate::all;
use crate::support::on_both_runtimes;

#[test]
fn a_reader_past_the_capacity_is_told_and_gets_exactly_that_many_values() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::builder(3).lossy().build();
        let reader = subject.subscribe();
        for value in 1..=4 {
            subject.emit(value).await.unwrap();
        }
        subject.complete();
        assert_eq!(all(reader).await, [Err(Lagged(1)), Ok(2), Ok(3), Ok(4)]);
        assert_eq!(subject.stats().lagged, 1);
    });
}

#[test]
fn a_reader_that_is_always_behind_still_gets_values() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::builder(2).lossy().build();
        let mut reader = subject.subscribe();
        let mut seen = Vec::new();
        for round in 0..4 {
            for n in 0..10 {
                subject.try_emit(round * 10 + n).unwrap();
            }
            seen.extend(reader.next().await);
        }
        assert_eq!(seen, [Err(Lagged(8)), Ok(8), Err(Lagged(19)), Ok(28)]);
    });
}

#[test]
fn every_value_is_either_read_in_order_or_reported_as_missed() {
    on_both_runtimes!(async {
        for capacity in [1, 5, 300] {
            let subject = Subject::<u64>::builder(capacity).lossy().build();
            let readers = [(); 2].map(|()| tokio::spawn(all(subject.subscribe())));
            for value in 0..20_000 {
                subject.emit(value).await.unwrap();
            }
            subject.complete();
            let mut missed = 0;
            for reader in readers {
                let mut expected = 0;
                for item in reader.await.unwrap() {
                    if let Err(Lagged(count)) = item {
                        (expected, missed) = (expected + count, missed + count);
                    } else {
                        assert_eq!(item, Ok(expected));
                        expected += 1;
                    }
                }
                assert_eq!(expected, 20_000);
            }
            assert_eq!(subject.stats().lagged, missed);
        }
    });
}
