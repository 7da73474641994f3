//! A server that is not waited for, or that has an environment of its own.

use std::net::TcpListener;
use std::process::Stdio;

use tokio::process::Child;

use crate::server::require;
use crate::support::until;

pub struct Started {
    pub url: String,
    _child: Child,
}

/// A server that accepts connections, and may not be ready for commands.
pub async fn start_server(options: &str, environment: &[(&str, &str)]) -> Started {
    require("redis-server", "redis-server", "redis");
    let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
    let address = free.unwrap();
    let child = tokio::process::Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--save", "", "--port"])
        .arg(address.port().to_string())
        .args(options.split_whitespace())
        .envs(environment.iter().copied())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn();
    let _child = child.unwrap();
    until("it listens", || {
        std::net::TcpStream::connect(address).is_ok()
    })
    .await;
    let url = format!("redis://{address}");
    Started { url, _child }
}
