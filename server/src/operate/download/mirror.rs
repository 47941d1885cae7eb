//! Talks to a mirror: asks for sizes, fetches what a file lacks, and tries again when that fails.

use std::{
    io::Read,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use anyhow::{anyhow, ensure};
use syzring_engine::{TableName, internals::is_table_size};
use ureq::{
    Agent, Body,
    http::{Response, StatusCode, Uri},
    tls::{Certificate, RootCerts, TlsConfig},
};

use super::names::mirror_path;
use crate::operate::{jobs::Progress, partial::Partial};

/// A connection that is silent for this long is given up.
const SILENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// When so many files in a row have used up their retries, the thousands that may follow do not
/// each wait for theirs.
const HOPELESS_FILES: u32 = 8;

pub struct Mirror {
    agent: Agent,
    root: String,
    retries: u32,
    abandoned_in_a_row: AtomicU32,
}

enum Fault {
    /// Another try may do better, after the pause that the mirror asked for.
    Passing(anyhow::Error, Duration),
    Lasting(anyhow::Error),
}

fn passing(error: impl Into<anyhow::Error>) -> Fault {
    Fault::Passing(error.into(), Duration::ZERO)
}

/// Checks a mirror's address, and takes the final slash off.
pub fn root(text: &str) -> anyhow::Result<String> {
    let uri = text.parse::<Uri>().ok().filter(|uri| uri.host().is_some() && uri.query().is_none());
    let is_web = uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    ensure!(is_web, "expected the http:// or https:// address of a folder");
    Ok(text.trim_end_matches('/').to_owned())
}

impl Mirror {
    pub fn new(root: &str, retries: u32, connections: usize) -> Mirror {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        #[allow(deprecated, reason = "the alternative, aws-lc, is a far larger C build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(crypto)
            .root_certs(RootCerts::new_with_certs(&roots));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("syzring/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_idle_connections_per_host(connections)
            .timeout_connect(Some(SILENCE))
            .timeout_per_read(Some(SILENCE))
            .timeout_per_write(Some(SILENCE));
        let agent = config.build().new_agent();
        Mirror { agent, root: root.to_owned(), retries, abandoned_in_a_row: AtomicU32::new(0) }
    }

    fn url(&self, name: TableName) -> String {
        format!("{}/{}", self.root, mirror_path(name))
    }

    /// Fails soon if nothing answers at all, as with a mistyped address.
    pub fn greet(&self, name: TableName) -> anyhow::Result<()> {
        let url = self.url(name);
        let ask = |_: &mut bool| self.agent.head(&url).call().map(drop).map_err(passing);
        self.persist(&url, self.retries.min(3), ask)
    }

    pub fn size(&self, name: TableName) -> anyhow::Result<u64> {
        let url = self.url(name);
        self.persist(&url, self.retries, |_| {
            let head = self.agent.head(&url).call().map_err(passing)?;
            let bytes = match extent(&head) {
                Ok((_, Some(bytes))) => Some(bytes),
                Err(fault) if head.status() == StatusCode::NOT_FOUND => return Err(fault),
                // Not every server takes HEAD, or gives a length for it.
                _ => extent(&self.get(&url, "0-0")?)?.1,
            };
            match bytes {
                Some(bytes) if is_table_size(bytes) => Ok(bytes),
                Some(bytes) => Err(Fault::Lasting(anyhow!("no table has {bytes} bytes"))),
                None => Err(Fault::Lasting(anyhow!("the mirror does not give the size"))),
            }
        })
    }

    /// Appends to `file` until it has all `bytes` of the table.
    pub fn complete(
        &self,
        name: TableName,
        bytes: u64,
        file: &mut Partial,
        progress: &mut Progress,
    ) -> anyhow::Result<()> {
        let url = self.url(name);
        self.persist(&url, self.retries, |advanced| {
            let before = file.len_bytes();
            let outcome = self.fetch_rest(&url, bytes, file, progress);
            *advanced = file.len_bytes() > before;
            outcome
        })
    }

    fn fetch_rest(
        &self,
        url: &str,
        bytes: u64,
        file: &mut Partial,
        progress: &mut Progress,
    ) -> Result<(), Fault> {
        if file.len_bytes() == bytes {
            return Ok(());
        }
        let response = self.get(url, &format!("{}-", file.len_bytes()))?;
        let (mut offset, total) = extent(&response)?;
        if offset > file.len_bytes() || total.is_some_and(|total| total != bytes) {
            return Err(Fault::Lasting(anyhow!("the reply is not the part that was asked for")));
        }
        progress.jump_to(offset);

        let mut body = response.into_body().into_reader().take(bytes - offset);
        let mut buffer = vec![0; 128 << 10];
        while offset < bytes {
            let len = body.read(&mut buffer).map_err(passing)?;
            if len == 0 {
                return Err(passing(anyhow!("the reply ended after {offset} of {bytes} bytes")));
            }
            // A mirror that ignores Range sends again what we have.
            let known = (file.len_bytes() - offset).min(len as u64) as usize;
            file.append(&buffer[known..len]).map_err(Fault::Lasting)?;
            offset += len as u64;
            progress.advance(len as u64);
        }
        // Only a body that has been read to its end gives its connection back.
        let _ = body.into_inner().read(&mut buffer);
        Ok(())
    }

    fn get(&self, url: &str, range: &str) -> Result<Response<Body>, Fault> {
        self.agent.get(url).header("range", format!("bytes={range}")).call().map_err(passing)
    }

    /// Repeats an attempt with growing pauses. One that says it advanced starts the count anew, so
    /// a large file gets through any number of cuts.
    fn persist<T>(
        &self,
        url: &str,
        retries: u32,
        mut attempt: impl FnMut(&mut bool) -> Result<T, Fault>,
    ) -> anyhow::Result<T> {
        let mut failures = 0;
        loop {
            let mut advanced = false;
            let (error, asked_pause) = match attempt(&mut advanced) {
                Ok(value) => {
                    self.abandoned_in_a_row.store(0, Relaxed);
                    return Ok(value);
                }
                Err(Fault::Lasting(error)) => return Err(error.context(url.to_owned())),
                Err(Fault::Passing(error, pause)) => (error, pause),
            };
            if advanced {
                failures = 0;
                self.abandoned_in_a_row.store(0, Relaxed);
            }
            if failures >= retries || self.abandoned_in_a_row.load(Relaxed) >= HOPELESS_FILES {
                self.abandoned_in_a_row.fetch_add(1, Relaxed);
                return Err(error.context(url.to_owned()));
            }
            let pause = (FIRST_PAUSE * (1 << failures.min(16))).max(asked_pause).min(LONGEST_PAUSE);
            tracing::warn!("{url}: {error:#}; trying again in {pause:?}");
            thread::sleep(pause);
            failures += 1;
        }
    }
}

/// Where in the file a reply's body starts, and the size of the whole file if the reply gives it.
fn extent(response: &Response<Body>) -> Result<(u64, Option<u64>), Fault> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let number = |name| header(name).and_then(|value| value.parse().ok());
    let status = response.status();
    let refusal = anyhow!("the mirror answered {status}");
    match status.as_u16() {
        200 => Ok((0, number("content-length"))),
        206 => header("content-range")
            .and_then(|range| {
                let (start, rest) = range.strip_prefix("bytes ")?.split_once('-')?;
                Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
            })
            .ok_or(Fault::Lasting(refusal.context("no valid Content-Range"))),
        408 | 429 | 500.. => {
            Err(Fault::Passing(refusal, Duration::from_secs(number("retry-after").unwrap_or(0))))
        }
        _ => Err(Fault::Lasting(refusal)),
    }
}
