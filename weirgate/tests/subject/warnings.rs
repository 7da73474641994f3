//! Catches the warnings that a test's own thread causes.

use std::fmt::{Debug, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tracing::field::Field;
use tracing::subscriber::DefaultGuard;
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

pub struct Warnings {
    lines: Receiver<String>,
    _guard: DefaultGuard,
    /// With only one subscriber, `tracing` asks whichever thread comes first if an event is wanted.
    _second: Dispatch,
}

struct Forward(Sender<String>);

impl<S: Subscriber> Layer<S> for Forward {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == Level::WARN {
            let mut line = String::new();
            event.record(&mut |field: &Field, value: &dyn Debug| {
                write!(line, "{field}={value:?} ").unwrap();
            });
            _ = self.0.send(line);
        }
    }
}

impl Warnings {
    pub fn listen() -> Self {
        let (sender, lines) = channel();
        let subscriber = tracing_subscriber::registry().with(Forward(sender));
        Self {
            lines,
            _second: Dispatch::new(tracing_subscriber::registry()),
            _guard: tracing::subscriber::set_default(subscriber),
        }
    }

    #[track_caller]
    pub fn next(&self) -> String {
        self.lines.recv_timeout(Duration::from_secs(20)).unwrap()
    }

    pub fn try_next(&self) -> Option<String> {
        self.lines.try_recv().ok()
    }
}
