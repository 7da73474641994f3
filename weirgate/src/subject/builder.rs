//! The ways to make a subject.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::Subject;
use super::log::{Log, Removed};
use super::monitor::Monitor;
use super::shared::Shared;
use crate::error::{nonzero, nonzero_time};
use crate::watch::{DEFAULT_STALL_AFTER, Site};

impl<T, E> Subject<T, E> {
    /// A subject whose readers get the values emitted after they subscribe.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[track_caller]
    pub fn publish(capacity: usize) -> Self {
        Self::builder(capacity).build()
    }

    /// A subject whose readers get the latest value first, which is `initial` to begin with.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[track_caller]
    pub fn behavior(initial: T, capacity: usize) -> Self {
        Self::builder(capacity).initial(initial).build()
    }

    /// A subject whose readers get the last `count` values first.
    ///
    /// # Panics
    ///
    /// If `count` or `capacity` is 0.
    #[track_caller]
    pub fn replay(count: usize, capacity: usize) -> Self {
        Self::builder(capacity).replay(count).build()
    }

    /// As [`publish`](Self::publish), with options.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let recent = weirgate::Subject::<String>::builder(256)
    ///     .name("events")
    ///     .replay(10)
    ///     .max_age(Duration::from_secs(60))
    ///     .lossy()
    ///     .build();
    /// ```
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[track_caller]
    pub fn builder(capacity: usize) -> SubjectBuilder<T, E> {
        SubjectBuilder::new(capacity)
    }
}

/// Options for a [`Subject`], from [`Subject::builder`].
#[derive(Debug)]
#[must_use = "call `build` to get the subject"]
pub struct SubjectBuilder<T, E = Infallible> {
    capacity: usize,
    history: usize,
    initial: Option<T>,
    max_age: Option<Duration>,
    is_lossy: bool,
    name: Option<String>,
    site: Site,
    stall_after: Duration,
    error: PhantomData<fn() -> E>,
}

// By hand, since a derive would ask for `E: Clone`.
impl<T: Clone, E> Clone for SubjectBuilder<T, E> {
    fn clone(&self) -> Self {
        Self {
            initial: self.initial.clone(),
            name: self.name.clone(),
            ..*self
        }
    }
}

impl<T, E> SubjectBuilder<T, E> {
    #[track_caller]
    fn new(capacity: usize) -> Self {
        Self {
            capacity: nonzero("capacity", capacity),
            history: 0,
            initial: None,
            max_age: None,
            is_lossy: false,
            name: None,
            site: Location::caller(),
            stall_after: DEFAULT_STALL_AFTER,
            error: PhantomData,
        }
    }

    /// Names the subject in warnings and in the [`dump`](crate::dump()).
    ///
    /// With the `metrics` feature, a named subject reports to the recorder that is installed when it
    /// is built.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Warns through `tracing` once a reader has held producers up for `time` without reading.
    ///
    /// The default is 10 s, and `Duration::MAX` is never. The warning says where each such reader
    /// subscribed, and repeats at doubling intervals.
    ///
    /// # Panics
    ///
    /// If `time` is zero.
    #[track_caller]
    pub fn stall_after(mut self, time: Duration) -> Self {
        self.stall_after = nonzero_time("stall_after", time);
        self
    }

    /// Gives each new reader the last `count` values first. They do not count against the capacity.
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub fn replay(mut self, count: usize) -> Self {
        self.history = nonzero("count", count);
        self
    }

    /// Starts the history with `value`, and keeps at least the latest value in it.
    pub fn initial(mut self, value: T) -> Self {
        self.history = self.history.max(1);
        self.initial = Some(value);
        self
    }

    /// Takes a value out of the history when it is `age` old.
    ///
    /// No timer runs for this: the value is dropped at the next emit, subscription or `latest`.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.max_age = Some(age);
        self
    }

    /// Never holds a producer back. A reader that is more than the capacity behind loses the oldest
    /// values, and gets [`RecvError::Lagged`](crate::RecvError::Lagged) with their count.
    pub fn lossy(mut self) -> Self {
        self.is_lossy = true;
        self
    }

    /// Makes the subject.
    ///
    /// # Panics
    ///
    /// If there is a `max_age` and no history for it to limit.
    #[track_caller]
    pub fn build(self) -> Subject<T, E> {
        let has_history = self.history > 0;
        assert!(
            has_history || self.max_age.is_none(),
            "`max_age` needs a `replay` count"
        );
        let mut log = Log::new(self.history, self.max_age);
        if let Some(value) = self.initial {
            log.push(value, false, &mut Removed::default());
        }
        let monitor = Monitor::new(
            self.name,
            self.site,
            self.capacity,
            self.is_lossy,
            self.stall_after,
        );
        Subject(Arc::new(Shared::new(log, monitor)))
    }
}
