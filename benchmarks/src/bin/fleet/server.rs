//! A `redis-server` of the benchmark's own.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use redis::{Client, InfoDict};

pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    pub fn start() -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.unwrap().port().to_string();
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &port, "--save", ""])
            .stdout(Stdio::null())
            .spawn()
            .expect("`redis-server` is installed");
        let url = format!("redis://127.0.0.1:{port}");
        Self { process, url }
    }

    /// The scripts run and the CPU seconds used so far.
    pub fn load(&self) -> (f64, f64) {
        let mut connection = Client::open(&*self.url).unwrap().get_connection().unwrap();
        let info: InfoDict = redis::cmd("INFO")
            .arg("all")
            .query(&mut connection)
            .unwrap();
        let scripts = (info.get::<String>("cmdstat_evalsha"))
            .and_then(|line| line.strip_prefix("calls=")?.split(',').next()?.parse().ok());
        let seconds = |field| info.get::<f64>(field).unwrap();
        (
            scripts.unwrap_or(0.0),
            seconds("used_cpu_user") + seconds("used_cpu_sys"),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
