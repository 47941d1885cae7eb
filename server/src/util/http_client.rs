//! What our HTTP clients have in common.

use reqwest::Certificate;

pub const USER_AGENT: &str = concat!("syzring/", env!("CARGO_PKG_VERSION"));

/// Prepares TLS, and returns the system's root certificates. Left to load them itself, reqwest
/// would refuse even plain HTTP on a system that has none.
pub fn root_certificates() -> Vec<Certificate> {
    #[allow(deprecated, reason = "the alternative, aws-lc, is a far larger C build")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let roots = rustls_native_certs::load_native_certs().certs;
    let usable =
        roots.iter().filter(|&der| rustls::RootCertStore::empty().add(der.clone()).is_ok());
    usable.filter_map(|der| Certificate::from_der(der).ok()).collect()
}
