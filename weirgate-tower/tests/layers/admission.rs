//! Who gets in, and what becomes of a client that leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower::Layer;
use weirgate::Limiter;
use weirgate_tower::OverloadLayer;

use crate::support::{Door, PATIENCE, Protocol, Server, endings, serve, until};

over_both_protocols! {
    the_limit_is_exact_on_a_router_a_route_or_a_method,
    clients_that_hang_up_give_their_places_to_new_ones,
    a_client_that_leaves_cancels_its_handler,
    run_to_end_finishes_the_handler_under_its_permit,
    a_plain_hyper_server_needs_no_error_handler,
}

/// A limiter whose waiters stay however slow the machine is.
fn patient(limit: usize, queue: usize) -> Limiter {
    Limiter::builder(limit, queue).max_wait(PATIENCE).build()
}

async fn the_limit_is_exact_on_a_router_a_route_or_a_method(protocol: Protocol) {
    // Two tests' sockets at once would pass the usual limit of 1,024 open files.
    static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _alone = ALONE.lock().await;
    const PATHS: [&str; 3] = ["/a", "/b", "/c"];
    for place in ["router", "route", "method"] {
        let (limiter, door) = (patient(8, 64), Door::default());
        let layer = OverloadLayer::new(limiter.clone());
        let mut app = Router::new();
        for path in PATHS {
            let route = Router::new().route(path, door.handler());
            app = match place {
                "route" => app.merge(route.route_layer(layer.clone())),
                "method" => app.route(path, door.handler().layer(layer.clone())),
                _ => app.merge(route),
            };
        }
        if place == "router" {
            app = app.layer(layer);
        }
        let server = serve(protocol, app).await;

        let mut clients = JoinSet::new();
        for n in 0..300 {
            clients.spawn(async move { server.get(PATHS[n % 3]).await.status() });
            // Stays within the listener's backlog.
            if n % 50 == 49 {
                let arrived = |s: weirgate::Stats| s.active + s.queued + s.totals.full as usize > n;
                until(&limiter, arrived).await;
            }
        }
        for _ in 0..228 {
            assert_eq!(clients.join_next().await.unwrap().unwrap(), 503);
        }
        let stats = limiter.stats();
        assert_eq!((stats.active, stats.queued), (8, 64), "on a {place}");
        door.open();
        assert_eq!(clients.join_all().await, [200; 72]);
        assert_eq!(endings(&limiter).await, (72, 0, 0));
    }
}

async fn behind_a_door(protocol: Protocol, limiter: &Limiter) -> (Server, Door) {
    let door = Door::default();
    let app = Router::new().route("/", door.handler());
    let app = app.layer(OverloadLayer::new(limiter.clone()));
    (serve(protocol, app).await, door)
}

async fn clients_that_hang_up_give_their_places_to_new_ones(protocol: Protocol) {
    let limiter = patient(8, 64);
    let (server, door) = behind_a_door(protocol, &limiter).await;
    let busy = server.crowd(8, "/");
    until(&limiter, |stats| stats.active == 8).await;
    let leavers = server.crowd(64, "/");
    until(&limiter, |stats| stats.queued == 64).await;
    drop(leavers);
    let stats = until(&limiter, |stats| stats.queued == 0).await;
    assert_eq!(stats.totals.withdrawn, 64);

    let newcomers = server.crowd(64, "/");
    until(&limiter, |stats| stats.queued == 64).await;
    door.open();
    assert_eq!(busy.join_all().await, [200; 8]);
    assert_eq!(newcomers.join_all().await, [200; 64]);
}

/// One test for both protocols, since the wait is a real one.
#[tokio::test(flavor = "multi_thread")]
async fn queued_posts_with_unread_bodies_leave_at_the_default_wait_limit() {
    let both = [Protocol::Http1, Protocol::Http2].map(leave_posts_in_the_queue);
    let test = tokio::time::timeout(PATIENCE, futures::future::join_all(both));
    test.await.expect("the test hung");
}

