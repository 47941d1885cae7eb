//! The name and the TLS set-up of a client that is not the engine's.

use reqwest::Certificate;

pub const USER_AGENT: &str = concat!("syzring/", env!("CARGO_PKG_VERSION"));

/// Chooses the cryptography for TLS. reqwest needs that before it builds any client.
pub fn prepare_tls() {
    #[allow(deprecated, reason = "the alternative, aws-lc, is a far larger C build")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}

/// The system's root certificates. Left to load them itself, reqwest would refuse even plain HTTP
/// on a system that has none.
pub fn root_certificates() -> Vec<Certificate> {
    let roots = rustls_native_certs::load_native_certs().certs;
    let usable =
        roots.iter().filter(|&der| rustls::RootCertStore::empty().add(der.clone()).is_ok());
    usable.filter_map(|der| Certificate::from_der(der).ok()).collect()
}
