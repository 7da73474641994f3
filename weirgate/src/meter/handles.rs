//! Registering series with a recorder.

use std::sync::OnceLock;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder, Unit};

use super::schema::{Metric, Schema};
use crate::watch::Stamp;

static METADATA: Metadata<'_> = Metadata::new(module_path!(), Level::INFO, Some(module_path!()));

/// The keys of one name's series, in the order of its schema.
pub(super) struct Keys {
    gauges: Vec<Key>,
    counters: Vec<Key>,
    histograms: Vec<Key>,
}

/// What a recorder gave for those keys.
pub(super) struct Handles {
    pub(super) registered: Stamp,
    pub(super) gauges: Vec<Gauge>,
    pub(super) counters: Vec<Counter>,
    /// Each with the handle that was registered for its first sample since.
    pub(super) histograms: Vec<(Histogram, OnceLock<Histogram>)>,
}

impl Keys {
    /// Also gives the recorder their help text and units.
    pub(super) fn describe(schema: &Schema, name: &str, recorder: &dyn Recorder) -> Self {
        let keys = |metrics: &[Metric], describe: &dyn Fn(String, &'static str)| {
            Vec::from_iter(metrics.iter().map(|metric| {
                let series = format!("{}_{}", schema.prefix, metric.name);
                describe(series.clone(), metric.help);
                let mut labels = vec![Label::new(schema.label, name.to_owned())];
                labels.extend(metric.label.map(|(key, value)| Label::new(key, value)));
                Key::from_parts(series, labels)
            }))
        };
        Self {
            gauges: keys(schema.gauges, &|series, help| {
                recorder.describe_gauge(series.into(), Some(Unit::Count), help.into());
            }),
            counters: keys(schema.counters, &|series, help| {
                recorder.describe_counter(series.into(), Some(Unit::Count), help.into());
            }),
            histograms: keys(schema.histograms, &|series, help| {
                recorder.describe_histogram(series.into(), Some(Unit::Seconds), help.into());
            }),
        }
    }

    pub(super) fn register(&self, recorder: &dyn Recorder) -> Handles {
        let gauge = |key| recorder.register_gauge(key, &METADATA);
        let counter = |key| recorder.register_counter(key, &METADATA);
        let histogram = |index| (self.register_histogram(index, recorder), OnceLock::new());
        Handles {
            registered: Stamp::now(),
            gauges: self.gauges.iter().map(gauge).collect(),
            counters: self.counters.iter().map(counter).collect(),
            histograms: (0..self.histograms.len()).map(histogram).collect(),
        }
    }

    pub(super) fn register_histogram(&self, index: usize, recorder: &dyn Recorder) -> Histogram {
        recorder.register_histogram(&self.histograms[index], &METADATA)
    }
}
