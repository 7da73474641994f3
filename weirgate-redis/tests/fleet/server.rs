//! A Redis server of one test's own.

use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;
use std::{fs, thread};

use redis::{FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

use crate::support::until;

/// The start of the keys of the fleet that the tests call "db".
pub const PREFIX: &str = "weirgate:v1:{fleet:db}";

pub struct Server {
    pub port: u16,
    child: Child,
    _folder: TempDir,
}

impl Server {
    /// A server on which the fleet "db" need not wait out the first lease.
    pub fn settled() -> Self {
        let server = Self::fresh();
        server.settle(PREFIX);
        server
    }

    pub fn fresh() -> Self {
        Self::with(|_| String::new())
    }

    /// `options` is given the port, and its words go on the command line.
    pub fn with(options: impl Fn(u16) -> String) -> Self {
        Self::start("", options)
    }

    /// As [`with`](Self::with), after the lines of a configuration file.
    pub fn start(config: &str, options: impl Fn(u16) -> String) -> Self {
        require("redis-server", "redis-server", "redis");
        let mut log = String::new();
        // Someone else may have the port.
        for _ in 0..5 {
            let (port, folder) = (next_port(), tempfile::tempdir().unwrap());
            let log_path = folder.path().join("log");
            fs::write(folder.path().join("redis.conf"), config).unwrap();
            let child = Command::new("redis-server")
                .current_dir(&folder)
                .args([
                    "redis.conf",
                    "--bind",
                    "127.0.0.1",
                    "--port",
                    &port.to_string(),
                ])
                .args(
                    (!options(port).contains("--sentinel"))
                        .then_some(["--save", ""])
                        .into_iter()
                        .flatten(),
                )
                .args(options(port).split_whitespace())
                .stdout(fs::File::create(&log_path).unwrap())
                .spawn();
            let mut server = Self {
                port,
                child: child.unwrap(),
                _folder: folder,
            };
            while server.child.try_wait().unwrap().is_none() {
                log = fs::read_to_string(&log_path).unwrap();
                if log.contains("Ready to accept connections") || log.contains("+monitor") {
                    return server;
                }
                thread::sleep(Duration::from_millis(2));
            }
        }
        panic!("redis-server did not start:\n{log}");
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Makes it look as if a fleet had been on this server all along.
    pub fn settle(&self, prefix: &str) {
        let id: String = self.ask::<InfoDict>(&["INFO"]).get("run_id").unwrap();
        self.ask::<()>(&[
            "HSET",
            &format!("{prefix}:meta"),
            "server",
            &id,
            "keys",
            "1",
        ]);
    }

    /// Waits until the server is too old for its start to hold up a fleet with this lease.
    pub async fn outlast(&self, lease: Duration) {
        let uptime = || self.ask::<InfoDict>(&["INFO"]).get("uptime_in_seconds");
        until("it is old enough", || uptime() > Some(lease.as_secs())).await;
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_ask(words).unwrap()
    }

    pub fn try_ask<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let mut client = redis::Client::open(self.url())?;
        redis::cmd(words[0]).arg(&words[1..]).query(&mut client)
    }

    /// Runs a command whose words have no spaces in them.
    pub fn order(&self, command: &str) {
        self.ask(&command.split_whitespace().collect::<Vec<_>>())
    }

    /// A field of `INFO`, if the server is up and has it.
    pub fn info<T: FromRedisValue>(&self, field: &str) -> Option<T> {
        self.try_ask::<InfoDict>(&["INFO"]).ok()?.get(field)
    }

    /// The slots of "db" that are out, by the server's count.
    pub fn held(&self) -> i64 {
        self.ask(&["HGET", &format!("{PREFIX}:meta"), "held"])
    }

    /// The millisecond from which "db" admits work.
    pub fn opens(&self) -> u128 {
        self.ask(&["HGET", &format!("{PREFIX}:meta"), "opens"])
    }

    /// The members of "db" that wait for a slot.
    pub fn waiting(&self) -> usize {
        self.ask(&["ZCARD", &format!("{PREFIX}:line")])
    }

    pub fn keys(&self) -> Vec<String> {
        self.ask(&["KEYS", "*"])
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// No port is given twice, as a sentinel or a cluster would take over a server at a dead one's port.
/// These, and a cluster's bus 10,000 higher, are below those that the system hands out.
fn next_port() -> u16 {
    static FIRST: LazyLock<u16> = LazyLock::new(|| fastrand::u16(11_000..20_000));
    static GIVEN: AtomicU16 = AtomicU16::new(0);
    *FIRST + GIVEN.fetch_add(1, Relaxed)
}

/// Installs `program` if it is missing, and fails the test if that cannot be done.
pub fn require(program: &'static str, apt: &str, brew: &str) {
    static TRIED: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let succeeds = |script: &str| {
        let output = Command::new("sh").args(["-c", script]).output();
        output.is_ok_and(|output| output.status.success())
    };
    let is_present = || succeeds(&format!("command -v {program}"));

    let mut tried = TRIED.lock().unwrap_or_else(PoisonError::into_inner);
    if !is_present() && !tried.contains(&program) {
        tried.push(program);
        let apt =
            format!("apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y {apt}");
        _ = succeeds(&format!(r#"[ "$(id -u)" = 0 ] && {{ {apt}; }}"#))
            || succeeds(&format!("sudo -n sh -c '{apt}'"))
            || succeeds(&format!("brew install {brew}"));
    }
    assert!(
        is_present(),
        "these tests need `{program}` and could not install it: \
         run `sudo apt-get install {apt}` or `brew install {brew}`"
    );
}
