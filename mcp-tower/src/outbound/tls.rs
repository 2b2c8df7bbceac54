//! The TLS settings of the connections that this library opens.
//!
//! rustls's own providers are Cargo features, and an application's `ClientConfig::builder()` panics once two are on.
//! So the one used here is a crate of its own, and it is never installed as the process's default.

use std::sync::Arc;

use mcp_core::BoxError;
use rustls::crypto::CryptoProvider;

/// The provider that the application has installed, or else Graviola.
pub fn crypto_provider() -> Result<Arc<CryptoProvider>, BoxError> {
    if let Some(installed) = CryptoProvider::get_default() {
        return Ok(installed.clone());
    }
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if graviola::util::is_cpu_supported() {
        return Ok(rustls_graviola::default_provider().into());
    }
    Err("the built-in TLS provider does not support this CPU; \
         call `rustls::crypto::aws_lc_rs::default_provider().install_default()` first"
        .into())
}

/// Trusts the certificates in `pem`, or else Mozilla's roots.
#[cfg(any(feature = "__http", feature = "postgres", feature = "redis"))]
pub(crate) fn client_config(pem: Option<&[u8]>) -> Result<rustls::ClientConfig, BoxError> {
    let roots = match pem {
        Some(pem) => roots(pem).ok_or("the root certificates must be one or more certificates in PEM")?,
        None => webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect(),
    };
    Ok(rustls::ClientConfig::builder_with_provider(crypto_provider()?)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

#[cfg(any(feature = "__http", feature = "postgres", feature = "redis"))]
fn roots(pem: &[u8]) -> Option<rustls::RootCertStore> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        roots.add(certificate.ok()?).ok()?;
    }
    if roots.is_empty() { None } else { Some(roots) }
}
