//! Sends requests to a mirror: through the proxy, after redirects, and with the credentials going
//! to the mirror alone.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{
    Method, Url,
    blocking::{self, Response},
    header::{LOCATION, RANGE},
};
use syzring_engine::internals::remote::{Address, Proxy, client_builder};

/// A connection that is silent for this long is given up.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

const MAX_REDIRECTS: usize = 10;

pub struct Client {
    inner: blocking::Client,
    proxy: Proxy,
}

impl Client {
    pub fn new() -> anyhow::Result<Client> {
        let proxy = Proxy::from_environment()?;
        let inner =
            blocking::ClientBuilder::from(client_builder(proxy.clone())?).timeout(SILENCE_TIMEOUT);
        Ok(Client { inner: inner.build()?, proxy })
    }

    /// `range` is as in `0-` or `100-199`.
    pub fn send(
        &self,
        method: Method,
        address: &Address,
        range: Option<&str>,
    ) -> anyhow::Result<Response> {
        let (mut url, credentials) = (address.url().clone(), address.login());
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
            let response = match self.proxy.for_url(&url).and_then(Url::host) {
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
