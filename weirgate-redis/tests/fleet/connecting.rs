//! Passwords, TLS, names and keys.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::{fs, io, iter};

use tokio::net::TcpSocket;
use weirgate::Rejected;
use weirgate_redis::{Credentials, Deployment, FleetError, FleetLimiter};

use crate::process::{Process, Work};
use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn a_password_works_and_is_never_shown() {
    let server = Server::with(|_| "--requirepass hunter2".into());
    // A server that does not know a command repeats its arguments.
    let echoing = Server::with(|_| "--rename-command HELLO HI".into());
    let url = |password, port| format!("redis://:{password}@127.0.0.1:{port}");
    for (url, outcome) in [
        (url("hunter2", server.port), "ran"),
        (url("hunter3", server.port), "refused"),
        (url("hunter2", server.port) + "/x", "refused"),
        (url("hunter2", echoing.port), "refused"),
    ] {
        let member = Process::start(&url, 1, ms(600), Work::Hold);
        member.says(outcome).await;
        assert!(!member.output().contains("hunter"), "{}", member.output());
    }
}

#[tokio::test]
async fn no_source_of_an_error_holds_the_password() {
    let server = Server::with(|_| "--requirepass hunter2".into());
    let echoing = Server::with(|_| "--rename-command HELLO HI".into());
    for (port, path) in [(server.port, ""), (server.port, "/x"), (echoing.port, "")] {
        let url = format!("redis://:hunter3@127.0.0.1:{port}{path}");
        let error = FleetLimiter::connect(url, "db", 1, 0).await.unwrap_err();
        for error in iter::successors(Some(&error as &dyn Error), |&error| error.source()) {
            let shown = format!("{error} {error:?}");
            assert!(!shown.contains("hunter"), "{shown}");
        }
    }
}

#[tokio::test]
async fn a_refused_connection_and_a_refused_call_have_sources() {
    // Bound and not listening, so that the port is nobody else's.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("redis://{}", socket.local_addr().unwrap());
    let error = FleetLimiter::connect(url, "db", 1, 0).await.unwrap_err();
    let source = error.source().and_then(|source| source.downcast_ref());
    assert_eq!(
        source.map(io::Error::kind),
        Some(io::ErrorKind::ConnectionRefused)
    );

    let full = FleetError::Rejected(Rejected::Full);
    assert_eq!(full.source().unwrap().downcast_ref(), Some(&Rejected::Full));
}

#[tokio::test]
async fn a_missing_password_is_not_taken_for_an_old_server() {
    let server = Server::with(|_| "--requirepass hunter2".into());
    let error = FleetLimiter::connect(server.url(), "db", 1, 0).await;
    let error = error.unwrap_err().to_string();
    assert!(error.contains("password"), "{error}");
}

#[tokio::test]
async fn each_new_connection_fetches_the_credentials_of_the_day() {
    let server = Server::settled();
    server.order("ACL SETUSER app on >first ~* &* +@all");
    let password = Arc::new(Mutex::new("first"));
    let vault = password.clone();
    let deployment = Deployment::server(server.url()).credentials(move || {
        let credentials = Credentials::new("app", *vault.lock().unwrap());
        assert!(!format!("{credentials:?}").contains("first"));
        async { io::Result::Ok(credentials) }
    });
    let builder = FleetLimiter::builder("db", 1, 1).lease(LEASE);
    let fleet = builder.connect_with(deployment).await.unwrap();

    *password.lock().unwrap() = "second";
    server.order("ACL SETUSER app resetpass >second");
    assert_eq!(server.ask::<u8>(&["CLIENT", "KILL", "USER", "app"]), 1);
    drop(insist(&fleet).await);
}

