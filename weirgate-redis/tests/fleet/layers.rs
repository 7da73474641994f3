//! The tower layers on a fleet.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::Router;
use axum::routing::post;
use http::{Request, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower::{Layer, ServiceExt, service_fn};
use weirgate_tower::{LimitError, LimitLayer, OverloadLayer};

use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn both_layers_refuse_while_another_member_has_the_slot() {
    let server = Server::settled();
    let fleet = join(&server.url(), 1, 0).await;
    async fn hello<R>(_: R) -> Result<Response<String>, Infallible> {
        Ok(Response::new(String::new()))
    }
    let overload = || {
        OverloadLayer::new(fleet.clone())
            .layer(service_fn(hello))
            .oneshot(Request::new(String::new()))
    };
    let limit = || {
        LimitLayer::new(fleet.clone())
            .layer(service_fn(hello))
            .oneshot(Request::new(String::new()))
    };
    assert_eq!(overload().await.unwrap().status(), 200);
    assert!(limit().await.is_ok());

    let _held = insist(&join(&server.url(), 1, 1).await).await;
    assert_eq!(overload().await.unwrap().status(), 503);
    assert!(matches!(limit().await, Err(LimitError::Rejected(FULL))));
}

#[tokio::test]
async fn a_full_fleet_is_too_many_requests_and_an_outage_is_not() {
    let server = Server::settled();
    let fleet = join(&server.url(), 1, 0).await;
    let layer = OverloadLayer::new(fleet.clone()).too_many_requests();
    let app = Router::new().route("/", post(async || ())).layer(layer);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());

    let held = insist(&fleet).await;
    assert_answer(address, "text/plain", "HTTP/1.1 429").await;
    assert_answer(address, "application/grpc", "grpc-status: 8\r").await;

    drop((held, server));
    until("it has noticed", || !fleet.status().is_connected).await;
    assert_answer(address, "text/plain", "HTTP/1.1 503").await;
    assert_answer(address, "application/grpc", "grpc-status: 14\r").await;
}

async fn assert_answer(address: SocketAddr, content_type: &str, expected: &str) {
    let request =
        format!("POST / HTTP/1.1\r\nconnection: close\r\ncontent-type: {content_type}\r\n\r\n");
    let mut client = TcpStream::connect(address).await.unwrap();
    client.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    soon(client.read_to_string(&mut answer)).await.unwrap();
    assert!(answer.contains(expected), "{answer}");
}
