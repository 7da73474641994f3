//! Runs the `fetch_all` example as a process, against servers on loopback.

mod hosts;
mod server;

use std::process::Stdio;
use std::time::Duration;

use server::Server;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

#[derive(Debug)]
struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn fetch_all(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fetch_all_under_test"));
    command.args(args).kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Starts the command and writes `input` to it, leaving its standard input open.
async fn start(command: &mut Command, input: impl AsRef<[u8]>) -> Child {
    let mut child = command.spawn().unwrap();
    let stdin = child.stdin.as_mut().unwrap();
    stdin.write_all(input.as_ref()).await.unwrap();
    child
}

async fn finish(child: Child) -> Run {
    let output = in_time(child.wait_with_output()).await.unwrap();
    Run {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

async fn run(args: &[&str], input: impl AsRef<[u8]>) -> Run {
    finish(start(&mut fetch_all(args), input).await).await
}

async fn in_time<F: Future>(future: F) -> F::Output {
    let patience = Duration::from_secs(60);
    tokio::time::timeout(patience, future).await.expect("hung")
}

/// Reads the child's standard error up to a line that contains `text`.
async fn wait_for_stderr(child: &mut Child, text: &str) {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    in_time(async { while !lines.next_line().await.unwrap().unwrap().contains(text) {} }).await;
}

#[tokio::test]
async fn with_no_arguments_it_fetches_from_its_own_server() {
    let run = run(&[], "").await;
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_eq!(run.stdout.lines().count(), 200);
    for (number, line) in (1..).zip(run.stdout.lines()) {
        assert!(
            line.starts_with(&format!("200 {} http://127.0.0.1:", 9 * number)),
            "{line}"
        );
        assert!(line.ends_with(&format!("/page/{number}")), "{line}");
    }
    assert!(
        run.stderr.contains("200 ok, 0 failed, 180900 bytes"),
        "{run:?}"
    );
}

#[tokio::test]
async fn results_come_in_input_order_when_the_first_finishes_last() {
    let server = Server::start().await;
    let (slow, slow_output) = server.list("held", 1..2);
    let (quick, quick_output) = server.list("bytes", 0..20);
    let child = start(&mut fetch_all(&["-", "--limit", "2"]), slow + &quick).await;
    server.wait_for_requests(21).await;
    server.release();
    assert_eq!(finish(child).await.stdout, slow_output + &quick_output);
}

#[tokio::test]
async fn a_slow_url_does_not_idle_the_other_slots() {
    let server = Server::start().await;
    let (slow, slow_output) = server.list("held", 1..2);
    let (quick, quick_output) = server.list("bytes", 0..20);
    let mut command = fetch_all(&["-", "--limit=2", "--queue=0"]);
    let child = start(&mut command, slow + &quick).await;
    server.wait_for_requests(21).await;
    server.release();
    assert_eq!(finish(child).await.stdout, slow_output + &quick_output);
}

#[tokio::test]
async fn only_the_limit_runs_and_only_the_queue_waits() {
    let server = Server::start().await;
    let (list, output) = server.list("held", 0..20);
    let mut child = start(&mut fetch_all(&["-", "--limit=3", "--queue=5"]), list).await;
    wait_for_stderr(&mut child, "0 done, 3 running, 5 queued").await;
    server.wait_for_requests(3).await;
    assert_eq!(server.requests(), 3);
    server.release();
    assert_eq!(finish(child).await.stdout, output);
}

#[tokio::test]
async fn a_file_far_longer_than_the_queue_is_fetched_whole() {
    let server = Server::start().await;
    let (list, output) = server.list("bytes", (0..1000).chain([5_000_000]));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, list).unwrap();
    for queue in ["0", "64", &usize::MAX.to_string()] {
        let run = run(&[file.path().to_str().unwrap(), "--queue", queue], "").await;
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        assert_eq!(run.stdout, output);
    }
}

#[tokio::test]
async fn each_bad_line_is_named_with_its_cause_and_the_rest_go_on() {
    let server = Server::start().await;
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let refused = format!("http://{}/", not_listening.local_addr().unwrap());
    let good = server.url("bytes/3");
    let cases = [
        ("nonsense".to_owned(), "ERROR", "not a full URL"),
        (
            good.replace("http", "ftp"),
            "ERROR",
            "must start with http://",
        ),
        (format!("{good} {good}"), "ERROR", "one URL on a line"),
        (refused, "ERROR", "connect"),
        (server.url("held/1"), "ERROR", "timed out"),
        (server.url("missing"), "404", "404 Not Found"),
    ];
    let list: String = cases.iter().map(|(url, ..)| format!("{url}\n")).collect();

    let run = run(&["-", "--timeout", "3"], list + &good).await;
    assert_eq!(run.code, Some(1));
    let mut output = run.stdout.lines();
    for (number, (url, status, cause)) in (1..).zip(cases) {
        assert_eq!(output.next().unwrap(), format!("{status} 0 {url}"));
        let place = format!("line {number}: {url}: ");
        let named = |line: &str| line.starts_with(&place) && line.contains(cause);
        assert!(run.stderr.lines().any(named), "{cause}: {run:?}");
    }
    assert_eq!(output.next().unwrap(), format!("200 3 {good}"));
    assert!(run.stderr.contains("1 ok, 6 failed"), "{run:?}");
}

#[tokio::test]
async fn a_line_that_is_not_text_is_neither_fetched_nor_echoed_raw() {
    let server = Server::start().await;
    let url = server.url("bytes/3");
    let run = run(
        &["-"],
        [url.as_bytes(), b"?\xe9\x1b\n", url.as_bytes()].concat(),
    )
    .await;
    assert_eq!(
        run.stdout,
        format!("ERROR 0 {url}?\u{FFFD}\u{FFFD}\n200 3 {url}\n")
    );
    assert!(run.stderr.contains("save the list as UTF-8"), "{run:?}");
    assert_eq!(server.requests(), 1);
}

#[tokio::test]
async fn a_line_over_64_kib_gets_a_short_error_and_the_next_is_fetched() {
    let server = Server::start().await;
    let url = server.url("bytes/3");
    let padded = |length: usize| format!("{url}{}\r\n", " ".repeat(length - url.len()));
    let list = [65_536, 65_537, 65_538, 5_000_000, 100]
        .map(padded)
        .concat();
    let run = run(&["-"], list).await;
    let (fetched, refused) = (format!("200 3 {url}\n"), format!("ERROR 0 {url}…\n"));
    assert_eq!(
        run.stdout,
        format!("{fetched}{}{fetched}", refused.repeat(3))
    );
    let cause = format!("line 4: {url}…: the line is over 64 KiB");
    assert!(run.stderr.contains(&cause), "{run:?}");
}

#[tokio::test]
async fn lists_give_the_same_result_however_they_were_saved() {
    let server = Server::start().await;
    let (list, output) = server.list("bytes", 0..3);
    let windows = format!("\u{FEFF}{}", list.replace('\n', "\r\n"));
    for saved in [
        list.trim_end().into(),
        format!("# pages\r{}", list.replace('\n', "\r")).into(),
        format!("# pages\n{list}  # {}", "x".repeat(100_000)).into(),
        list.replace('\n', " \t\n\n\u{A0} ").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
    ] {
        let run = run(&["-"], saved).await;
        assert_eq!((run.code, &run.stdout), (Some(0), &output), "{run:?}");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_and_printed_under_the_listed_url() {
    let url = Server::start().await.url("moved");
    assert_eq!(run(&["-"], &url).await.stdout, format!("200 7 {url}\n"));
}

#[tokio::test]
async fn loopback_urls_skip_the_proxy() {
    let (server, proxy) = (Server::start().await, Server::start().await);
    let (list, output) = server.list("bytes", 0..3);
    let mut command = fetch_all(&["-"]);
    command
        .env("HTTP_PROXY", proxy.url(""))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    assert_eq!(finish(start(&mut command, list).await).await.stdout, output);
    assert_eq!(proxy.requests(), 0);
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let folder = env!("CARGO_MANIFEST_DIR");
    for (argument, named) in [
        ("--limit=0", "--limit"),
        ("--per-host=0", "--per-host"),
        ("--rate=0", "--rate"),
        ("no-such-list.txt", "cannot open no-such-list.txt"),
        (folder, folder),
    ] {
        let run = run(&[argument], "").await;
        assert!(
            matches!(run.code, Some(1 | 2)) && run.stderr.contains(named),
            "{run:?}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_drains_what_is_running_and_prints_the_report() {
    let server = Server::start().await;
    let (list, _) = server.list("held", 0..20);
    let mut child = start(&mut fetch_all(&["-", "--limit=2", "--queue=3"]), list).await;
    let _input_never_ends = child.stdin.take();
    wait_for_stderr(&mut child, "2 running, 3 queued").await;

    let interrupt = format!("kill -INT {}", child.id().unwrap());
    Command::new("sh")
        .args(["-c", &interrupt])
        .status()
        .await
        .unwrap();
    wait_for_stderr(&mut child, "draining").await;
    server.release();

    let run = finish(child).await;
    assert_eq!(run.code, Some(130), "{run:?}");
    assert_eq!((run.stdout.lines().count(), server.requests()), (2, 2));
    assert!(run.stdout.lines().all(|line| line.starts_with("200 ")));
    assert!(run.stderr.contains("3 read but not fetched"), "{run:?}");
    assert!(run.stderr.contains("requests"), "{run:?}");
}

#[tokio::test]
async fn a_closed_stdout_stops_it_quietly() {
    let server = Server::start().await;
    let (list, _) = server.list("held", 0..500);
    let mut child = start(&mut fetch_all(&["-"]), list).await;
    let _input_never_ends = child.stdin.take();
    drop(child.stdout.take());
    server.release();

    let run = finish(child).await;
    assert_eq!(run.code, Some(1));
    assert!(
        run.stderr.lines().all(|line| line.ends_with("queued")),
        "{run:?}"
    );
    assert!(server.requests() < 500);
}
