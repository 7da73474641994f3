//! `DebugPage`. The dump covers the whole process, so each test looks only for its own names.

use std::sync::mpsc;
use std::time::Duration;

use axum::{Router, body::Body, routing::get};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use tracing::Instrument;
use weirgate::Limiter;
use weirgate_tower::{DebugPage, OverloadLayer};

const PATIENCE: Duration = Duration::from_secs(30);
const BROWSER: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";

async fn send(request: http::request::Builder) -> Response<String> {
    let response = DebugPage::new().oneshot(request.body(()).unwrap());
    timeout(PATIENCE, response).await.unwrap().unwrap()
}

async fn fetch(format: &str) -> String {
    let request = Request::get(format!("/?format={format}"));
    send(request).await.into_body()
}

/// The JSON of the root that has this name, once it is `ready`.
async fn root(name: &str, ready: impl Fn(&Value) -> bool) -> Value {
    let found = async {
        loop {
            let dump: Value = serde_json::from_str(&fetch("json").await).unwrap();
            let mut roots = dump["entries"].as_array().unwrap().iter();
            if let Some(root) = roots.find(|root| root["name"] == name && ready(root)) {
                return root.clone();
            }
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, found).await.unwrap()
}

#[tokio::test]
async fn a_browser_gets_the_page_and_curl_gets_json() {
    for (uri, accept, expected) in [
        ("/", BROWSER, "text/html"),
        ("/", "*/*", "application/json"),
        ("/", "", "application/json"),
        ("/", "application/json, text/plain, */*", "application/json"),
        ("/", "text/html;q=0.2, TEXT/Plain; q=0.5", "text/plain"),
        ("/", "text/html;q=0", "application/json"),
        ("/?a=b&format=json", BROWSER, "application/json"),
        ("/?format=html", "*/*", "text/html"),
        ("/?format=text", BROWSER, "text/plain"),
    ] {
        let response = send(Request::get(uri).header("accept", accept)).await;
        let given = response.headers()["content-type"].to_str().unwrap();
        assert!(given.starts_with(expected), "{uri} {accept}: {given}");
    }
}

#[tokio::test]
async fn other_methods_and_unknown_formats_are_refused() {
    let response = send(Request::post("/")).await;
    assert_eq!(response.status(), StatusCode::METHOD_NOT_ALLOWED);
    assert_eq!(response.headers()["allow"], "GET, HEAD");
    let response = send(Request::get("/?format=xml")).await;
    assert_eq!(response.status(), StatusCode::BAD_REQUEST);
    assert_eq!(response.body(), "format must be html, json or text\n");
}

#[tokio::test]
async fn head_has_a_length_and_no_body() {
    let response = send(Request::head("/")).await;
    assert_eq!(response.status(), StatusCode::OK);
    assert_ne!(response.headers()["content-length"], "0");
    assert_eq!(response.body(), "");
}

#[tokio::test]
async fn the_page_is_not_cached_and_may_use_only_its_own_style() {
    let (head, page) = send(Request::get("/?format=html")).await.into_parts();
    assert_eq!(head.headers["cache-control"], "no-store");
    assert_eq!(head.headers["x-content-type-options"], "nosniff");

    let (_, rest) = page.split_once("<style>").unwrap();
    // A browser hashes it with Unix line endings, whatever the checkout has.
    let style = rest.split_once("</style>").unwrap().0.replace('\r', "");
    let hash = ring::digest::digest(&ring::digest::SHA256, style.as_bytes());
    let hash = BASE64_STANDARD.encode(hash);
    let expected = format!("default-src 'none'; style-src 'sha256-{hash}';");
    let policy = head.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with(&expected), "it should be {expected}");
}

