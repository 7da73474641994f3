//! The adaptive limit, against simulated backends.

mod callers;
mod calls;
mod failures;
mod hang_ups;
mod latency;
mod long_held;
mod world;

/// Backend capacities, each with a seed of its own.
fn backends() -> impl Iterator<Item = (u64, usize)> {
    (1..).zip([4, 13, 45])
}

/// As `assert!`, and shows the backend and the report.
macro_rules! check {
    ($world:ident, $report:ident, $holds:expr) => {
        assert!(
            $holds,
            "{} at capacity {}: {:?}",
            stringify!($holds),
            $world.capacity,
            $report
        )
    };
}
use check;
