//! The names and help text of series.

/// The series of one kind of thing. A report names each by its index.
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(crate) struct Schema {
    /// What each series' name starts with.
    pub(crate) prefix: &'static str,
    /// The label that holds the thing's name.
    pub(crate) label: &'static str,
    pub(crate) gauges: &'static [Metric],
    pub(crate) counters: &'static [Metric],
    pub(crate) histograms: &'static [Metric],
}

/// One series. A histogram's unit is seconds, and that of the others is a count.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(crate) struct Metric {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) label: Option<(&'static str, &'static str)>,
}

impl Metric {
    pub(crate) const fn new(name: &'static str, help: &'static str) -> Self {
        let label = None;
        Self { name, help, label }
    }

    pub(crate) const fn with(self, label: &'static str, value: &'static str) -> Self {
        let label = Some((label, value));
        Self { label, ..self }
    }
}

const ENDED: Metric = Metric::new("ended_total", "Work that has ended, by how it ended.");

/// The first counters of whatever runs work.
pub(crate) const ENDINGS: [Metric; 4] = [
    ENDED.with("outcome", "completed"),
    ENDED.with("outcome", "failed"),
    ENDED.with("outcome", "panicked"),
    ENDED.with("outcome", "aborted"),
];
