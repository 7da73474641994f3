//! gRPC-Web, whose trailers are in the body, with the layer on either side of tonic's.

use std::time::Duration;

use axum::Router;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tonic::Code;
use tonic_web::GrpcWebLayer;
use weirgate::Limiter;
use weirgate_tower::OverloadLayer;

use crate::grpc::{STAY_OPEN, echo_routes};
use crate::support::{Protocol, Reply, Server, endings, serve};

over_both_protocols!(
    a_server_error_counts_as_a_failure,
    a_cut_stream_ends_as_unavailable,
    a_refusal_is_unavailable,
);

const BINARY: &str = "application/grpc-web+proto";
const TEXT: &str = "application/grpc-web-text+proto";

/// Each order of the layers, with each encoding.
async fn setups(protocol: Protocol) -> Vec<(Server, Limiter, &'static str)> {
    let orders: [fn(OverloadLayer) -> Router; 2] = [
        |overload| echo_routes().layer(GrpcWebLayer::new()).layer(overload),
        |overload| echo_routes().layer(overload).layer(GrpcWebLayer::new()),
    ];
    let mut setups = Vec::new();
    for (order, encoding) in orders.iter().flat_map(|it| [(it, BINARY), (it, TEXT)]) {
        let limiter = Limiter::new(1, 0);
        let server = serve(protocol, order(OverloadLayer::new(limiter.clone()))).await;
        setups.push((server, limiter, encoding));
    }
    setups
}

async fn call(server: Server, encoding: &str, byte: u8) -> Reply {
    let mut message = vec![0, 0, 0, 0, 1, byte];
    if encoding == TEXT {
        message = BASE64_STANDARD.encode(message).into();
    }
    let request = server.request("POST", "/test/Echo");
    let request = request
        .header("content-type", encoding)
        .header("accept", encoding);
    server.ask(request.body(message.into()).unwrap()).await
}

/// The status in the trailers that end the body.
async fn status(reply: Reply, encoding: &str) -> Code {
    let mut body = reply.bytes().await.unwrap().to_vec();
    if encoding == TEXT {
        let groups = body.chunks(4).map(|it| BASE64_STANDARD.decode(it).unwrap());
        body = groups.flatten().collect();
    }
    let mut rest = body.as_slice();
    while rest[0] == 0 {
        rest = &rest[6..];
    }
    assert_eq!((rest[0], usize::from(rest[4])), (0x80, rest.len() - 5));
    let mut lines = str::from_utf8(&rest[5..]).unwrap().lines();
    let code = lines.find_map(|line| line.strip_prefix("grpc-status:"));
    Code::from_bytes(code.unwrap().as_bytes())
}

async fn a_server_error_counts_as_a_failure(protocol: Protocol) {
    for (server, limiter, encoding) in setups(protocol).await {
        for code in [Code::Ok, Code::NotFound, Code::Internal] {
            let reply = call(server, encoding, code as u8).await;
            assert_eq!(status(reply, encoding).await, code);
            endings(&limiter).await;
        }
        assert_eq!(endings(&limiter).await, (2, 1, 0));
    }
}

async fn a_cut_stream_ends_as_unavailable(protocol: Protocol) {
    for (server, limiter, encoding) in setups(protocol).await {
        let reply = call(server, encoding, STAY_OPEN).await;
        limiter.shutdown(Duration::ZERO).await;
        assert_eq!(status(reply, encoding).await, Code::Unavailable);
    }
}

async fn a_refusal_is_unavailable(protocol: Protocol) {
    for (server, limiter, encoding) in setups(protocol).await {
        let _busy = limiter.acquire().await.unwrap();
        let reply = call(server, encoding, 0).await;
        let headers = reply.response.headers();
        assert_eq!(headers["content-type"], encoding);
        assert_eq!(headers["grpc-status"], "14");
    }
}
