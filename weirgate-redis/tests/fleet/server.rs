//! A Redis server of one test's own.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use redis::{FromRedisValue, InfoDict};

use crate::support::until;

/// The start of the keys of the fleet that the tests call "db".
pub const PREFIX: &str = "weirgate:v1:{fleet:db}";

pub struct Server {
    pub port: u16,
    child: Child,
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
        require("redis-server", "redis-server", "redis");
        let mut log = Vec::new();
        // Someone else may take the port before the server does.
        for _ in 0..5 {
            let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
            let port = free.unwrap().port();
            let child = Command::new("redis-server")
                .args([
                    "--bind",
                    "127.0.0.1",
                    "--save",
                    "",
                    "--port",
                    &port.to_string(),
                ])
                .args(options(port).lines().flat_map(|line| line.split(' ')))
                .stdout(Stdio::piped())
                .spawn();
            let mut server = Self {
                port,
                child: child.unwrap(),
            };
            for line in BufReader::new(server.child.stdout.take().unwrap()).lines() {
                let line = line.unwrap();
                if line.contains("Ready to accept connections") {
                    return server;
                }
                log.push(line);
            }
        }
        panic!("redis-server did not start:\n{}", log.join("\n"));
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
        let mut client = redis::Client::open(self.url()).unwrap();
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut client)
            .unwrap()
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
        _ = self.child.kill();
        _ = self.child.wait();
    }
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