#[tokio::test]
async fn a_deployment_that_makes_no_sense_is_refused_at_once() {
    let server = Server::fresh();
    let urls = [server.url() + "/1", server.url() + "/2"];
    for (deployment, words) in [
        (Deployment::cluster([""; 0]), "no URL"),
        (Deployment::server("127.0.0.1"), "not valid"),
        (Deployment::sentinel(urls, "main"), "different databases"),
        #[cfg(feature = "tls")]
        (
            Deployment::server(server.url()).root_certificates(""),
            "no URL is `rediss://`",
        ),
        #[cfg(feature = "tls")]
        (
            Deployment::server(server.url().replace("redis", "rediss")).root_certificates("x"),
            "not PEM",
        ),
    ] {
        let builder = FleetLimiter::builder("db", 1, 1).outage_share(1);
        let error = builder.connect_with(deployment).await.unwrap_err();
        assert!(
            error.to_string().contains(words) && !error.is_outage(),
            "{error}"
        );
    }
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn a_client_certificate_is_shown_to_sentinels_and_servers_and_no_provider_is_installed() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, certificate.clone() + &key).unwrap();
    let pem = file.path().display();
    let tls = |port| {
        format!(
            "--port 0 --tls-port {port} --tls-replication yes \
             --tls-cert-file {pem} --tls-key-file {pem} --tls-ca-cert-file {pem}"
        )
    };
    let server = Server::with(tls);
    let config = format!("sentinel monitor main 127.0.0.1 {} 1", server.port);
    let sentinel = Server::start(&config, |port| tls(port) + " --sentinel");
    let url = |server: &Server| format!("rediss://127.0.0.1:{}", server.port);

    for deployment in [
        Deployment::server(url(&server)),
        Deployment::sentinel([url(&sentinel)], "main"),
    ] {
        let builder = FleetLimiter::builder("db", 1, 1).lease(SHORT_LEASE);
        let anonymous = deployment.root_certificates(certificate.clone());
        builder
            .clone()
            .connect_with(anonymous.clone())
            .await
            .unwrap_err();
        let known = anonymous.client_certificate(certificate.clone(), key.clone());
        drop(insist(&builder.connect_with(known).await.unwrap()).await);
    }
    assert!(weirgate_redis::rustls::crypto::CryptoProvider::get_default().is_none());
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn tls_works_with_a_trusted_certificate_only() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for name in ["ours", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(
            path(name),
            made.cert.pem() + &made.signing_key.serialize_pem(),
        )
        .unwrap();
    }
    let ours = path("ours");
    let server = Server::with(|port| {
        format!(
            "--port 0 --tls-port {port} --tls-auth-clients no --tls-cert-file {ours} --tls-key-file {ours}"
        )
    });
    for (trusted, outcome) in [("ours", "ran"), ("other", "certificate")] {
        let mut command = Process::command();
        command
            .env("SSL_CERT_FILE", path(trusted))
            .env_remove("SSL_CERT_DIR");
        let url = format!("rediss://127.0.0.1:{}", server.port);
        Process::start_as(command, &url, 1, SHORT_LEASE, Work::Hold)
            .says(outcome)
            .await;
    }
}

#[tokio::test]
async fn any_text_names_a_fleet_of_its_own_whose_keys_expire() {
    let (server, mut held) = (Server::fresh(), Vec::new());
    for name in ["", "a b", "a%20b", "}{", "*\r\n\0", "'\"]]", "базы"] {
        let fleet = FleetLimiter::builder(name, 1, 1).lease(ms(600));
        held.push(insist(&fleet.connect(server.url()).await.unwrap()).await);
        if held.len() == 1 {
            // Past this uptime no new fleet has to wait.
            tokio::time::sleep(ms(1400)).await;
        }
    }
    for key in server.keys() {
        assert!(key.starts_with("weirgate:v1:{fleet:") && key.matches(['{', '}']).count() == 2);
    }
    drop(held);
    until("the keys are gone", || server.keys().is_empty()).await;
}

/// With both on, rustls panics in a program's own `ClientConfig::builder()`.
#[test]
fn the_crate_turns_on_neither_of_rustls_own_providers() {
    let tree = std::process::Command::new(env!("CARGO"))
        .args("tree --frozen -p weirgate-redis -e normal --prefix none".split(' '))
        .output();
    let tree = String::from_utf8(tree.unwrap().stdout).unwrap();
    let has = |name| tree.lines().any(|line| line.starts_with(name));
    assert!(has("rustls ") && !has("ring ") && !has("aws-lc"), "{tree}");
}