#[tokio::test]
async fn json_has_sites_as_text_and_times_in_seconds() {
    let (limiter, line) = (Limiter::builder(2, 4).name("plain").build(), line!());
    let _permit = limiter.try_acquire().unwrap();
    sleep(Duration::from_millis(100)).await;

    let root = root("plain", |_| true).await;
    assert_eq!(root["kind"], "limiter");
    assert_eq!(root["site"], format!("{}:{line}", file!()));
    let load = json!({
        "used": 1, "limit": 2, "waiting": 0, "oldest_wait": null, "stalled_for": null,
        "throttled": false, "next_start_in": null, "breaker_open": false, "unavailable": false,
    });
    assert_eq!(root["load"], load);
    assert_eq!(root["children"][0]["kind"], "permit");
    let age = root["children"][0]["age"].as_f64().unwrap();
    assert!((0.05..50.0).contains(&age), "{age}");
}

#[tokio::test]
async fn names_spans_and_paths_stay_text() {
    const NAME: &str = "<b>&\"x";
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let limiter = Limiter::builder(2, 0).name(NAME).build();
    let permit = limiter.acquire().instrument(tracing::info_span!("<i>span"));
    let _permit = permit.await.unwrap();
    let app = Router::new()
        .fallback(get(std::future::pending::<()>))
        .layer(OverloadLayer::new(limiter.clone()));
    let request = Request::get("/a&lt;\"b?token=secret").body(Body::empty());
    let _request = tokio::spawn(app.oneshot(request.unwrap()));

    let root = root(NAME, |root| root["load"]["used"] == 2).await;
    let holders = root["children"].as_array().unwrap();
    assert!(holders.iter().any(|it| it["span"] == "<i>span"), "{root}");
    assert!(
        holders.iter().any(|it| it["name"] == "GET /a&lt;\"b"),
        "{root}"
    );

    let page = fetch("html").await;
    for escaped in [
        "&lt;b&gt;&amp;&quot;x",
        "&lt;i&gt;span",
        "/a&amp;lt;&quot;b",
    ] {
        assert!(page.contains(escaped), "{escaped} is not in {page}");
    }
    for raw in ["<b>", "<i>", "<script", "secret"] {
        assert!(!page.contains(raw), "{raw} is in {page}");
    }
}

#[tokio::test]
async fn a_stall_comes_first_and_each_limiter_has_a_bar() {
    let _calm = Limiter::builder(37, 0).name("a calm one").build();
    let stuck = Limiter::builder(1, 1).name("a stuck one");
    let stuck = stuck.stall_after(Duration::from_millis(20)).build();
    let _permit = stuck.try_acquire().unwrap();
    let _waiter = stuck.submit(async {});
    root("a stuck one", |it| it["load"]["stalled_for"].is_number()).await;

    let page = fetch("html").await;
    let order = ["Stalled:", "a stuck one", "Running or idle", "a calm one"];
    assert!(order.map(|it| page.find(it).unwrap()).is_sorted(), "{page}");
    assert!(page.contains(r#"value="0" max="37""#), "{page}");
}

#[test]
fn it_answers_while_the_blocking_pool_is_full() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_all()
        .max_blocking_threads(1)
        .build()
        .unwrap();
    let (_release, released) = mpsc::channel::<()>();
    runtime.spawn_blocking(move || released.recv());
    assert!(runtime.block_on(fetch("json")).contains("entries"));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_mounts_in_axum() {
    let app = Router::new().route_service("/debug", DebugPage::new());
    let request = Request::get("/debug").body(Body::empty()).unwrap();
    let body = app.oneshot(request).await.unwrap().into_body();
    let body = body.collect().await.unwrap().to_bytes();
    assert!(serde_json::from_slice::<Value>(&body).unwrap()["entries"].is_array());
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_served_by_hyper_alone() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    let socket = TokioIo::new(listener.accept().await.unwrap().0);
    let service = TowerToHyperService::new(DebugPage::new());
    tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service));

    let request = b"GET / HTTP/1.1\r\nhost: a\r\naccept: text/html\r\nconnection: close\r\n\r\n";
    client.write_all(request).await.unwrap();
    let mut reply = String::new();
    client.read_to_string(&mut reply).await.unwrap();
    assert!(
        reply.starts_with("HTTP/1.1 200") && reply.ends_with("</html>"),
        "{reply}"
    );
}
