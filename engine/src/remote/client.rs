//! How an HTTP client is set up: its name, its certificates and its proxy.

use std::{env, io, net::Ipv4Addr, sync::Arc};

use reqwest::{ClientBuilder, Url, redirect};
use rustls::{ClientConfig, RootCertStore};

use crate::sync::Lazy;

const USER_AGENT: &str = concat!("syzring/", env!("CARGO_PKG_VERSION"));

/// The system's certificates. Left to load them itself, reqwest would do so for each client, and would
/// refuse even plain HTTP on a system that has none.
static ROOTS: Lazy<Arc<RootCertStore>> = Lazy::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// A client that trusts the system's certificates and goes through `proxy`.
///
/// It follows no redirect, because from the second one on reqwest would send a password to
/// whichever host it is.
///
/// # Errors
///
/// If TLS cannot be set up.
pub fn client_builder(proxy: Proxy) -> io::Result<ClientBuilder> {
    #[allow(deprecated, reason = "the alternative, aws-lc, is a far larger C build")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let tls =
        ClientConfig::builder_with_provider(cryptography).with_safe_default_protocol_versions();
    let tls =
        tls.map_err(io::Error::other)?.with_root_certificates(ROOTS.clone()).with_no_client_auth();
    Ok(ClientBuilder::new()
        .tls_backend_preconfigured(tls)
        .user_agent(USER_AGENT)
        .proxy(reqwest::Proxy::custom(move |url| proxy.for_url(url).cloned()))
        .redirect(redirect::Policy::none()))
}

/// The proxy that the environment names, if any, and the hosts that go without it.
#[derive(Clone, Default)]
pub struct Proxy {
    url: Option<Url>,
    exempt: String,
}

impl Proxy {
    /// Takes the first usable one.
    ///
    /// # Errors
    ///
    /// If there are only misspelt ones. Left to itself, reqwest would then go direct.
    pub fn from_environment() -> io::Result<Proxy> {
        const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
        const NAMES: [&str; 6] =
            ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
        let exempt = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
        let (exempt, mut misspelt) = (exempt.to_ascii_lowercase(), None);
        for name in NAMES {
            let Some(value) = env::var(name).ok().filter(|it| !it.is_empty()) else { continue };
            let value = if value.contains("://") { value } else { format!("http://{value}") };
            match Url::parse(&value.replace("socks://", "socks5://")) {
                Ok(url) if SCHEMES.contains(&url.scheme()) => {
                    return Ok(Proxy { url: Some(url), exempt });
                }
                _ => misspelt = misspelt.or(Some(name)),
            }
        }
        let Some(name) = misspelt else { return Ok(Proxy { url: None, exempt }) };
        let message =
            format!("{name} is not the address of an HTTP, HTTPS, SOCKS4 or SOCKS5 proxy");
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }

    /// The proxy through which a URL is reached. reqwest's own rules for `NO_PROXY` lack patterns
    /// such as `*.example.org` and `10.*`.
    pub fn for_url(&self, url: &Url) -> Option<&Url> {
        let host = url.host_str().unwrap_or_default();
        let is_named = |entry: &str| {
            let name = entry.trim_matches('*');
            host == name
                || (entry.starts_with(['*', '.']) && host.ends_with(name))
                || (entry.ends_with(['*', '.']) && host.starts_with(name))
        };
        // A cloud hands out credentials at these addresses, over plain HTTP.
        let is_link_local = host.parse().is_ok_and(|it: Ipv4Addr| it.is_link_local())
            || host.starts_with("[fd00:ec2:");
        let is_exempt = is_link_local || self.exempt.split(',').map(str::trim).any(is_named);
        self.url.as_ref().filter(|_| !is_exempt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_and_link_local_hosts_go_direct() {
        let url = "http://proxy".parse().ok();
        let proxy = Proxy { url, exempt: "a.example, *.b.example,10.*".to_owned() };
        let is_direct = |host| proxy.for_url(&format!("http://{host}").parse().unwrap()).is_none();
        let direct = ["a.example", "x.b.example", "10.1.2.3", "169.254.0.7", "[fd00:ec2::7]"];
        assert_eq!(direct.map(is_direct), [true; 5]);
        assert_eq!(["x.a.example", "169.254.example", "127.0.0.1"].map(is_direct), [false; 3]);
    }
}