async fn leave_posts_in_the_queue(protocol: Protocol) {
    let limiter = Limiter::new(1, 4);
    let (server, _door) = behind_a_door(protocol, &limiter).await;
    let _busy = limiter.acquire().await.unwrap();
    let post = || server.send("POST", "/", Body::from(vec![0; 32_000]));
    let leavers: JoinSet<_> = (0..3).map(|_| post()).collect();
    until(&limiter, |stats| stats.queued == 3).await;
    drop(leavers);

    assert_eq!(post().await.status(), 503);
    let totals = until(&limiter, |stats| stats.queued == 0).await.totals;
    assert_eq!(totals.timed_out + totals.withdrawn, 4);
}

/// Hangs up between the two steps of a handler. Returns once the server has dropped the request.
async fn leave_halfway(protocol: Protocol, layer: OverloadLayer) -> (Arc<AtomicUsize>, Door) {
    struct OpenOnDrop(Door);
    impl Drop for OpenOnDrop {
        fn drop(&mut self) {
            self.0.open();
        }
    }

    let steps = Arc::new(AtomicUsize::new(0));
    let [halfway, door, dropped] = std::array::from_fn(|_| Door::default());
    let state = (steps.clone(), halfway.clone(), door.clone());
    let handler = async move || {
        let (steps, halfway, door) = state;
        steps.fetch_add(1, SeqCst);
        halfway.open();
        door.pass().await;
        steps.fetch_add(1, SeqCst);
    };
    let witness = dropped.clone();
    let witness = axum::middleware::from_fn(move |request, next: axum::middleware::Next| {
        let guard = OpenOnDrop(witness.clone());
        async move {
            let _guard = guard;
            next.run(request).await
        }
    });
    let app = Router::new().route("/", get(handler)).layer(layer);
    let client = serve(protocol, app.layer(witness)).await.crowd(1, "/");
    halfway.pass().await;
    drop(client);
    dropped.pass().await;
    (steps, door)
}

async fn a_client_that_leaves_cancels_its_handler(protocol: Protocol) {
    let limiter = Limiter::new(1, 0);
    let (steps, door) = leave_halfway(protocol, OverloadLayer::new(limiter.clone())).await;
    door.open();
    assert_eq!(endings(&limiter).await, (0, 0, 1));
    assert_eq!(steps.load(SeqCst), 1);
}

async fn run_to_end_finishes_the_handler_under_its_permit(protocol: Protocol) {
    let limiter = Limiter::new(1, 0);
    let layer = OverloadLayer::new(limiter.clone()).run_to_end();
    let (steps, door) = leave_halfway(protocol, layer).await;
    assert_eq!(limiter.stats().active, 1);
    door.open();
    assert_eq!(endings(&limiter).await, (0, 0, 1));
    assert_eq!(steps.load(SeqCst), 2);
}

async fn a_plain_hyper_server_needs_no_error_handler(protocol: Protocol) {
    let limiter = Limiter::new(1, 0);
    let hello = |_| async { http::Response::builder().body(String::from("hello")) };
    let layer = OverloadLayer::new(limiter.clone()).too_many_requests();
    let service = TowerToHyperService::new(layer.layer(tower::service_fn(hello)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (io, service) = (TokioIo::new(socket), service.clone());
            match protocol {
                Protocol::Http1 => {
                    tokio::spawn(http1::Builder::new().serve_connection(io, service))
                }
                Protocol::Http2 => {
                    let builder = http2::Builder::new(TokioExecutor::new());
                    tokio::spawn(builder.serve_connection(io, service))
                }
            };
        }
    });
    let server = Server { address, protocol };

    let reply = server.get("/").await;
    assert_eq!(reply.response.headers()["content-length"], "5");
    assert_eq!(reply.bytes().await.unwrap(), "hello");
    let _busy = limiter.acquire().await.unwrap();
    let reply = server.get("/").await;
    assert_eq!(reply.status(), 429);
    assert_eq!(reply.response.headers()["retry-after"], "1");
    limiter.close();
    assert_eq!(server.get("/").await.status(), 503);
}
