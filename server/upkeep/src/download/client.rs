//! Sends requests to a mirror: through the proxy, after redirects, and with the credentials going
//! to the mirror alone.

use std::time::Duration;

use anyhow::anyhow;
use reqwest::{
    Method,
    blocking::{self, Response},
    header::RANGE,
};
use syzring_engine::internals::remote::{
    Address, MAX_REDIRECTS, client_builder, proxy_for, redirection,
};

use super::mirror::Fault;

/// A connection that is silent for this long is given up.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client(blocking::Client);

impl Client {
    pub fn new() -> anyhow::Result<Client> {
        let builder = blocking::ClientBuilder::from(client_builder(true)?);
        Ok(Client(builder.timeout(SILENCE_TIMEOUT).build()?))
    }

    /// `range` is as in `0-` or `100-199`.
    pub fn send(
        &self,
        method: Method,
        address: &Address,
        range: Option<&str>,
    ) -> Result<Response, Fault> {
        let (mut url, credentials) = (address.url().clone(), address.login());
        let mirror = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.0.request(method.clone(), url.clone());
            if let Some((user, password)) = credentials.filter(|_| url.origin() == mirror) {
                request = request.basic_auth(user, Some(password));
            }
            if let Some(range) = range {
                request = request.header(RANGE, format!("bytes={range}"));
            }
            let response = request.send().map_err(|error| {
                let error = anyhow!(error.without_url());
                Fault::Transient(match proxy_for(&url) {
                    Some(proxy) => error.context(format!("through the proxy {proxy}")),
                    None => error,
                })
            })?;
            let next = redirection(&url, response.status(), response.headers());
            let Some(next) = next.map_err(|failure| Fault::Permanent(failure.into()))? else {
                return Ok(response);
            };
            url = next;
        }
        Err(Fault::Permanent(anyhow!("the mirror redirects more than {MAX_REDIRECTS} times")))
    }
}
