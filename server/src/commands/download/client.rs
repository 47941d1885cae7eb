//! Sends requests to a mirror: through the proxy, after redirects, and with the credentials going
//! to the mirror alone.

use std::{env, time::Duration};

use anyhow::{Context, bail};
use reqwest::{
    Method, Proxy, Url,
    blocking::{self, Response},
    header::{LOCATION, RANGE},
    redirect,
};

use super::address::Address;
use crate::util::http_client;

/// A connection that is silent for this long is given up.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

const MAX_REDIRECTS: usize = 10;

pub struct Client {
    inner: blocking::Client,
    proxy: Option<Url>,
}

impl Client {
    pub fn new() -> anyhow::Result<Client> {
        let proxy = proxy_from_environment()?;
        let route = proxy.clone();
        http_client::prepare_tls();
        let inner = blocking::Client::builder()
            .tls_certs_only(http_client::root_certificates())
            .user_agent(http_client::USER_AGENT)
            .timeout(SILENCE_TIMEOUT)
            .proxy(Proxy::custom(move |url| route.clone().filter(|_| !is_exempt(url))))
            // From a second redirect on, reqwest would send the password to whichever host it is.
            .redirect(redirect::Policy::none());
        Ok(Client { inner: inner.build()?, proxy })
    }

    /// `range` is as in `0-` or `100-199`.
    pub fn send(
        &self,
        method: Method,
        address: &Address,
        range: Option<&str>,
    ) -> anyhow::Result<Response> {
        let (mut url, credentials) = address.split()?;
        let mirror = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.inner.request(method.clone(), url.clone());
            if let Some((user, password)) = credentials.filter(|_| url.origin() == mirror) {
                request = request.basic_auth(user, Some(password));
            }
            if let Some(range) = range {
                request = request.header(RANGE, format!("bytes={range}"));
            }
            let sent = request.send().map_err(reqwest::Error::without_url);
            let response =
                match self.proxy.as_ref().filter(|_| !is_exempt(&url)).and_then(Url::host) {
                    Some(proxy) => sent.with_context(|| format!("through the proxy {proxy}"))?,
                    None => sent?,
                };
            match response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => {
                    let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
                    url = next.context("the mirror redirects to an invalid address")?;
                }
                None => return Ok(response),
            }
        }
        bail!("the mirror redirects more than {MAX_REDIRECTS} times")
    }
}

/// The first usable proxy that the environment names. Left to itself, reqwest would go direct if
/// the address is misspelt.
fn proxy_from_environment() -> anyhow::Result<Option<Url>> {
    const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
    let mut misspelt = None;
    for name in ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
    {
        let Some(value) = env::var(name).ok().filter(|value| !value.is_empty()) else { continue };
        let value = if value.contains("://") { value } else { format!("http://{value}") };
        match Url::parse(&value.replace("socks://", "socks5://")) {
            Ok(url) if SCHEMES.contains(&url.scheme()) => return Ok(Some(url)),
            _ => misspelt = misspelt.or(Some(name)),
        }
    }
    let Some(name) = misspelt else { return Ok(None) };
    bail!("{name} is not the address of an HTTP, HTTPS, SOCKS4 or SOCKS5 proxy")
}

/// Whether `NO_PROXY` names the host. reqwest's own rules lack patterns that `download` takes, such
/// as `*.example.org` and `10.*`.
fn is_exempt(url: &Url) -> bool {
    let list = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
    let host = url.host_str().unwrap_or_default();
    list.to_ascii_lowercase().split(',').map(str::trim).any(|entry| {
        let name = entry.trim_matches('*');
        host == name
            || (entry.starts_with(['*', '.']) && host.ends_with(name))
            || (entry.ends_with(['*', '.']) && host.starts_with(name))
    })
}
