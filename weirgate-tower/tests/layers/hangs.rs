//! What a dump says of requests, and handlers that wait for the limiter that admitted them.

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::any;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::dump::{Entry, Kind};
use weirgate::{Limiter, Rejected, dump};
use weirgate_tower::{LimitLayer, OverloadLayer};

use crate::support::{Door, PATIENCE, Protocol, ms, serve};

over_both_protocols!(
    a_holder_is_the_method_and_path_without_the_query,
    a_handler_that_nests_on_the_layers_limiter_is_refused,
);

/// Each kind of request takes its own way through the layer: `run_to_end`, the method, the body.
const REQUESTS: [(bool, &str, &str); 4] = [
    (false, "GET", ""),
    (false, "POST", "an upload"),
    (true, "GET", ""),
    (true, "POST", "an upload"),
];

fn layer(limiter: &Limiter, runs_to_end: bool) -> OverloadLayer {
    let layer = OverloadLayer::new(limiter.clone()).key(|_| "secret key");
    if runs_to_end {
        layer.run_to_end()
    } else {
        layer
    }
}

/// The one holder of a limiter, once there is one that `is_ready`.
async fn holder(name: &str, is_ready: impl Fn(&Entry) -> bool) -> Entry {
    loop {
        let mut entries = dump().entries.into_iter();
        let limiter = entries.find(|it| it.name.as_deref() == Some(name));
        match limiter.as_ref().map(|it| &it.children[..]) {
            Some([holder]) if is_ready(holder) => return holder.clone(),
            _ => tokio::time::sleep(ms(5)).await,
        }
    }
}

async fn a_holder_is_the_method_and_path_without_the_query(protocol: Protocol) {
    for (runs_to_end, method, body) in REQUESTS {
        let name = format!("{:?} {runs_to_end} {method}", std::thread::current().id());
        let (limiter, door) = (Limiter::builder(1, 8).name(&name).build(), Door::default());
        let app = Router::new().route("/orders/{id}", door.handler());
        let server = serve(protocol, app.layer(layer(&limiter, runs_to_end))).await;
        let reply = tokio::spawn(server.send(method, "/orders/7?token=secret", Body::from(body)));

        let holder = holder(&name, |it| it.kind == Kind::Request).await;
        assert_eq!(holder.name, Some(format!("{method} /orders/7")));
        assert_eq!((holder.count, holder.site.unwrap().file()), (1, file!()));
        let text = dump().to_string();
        assert!(!text.contains("secret") && !text.contains("src/"), "{text}");
        door.open();
        assert_eq!(reply.await.unwrap().status(), 200);
    }
}

async fn a_handler_that_nests_on_the_layers_limiter_is_refused(protocol: Protocol) {
    let requests = REQUESTS.map(async |(runs_to_end, method, body)| {
        let limiter = Limiter::new(1, 8);
        let layer = layer(&limiter, runs_to_end);
        let nest = async move |_: Bytes| format!("{:?}", limiter.run(async {}).await);
        let server = serve(protocol, Router::new().route("/", any(nest)).layer(layer)).await;
        let reply = server.send(method, "/", Body::from(body)).await;
        let said = reply.bytes().await.unwrap();
        assert_eq!(said, "Err(Deadlock)", "{runs_to_end} {method}");
    });
    futures::future::join_all(requests).await;
}

#[tokio::test]
async fn a_call_through_a_limit_layer_has_the_line_of_the_layer_and_is_refused_if_it_nests() {
    let (limiter, door) = (
        Limiter::builder(1, 8).name("calls").build(),
        Door::default(),
    );
    let (layer, line) = (LimitLayer::new(limiter.clone()), line!());
    let service = layer.layer(service_fn(|()| async {
        door.clone().pass().await;
        Ok::<_, Rejected>(limiter.run(async {}).await)
    }));
    let look = async {
        let site = holder("calls", |_| true).await.site.unwrap();
        assert_eq!((site.file(), site.line()), (file!(), line));
        door.open();
    };
    let both = async { tokio::join!(service.oneshot(()), look).0 };
    let nested = tokio::time::timeout(PATIENCE, both).await.expect("hung");
    assert_eq!(nested.unwrap(), Err(Rejected::Deadlock));
}
