//! The limits of each host. A host is a name and a port, so each server here is one.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use tokio::net::TcpListener;

use crate::server::Server;
use crate::{fetch_all, finish, run, start};

const SECOND: Duration = Duration::from_secs(1);

type Arrivals = Arc<Mutex<Vec<Instant>>>;

/// Serves the status that `answer` makes of the arrivals so far, always with `Retry-After: wait`.
async fn serve(wait: &'static str, answer: fn(&[Instant]) -> u16) -> (String, Arrivals) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let line = format!("http://{}/\n", listener.local_addr().unwrap());
    let arrivals = Arrivals::default();
    let seen = arrivals.clone();
    let routes = Router::new().fallback(async move || {
        let mut seen = seen.lock().unwrap();
        seen.push(Instant::now());
        let status = StatusCode::from_u16(answer(&seen)).unwrap();
        (status, [("retry-after", wait)])
    });
    tokio::spawn(axum::serve(listener, routes).into_future());
    (line, arrivals)
}

#[tokio::test]
async fn a_strict_quota_is_never_passed_and_is_95_percent_used() {
    const QUOTA: usize = 50;
    let strict = |arrivals: &[Instant]| match arrivals.last_chunk::<{ QUOTA + 1 }>() {
        Some([oldest, .., newest]) if *newest - *oldest < SECOND => 429,
        _ => 200,
    };
    // A busy machine can delay a request by more than any margin. A wrong rate fails every round.
    for _ in 0..8 {
        let (line, arrivals) = serve("1", strict).await;
        let run = run(&["-", "--rate", &QUOTA.to_string()], line.repeat(4 * QUOTA)).await;
        assert_eq!(run.code, Some(0), "{run:?}");

        let arrivals = arrivals.lock().unwrap();
        let refused = arrivals.len() - 4 * QUOTA;
        let spans = arrivals.windows(QUOTA + 1).map(|it| it[QUOTA] - it[0]);
        let used = spans.len() as f64 / spans.clone().sum::<Duration>().as_secs_f64();
        let shortest = spans.min().unwrap();
        println!("{refused} refused, {used:.3} used, a quota and one in {shortest:?}");
        if refused == 0 && used >= 0.95 {
            return;
        }
    }
    panic!("no round kept to the quota and used it");
}

#[tokio::test]
async fn a_slow_host_keeps_to_its_cap_and_holds_up_no_other() {
    let (slow, quick) = (Server::start().await, Server::start().await);
    let (slow_list, slow_output) = slow.list("held", 0..500);
    let (quick_list, quick_output) = quick.list("bytes", 0..2_000);
    let child = start(
        &mut fetch_all(&["-", "--per-host=2"]),
        slow_list + &quick_list,
    )
    .await;
    quick.wait_for_requests(2_000).await;
    slow.wait_for_requests(2).await;
    assert_eq!(slow.requests(), 2);
    slow.release();
    assert_eq!(finish(child).await.stdout, slow_output + &quick_output);
}

#[tokio::test]
async fn retry_after_pauses_the_whole_host_and_the_url_is_tried_again() {
    let (line, arrivals) = serve("1", |seen| if seen.len() == 1 { 429 } else { 200 }).await;
    let run = run(&["-", "--per-host=1"], line.repeat(3)).await;
    assert_eq!(run.stdout, format!("200 0 {line}").repeat(3));
    let arrivals = arrivals.lock().unwrap();
    assert_eq!(arrivals.len(), 4);
    assert!(arrivals[1] - arrivals[0] >= SECOND);
}

#[tokio::test]
async fn a_paused_host_holds_up_no_other() {
    let (line, arrivals) = serve("31536000", |_| 503).await;
    let other = Server::start().await;
    let list = line.repeat(200) + &other.list("bytes", 0..200).0;
    let _child = start(&mut fetch_all(&["-", "--limit=1"]), list).await;
    other.wait_for_requests(200).await;
    assert_eq!(arrivals.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_url_that_is_always_refused_is_tried_four_times() {
    let (line, arrivals) = serve("0", |_| 429).await;
    let run = run(&["-"], &line).await;
    assert_eq!((run.code, run.stdout), (Some(1), format!("429 0 {line}")));
    assert_eq!(arrivals.lock().unwrap().len(), 4);
}
