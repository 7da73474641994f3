//! A picture of all live work, for when a program hangs.

#[cfg(feature = "serde")]
mod serialize;

use std::fmt::{self, Formatter};

pub use crate::watch::{Entry, Kind, Load};
use crate::watch::{all_rows, fold};

/// Lists the limiters, pools, groups, scopes, tasks, maps and subjects of this process.
///
/// It is safe on any thread, with the runtime blocked too: it polls nothing, and holds each lock
/// only for a moment. So work that starts or ends meanwhile may be missing. Keys are never shown.
///
/// ```
/// let limiter = weirgate::Limiter::builder(8, 64).name("db").build();
/// let _permit = limiter.try_acquire();
/// println!("{}", weirgate::dump());
/// ```
/// ```text
/// limiter "db" (src/main.rs:2)  1 of 8
///   permit (src/main.rs:3)  0ms
/// ```
#[must_use]
pub fn dump() -> Dump {
    let (entries, omitted) = fold(&all_rows());
    Dump { entries, omitted }
}

/// What [`dump`](dump()) saw. It prints as a tree.
///
/// With the `serde` feature it is `Serialize`. Each field keeps its name, and is there even when it is
/// null. A site is `"file:line"`, a duration is in seconds, a kind is in lower case, and the limit of
/// something unlimited is null.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dump {
    /// The roots of the tree. Stalls come first, and then queues that are not empty.
    pub entries: Vec<Entry>,
    /// How many more roots there are, which were left out to keep the dump short.
    pub omitted: usize,
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_level(f, &self.entries, self.omitted, 0)
    }
}

fn write_level(
    f: &mut Formatter<'_>,
    entries: &[Entry],
    omitted: usize,
    indent: usize,
) -> fmt::Result {
    for entry in entries {
        writeln!(f, "{:indent$}{entry}", "")?;
        write_level(f, &entry.children, entry.omitted, indent + 2)?;
    }
    match omitted {
        0 => Ok(()),
        _ => writeln!(f, "{:indent$}and {omitted} more", ""),
    }
}
