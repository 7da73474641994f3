//! TLS that neither needs nor sets rustls' process-wide provider.
//!
//! rustls picks that provider from its own features, and panics if both `ring` and `aws_lc_rs` are
//! on. So this crate turns on neither, and falls back on a provider that is a crate of its own.

use std::fmt::Display;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::error::ConnectError;

#[derive(Clone, Default)]
pub(super) struct Options {
    pub(super) roots: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub(super) identity: Option<(Vec<u8>, Vec<u8>)>,
    pub(super) config: Option<Arc<ClientConfig>>,
}

impl Options {
    /// The configuration for `rediss://` URLs, if there are any.
    pub(super) fn build(self, is_used: bool) -> Result<Option<Arc<ClientConfig>>, ConnectError> {
        let has_pem = self.roots.is_some() || self.identity.is_some();
        let refuse = |reason| Err(ConnectError::refusal(reason));
        match self.config {
            None if !is_used && !has_pem => return Ok(None),
            _ if !is_used => return refuse("TLS options were given, and no URL is `rediss://`"),
            Some(_) if has_pem => return refuse("`tls_config` was given with other TLS options"),
            Some(config) => return Ok(Some(config)),
            None => {}
        }
        let builder = ClientConfig::builder_with_provider(provider()?)
            .with_safe_default_protocol_versions()
            .map_err(invalid("TLS provider"))?
            .with_root_certificates(roots(self.roots)?);
        let Some((chain, key)) = self.identity else {
            return Ok(Some(Arc::new(builder.with_no_client_auth())));
        };
        let chain = certificates(&chain, "client certificate")?;
        let Ok(key) = PrivateKeyDer::from_pem_slice(&key) else {
            return refuse("the client certificate's key is not PEM");
        };
        let config = builder.with_client_auth_cert(chain, key);
        Ok(Some(config.map_err(invalid("client certificate"))?.into()))
    }
}

fn invalid<E: Display>(what: &str) -> impl Fn(E) -> ConnectError {
    move |error| ConnectError::refusal(format!("the {what} is not valid: {error}"))
}

/// The parser's error is left out, as it can quote a line of a key that is in the same file.
fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, ConnectError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| ConnectError::refusal(format!("the {what} is not PEM")))
}

fn roots(pem: Option<Vec<u8>>) -> Result<RootCertStore, ConnectError> {
    let mut store = RootCertStore::empty();
    if let Some(pem) = pem {
        for root in certificates(&pem, "root certificate")? {
            store.add(root).map_err(invalid("root certificate"))?;
        }
    } else {
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    if store.is_empty() {
        return Err(ConnectError::refusal("the system has no root certificates"));
    }
    Ok(store)
}

fn provider() -> Result<Arc<CryptoProvider>, ConnectError> {
    let reason = "TLS on this processor needs a provider: call `CryptoProvider::install_default`";
    let installed = CryptoProvider::get_default().cloned();
    let provider = installed.or_else(|| own_provider().map(Arc::new));
    provider.ok_or_else(|| ConnectError::refusal(reason))
}

/// Graviola panics on a processor that lacks any of these.
fn own_provider() -> Option<CryptoProvider> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let has_vectors = has!("avx") && has!("avx2") && has!("aes") && has!("pclmulqdq");
        if has_vectors && has!("adx") && has!("bmi1") && has!("bmi2") {
            return Some(rustls_graviola::default_provider());
        }
    }
    #[cfg(target_arch = "aarch64")]
    {
        use std::arch::is_aarch64_feature_detected as has;
        if has!("neon") && has!("aes") && has!("pmull") && has!("sha2") {
            return Some(rustls_graviola::default_provider());
        }
    }
    None
}
