//! Memory follows the keys and the starts that still matter. `WEIRGATE_KEYS` sets how many keys are used.

use allocation_counter::measure;
use tokio::runtime::Builder;
use tokio::time::advance;
use weirgate::{Limiter, Rate, Rejected};

use crate::support::ms;

/// The most bytes that `work` holds. The counts are per thread, so it runs on this one.
fn peak_of(work: impl Future<Output = ()>) -> u64 {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    measure(|| runtime.block_on(work)).bytes_max
}

#[test]
fn keys_that_are_used_once_take_flat_memory_and_none_is_forgotten_early() {
    const KEYS_A_MS: u64 = 10;
    let use_keys = async |keys: u64| {
        let limiter = Limiter::builder(8, 8)
            .key_rate(Rate::new(1, ms(100)))
            .build();
        let acquire = |key: u64| limiter.request().key(key).try_acquire().map(drop);
        for key in 0..keys {
            assert_eq!(acquire(key), Ok(()));
            if let Some(almost_free) = key.checked_sub(99 * KEYS_A_MS) {
                assert_eq!(acquire(almost_free), Err(Rejected::Throttled));
            }
            if (key + 1) % KEYS_A_MS == 0 {
                advance(ms(1)).await;
            }
        }
    };
    let keys = std::env::var("WEIRGATE_KEYS").map_or(50_000, |it| it.parse().unwrap());
    let (few, many) = (peak_of(use_keys(5_000)), peak_of(use_keys(keys)));
    println!("{few} bytes for 5000 keys, and {many} for {keys}");
    // The table may double once more, to clear what was removed from it.
    assert!(many < 3 * few, "{few} bytes grew to {many}");
}

#[test]
fn a_rates_memory_does_not_grow_with_its_count() {
    let peak = peak_of(async {
        let limiter = Limiter::builder(8, 8)
            .rate(Rate::per_minute(30_000))
            .build();
        for _ in 0..30_000 {
            drop(limiter.try_acquire().unwrap());
            advance(ms(1)).await;
        }
        assert_eq!(limiter.try_acquire().unwrap_err(), Rejected::Throttled);
    });
    // An entry for each start would take 480,000.
    assert!(peak < 50_000, "{peak}");
}
