//! The dump as data. Written by hand, as a derive would cost every user of the feature a macro crate.

use std::time::Duration;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Dump, Entry, Kind, Load};

impl Serialize for Dump {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Dump", 2)?;
        fields.serialize_field("entries", &self.entries)?;
        fields.serialize_field("omitted", &self.omitted)?;
        fields.end()
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let site = self.site.map(|it| format!("{}:{}", it.file(), it.line()));
        let mut fields = serializer.serialize_struct("Entry", 12)?;
        fields.serialize_field("kind", &self.kind)?;
        fields.serialize_field("name", &self.name)?;
        fields.serialize_field("site", &site)?;
        fields.serialize_field("count", &self.count)?;
        fields.serialize_field("age", &self.age.map(seconds))?;
        fields.serialize_field("span", &self.span)?;
        fields.serialize_field("waiting_for", &self.waiting_for)?;
        fields.serialize_field("deadline_in", &self.deadline_in.map(seconds))?;
        fields.serialize_field("running", &self.running)?;
        fields.serialize_field("load", &self.load)?;
        fields.serialize_field("children", &self.children)?;
        fields.serialize_field("omitted", &self.omitted)?;
        fields.end()
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Serialize for Load {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Readers that keep numbers as floats, such as jq, would round `usize::MAX`.
        let limit = Some(self.limit).filter(|limit| *limit != usize::MAX);
        let mut fields = serializer.serialize_struct("Load", 9)?;
        fields.serialize_field("used", &self.used)?;
        fields.serialize_field("limit", &limit)?;
        fields.serialize_field("waiting", &self.waiting)?;
        fields.serialize_field("oldest_wait", &self.oldest_wait.map(seconds))?;
        fields.serialize_field("stalled_for", &self.stalled_for.map(seconds))?;
        fields.serialize_field("throttled", &self.throttled)?;
        fields.serialize_field("next_start_in", &self.next_start_in.map(seconds))?;
        fields.serialize_field("breaker_open", &self.breaker_open)?;
        fields.serialize_field("unavailable", &self.unavailable)?;
        fields.end()
    }
}

/// To the millisecond, as the clock behind a dump is no finer.
fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
