//! How every HTTP client is set up: its name, its certificates and its proxy.

use std::{env, io, sync::Arc};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{ClientBuilder, Url, redirect};
use rustls::{ClientConfig, RootCertStore};
use syzring_syzygy::lazy::Lazy;

const USER_AGENT: &str = concat!("syzring/", env!("CARGO_PKG_VERSION"));

/// The system's certificates. Left to load them itself, reqwest would do so for each client, and would
/// refuse even plain HTTP on a system that has none.
static ROOTS: Lazy<Arc<RootCertStore>> = Lazy::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Whether any host can be trusted over HTTPS.
pub fn has_root_certificates() -> bool {
    !ROOTS.is_empty()
}

/// A client that trusts the system's certificates. With `use_proxy`, reqwest chooses a proxy from
/// the environment.
///
/// It follows no redirect, because from the second one on reqwest would send a password to
/// whichever host it is.
///
/// # Errors
///
/// If TLS cannot be set up, or a proxy's address is invalid.
pub fn client_builder(use_proxy: bool) -> io::Result<ClientBuilder> {
    #[allow(deprecated, reason = "the alternative, aws-lc, is a far larger C build")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let tls =
        ClientConfig::builder_with_provider(cryptography).with_safe_default_protocol_versions();
    let tls =
        tls.map_err(io::Error::other)?.with_root_certificates(ROOTS.clone()).with_no_client_auth();
    let builder = ClientBuilder::new()
        .tls_backend_preconfigured(tls)
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none());
    if !use_proxy || are_all_exempt() {
        return Ok(builder.no_proxy());
    }
    check_proxies().map(|()| builder)
}

/// The host of the proxy that reqwest chooses for a URL, which its errors leave out.
pub fn proxy_for(url: &Url) -> Option<String> {
    let proxy = Matcher::from_env().intercept(&url.as_str().parse().ok()?)?;
    proxy.uri().host().filter(|_| !are_all_exempt()).map(str::to_owned)
}

/// reqwest takes the star for all names, but not for IP addresses.
fn are_all_exempt() -> bool {
    variable("NO_PROXY").is_some_and(|hosts| hosts.trim() == "*")
}

/// Refuses a proxy that reqwest cannot parse or would overlook, since it would silently go direct.
fn check_proxies() -> io::Result<()> {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        let lower = name.to_lowercase();
        if env::var(name).is_ok_and(|it| it.is_empty()) && variable(&lower).is_some() {
            let message = format!("{name} is empty, and would hide {lower}; unset one of them");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
    }
    let anywhere = "http://host/".parse().expect("it is a URI");
    for names in [["HTTP_PROXY", "ALL_PROXY"], ["HTTPS_PROXY", "ALL_PROXY"]] {
        if let Some((name, proxy)) = names.iter().find_map(|name| Some((name, variable(name)?)))
            && Matcher::builder().all(proxy).build().intercept(&anywhere).is_none()
        {
            let message =
                format!("{name} is not the address of an HTTP, HTTPS, SOCKS4 or SOCKS5 proxy");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
    }
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).or_else(|_| env::var(name.to_lowercase())).ok().filter(|it| !it.is_empty())
}
