//! What the members of a test on a current-thread runtime log.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use tracing::subscriber::DefaultGuard;

use crate::support::until;

pub struct Log {
    text: Text,
    _subscriber: DefaultGuard,
    /// While there is only one, tracing asks whichever thread comes first if an event is wanted.
    _second: tracing::Dispatch,
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<String>>);

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *self.0.lock().unwrap() += &String::from_utf8_lossy(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    pub fn start() -> Self {
        let text = Text::default();
        let writer = text.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
        Self {
            text,
            _second: tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new()),
            _subscriber: tracing::subscriber::set_default(subscriber.finish()),
        }
    }

    pub fn count(&self, words: &str) -> usize {
        self.text.0.lock().unwrap().matches(words).count()
    }

    pub async fn says(&self, words: &str) {
        until(words, || self.count(words) > 0).await;
    }
}
