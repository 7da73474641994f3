//! Steps of the server's clock.

use std::fs;
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;
use tokio::time::sleep;

use crate::proxy::{Proxy, Wire};
use crate::starting::{Started, start_server};
use crate::support::*;

/// A server that reads its clock's offset from a file.
struct Stepped {
    url: String,
    dir: TempDir,
    _server: Started,
}

impl Stepped {
    async fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [source, library, offset] =
            ["clock.c", "clock.so", "offset"].map(|it| dir.path().join(it));
        fs::write(&source, include_str!("clock.c")).unwrap();
        fs::write(&offset, "+0").unwrap();
        let mut compile = Command::new("cc");
        compile
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source]);
        assert!(compile.status().unwrap().success());
        let environment = [
            ("LD_PRELOAD", library.to_str().unwrap()),
            ("CLOCK_OFFSET", offset.to_str().unwrap()),
        ];
        let _server = start_server("", &environment).await;
        let url = _server.url.clone();
        Self { url, dir, _server }
    }

    fn step(&self, seconds: i64) {
        let before = self.time();
        let next = self.dir.path().join("next");
        fs::write(&next, format!("{seconds:+}")).unwrap();
        fs::rename(next, self.dir.path().join("offset")).unwrap();
        assert!((self.time() - before - seconds).abs() < 3, "no step");
    }

    fn time(&self) -> i64 {
        let mut client = redis::Client::open(&*self.url).unwrap();
        let (seconds, _): (i64, i64) = redis::cmd("TIME").query(&mut client).unwrap();
        seconds
    }
}

async fn the_limit_holds_after_a_step_of_6_s(lease: std::time::Duration) {
    let server = Stepped::start().await;
    let holder = join_for(lease, &server.url, 4, 1).await;
    let held = hold(&holder, 4).await;
    let other = join_for(lease, &server.url, 4, 1).await;
    let waiting = tokio::spawn(async move { insist(&other).await });
    server.step(6);
    let newcomer = join_for(lease, &server.url, 4, 1).await;
    let new = tokio::spawn(async move { insist(&newcomer).await });
    sleep(SHORT_LEASE + ms(200)).await;
    assert!(!waiting.is_finished() && !new.is_finished());
    drop(held);
    drop((soon(waiting).await.unwrap(), soon(new).await.unwrap()));
}

#[tokio::test]
async fn a_step_past_the_leases_frees_no_slot() {
    the_limit_holds_after_a_step_of_6_s(ms(3500)).await;
}

#[tokio::test]
async fn a_step_that_expires_the_keys_frees_no_slot() {
    the_limit_holds_after_a_step_of_6_s(SHORT_LEASE).await;
}

#[tokio::test]
async fn a_step_back_does_not_prolong_a_lost_lease() {
    let server = Stepped::start().await;
    let proxy = Proxy::to_port(server.url.rsplit(':').next().unwrap().parse().unwrap()).await;
    let held = insist(&join_for(SHORT_LEASE, &proxy.url(), 1, 1).await).await;
    let other = join_for(SHORT_LEASE, &server.url, 1, 1).await;
    proxy.set(Wire::Closed);
    server.step(-30);
    let stepped = Instant::now();
    let _next = insist(&other).await;
    assert!(held.is_lease_lost() && stepped.elapsed() < 2 * SHORT_LEASE);
}

#[tokio::test]
async fn a_step_back_does_not_prolong_the_wait_after_a_start() {
    let server = Stepped::start().await;
    let fleet = join_for(2 * SHORT_LEASE, &server.url, 1, 1).await;
    server.step(-30);
    let stepped = Instant::now();
    let _held = insist(&fleet).await;
    assert!(stepped.elapsed() < 4 * SHORT_LEASE);
}
