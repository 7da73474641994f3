//! Entries as text. Names are quoted and escaped, so that none can pass for a line of its own.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::entry::{Entry, Kind, Load};
use super::row::Site;

/// A duration, to the precision that a person wants.
pub(crate) struct Age(pub(crate) Duration);

impl Display for Age {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            0 => write!(f, "{}ms", self.0.as_millis()),
            1..10 => write!(f, "{:.1}s", self.0.as_secs_f32()),
            seconds @ 10..120 => write!(f, "{seconds}s"),
            seconds @ 120..7200 => write!(f, "{}m", seconds / 60),
            seconds => write!(f, "{}h", seconds / 3600),
        }
    }
}

/// As in `limiter "db" (src/main.rs:14)`.
pub(crate) struct Title<'a>(
    pub(crate) Kind,
    pub(crate) Option<&'a str>,
    pub(crate) Option<Site>,
);

impl Display for Title<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())?;
        if let Some(name) = self.1 {
            write!(f, " {name:?}")?;
        }
        match self.2 {
            Some(site) => write!(f, " ({}:{})", site.file(), site.line()),
            None => Ok(()),
        }
    }
}

/// One line, without the children. With `{:#}`, only what follows the name and the site.
impl Display for Entry {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        if !f.alternate() {
            if self.count > 1 {
                write!(f, "{} x ", self.count)?;
            }
            Title(self.kind, self.name.as_deref(), self.site).fmt(f)?;
            separator = "  ";
        }
        for fact in self.facts() {
            write!(f, "{separator}{fact}")?;
            separator = ", ";
        }
        match self.waiting_for.is_empty() {
            true => Ok(()),
            false => write!(f, "; waiting for {}", self.waiting_for.join(", ")),
        }
    }
}

impl Entry {
    fn facts(&self) -> impl Iterator<Item = String> {
        let running = |count| match (self.kind, count) {
            (Kind::Scope, 1) => "1 child".to_owned(),
            (Kind::Scope, _) => format!("{count} children"),
            (Kind::Subject, 1) => "1 reader".to_owned(),
            (Kind::Subject, _) => format!("{count} readers"),
            _ => format!("{count} running"),
        };
        let facts = [
            self.load.map(|load| load.to_string()),
            self.age.map(|age| Age(age).to_string()),
            self.site
                .is_none()
                .then(|| "has just started, or blocks its thread".to_owned()),
            self.running.map(running),
            self.deadline_in
                .map(|it| format!("deadline in {}", Age(it))),
            self.span
                .map(|span| format!("in span {}", span.escape_debug())),
        ];
        facts.into_iter().flatten()
    }
}

impl Display for Load {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.limit {
            usize::MAX => write!(f, "{} with no limit", self.used)?,
            limit => write!(f, "{} of {limit}", self.used)?,
        }
        if self.waiting > 0 {
            write!(f, ", {} waiting", self.waiting)?;
        }
        if let Some(wait) = self.oldest_wait {
            write!(f, ", the oldest for {}", Age(wait))?;
        }
        if self.throttled {
            f.write_str(", throttled")?;
        }
        if let Some(time) = self.next_start_in {
            write!(f, ", next start in {}", Age(time))?;
        }
        if self.breaker_open {
            f.write_str(", breaker open")?;
        }
        if self.unavailable {
            f.write_str(", unavailable")?;
        }
        match self.stalled_for {
            Some(time) => write!(f, ", stalled for {}", Age(time)),
            None => Ok(()),
        }
    }
}

/// Entries on one line, for a log, and how many more there are.
pub(crate) struct Inline<'a>(pub(crate) &'a [Entry], pub(crate) usize);

impl Display for Inline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, entry) in self.0.iter().enumerate() {
            write!(f, "{}{entry}", if index == 0 { "" } else { " | " })?;
        }
        match self.1 {
            0 => Ok(()),
            omitted => write!(f, " | {omitted} more"),
        }
    }
}
