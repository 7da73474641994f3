//! The library's events, kept for all tests of this process. Each finds its own by a name.

use std::fmt::{Debug, Write};
use std::sync::{Mutex, Once};
use std::time::Duration;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};
use weirgate::Limiter;

static EVENTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Keep;

impl<S: Subscriber> Layer<S> for Keep {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(text, " {field}={value:?}").unwrap()
        });
        EVENTS.lock().unwrap().push(text);
    }
}

pub fn listen() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing::subscriber::set_global_default(Registry::default().with(Keep)).unwrap()
    });
}

#[track_caller]
pub fn named(name: &str, limit: usize, queue: usize) -> Limiter {
    listen();
    Limiter::builder(limit, queue).name(name).build()
}

/// The events of `level` that mention `name`.
pub fn events(level: &str, name: &str) -> Vec<String> {
    let (events, name) = (EVENTS.lock().unwrap(), format!("{name:?}"));
    let own = events
        .iter()
        .filter(|it| it.starts_with(level) && it.contains(&name));
    own.cloned().collect()
}

/// How the library writes a line of the calling file.
#[track_caller]
pub fn site(line: u32) -> String {
    format!("{}:{line}", std::panic::Location::caller().file())
}

pub async fn ends<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), work)
        .await
        .expect("hung")
}

pub async fn sleep(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub async fn until(is_so: impl Fn() -> bool) {
    ends(async {
        while !is_so() {
            sleep(10).await;
        }
    })
    .await;
}

/// Runs `test` on both kinds of runtime at once, as each takes real seconds.
pub fn on_both_flavours(test: impl AsyncFn() + Sync) {
    use tokio::runtime::Builder;
    std::thread::scope(|threads| {
        for mut flavour in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let test = &test;
            threads.spawn(move || flavour.enable_all().build().unwrap().block_on(ends(test())));
        }
    });
}
