//! The meter of a build without the `metrics` feature.

use std::time::Duration;

use super::schema::Schema;

/// Has no values.
#[derive(Clone)]
pub(crate) enum Meter {}

impl Meter {
    pub(crate) fn new(_: &'static Schema, _: Option<&str>) -> Option<Self> {
        None
    }

    pub(crate) fn report(&self, _: impl Fn(&Self)) {}

    pub(crate) fn refresh(&self) {}

    pub(crate) fn change(&self, _: usize, _: usize, _: usize) {}

    pub(crate) fn count(&self, _: usize, _: u64) {}

    #[allow(dead_code, reason = "only limiters have histograms")]
    pub(crate) fn time(&self, _: usize, _: Duration) {}
}
