//! Talks to a mirror: asks for sizes, fetches what a file lacks, and tries again when that fails.

use std::{
    io::Read,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::anyhow;
use reqwest::{Method, StatusCode, blocking::Response};
use syzring_engine::internals::{
    is_table_size,
    remote::{Address, retry_after},
};

use super::{
    client::Client,
    pause::Pause,
    rate::{Limiter, Rate},
};
use crate::{jobs::Progress, partial::Partial};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Once this many files in a row have used up their retries, the mirror is probably down. Later
/// files then get a single try each, so that thousands of them do not all wait through the pauses.
const MAX_ABANDONED_IN_A_ROW: u32 = 8;

pub struct Mirror {
    client: Client,
    pub retries: u32,
    pub pause: Pause,
    limiter: Option<Limiter>,
    abandoned_in_a_row: AtomicU32,
}

/// The mirror has answered, but has no table at the address. Another address may do better.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Absent {
    pub why: String,
    /// A passing fault would look the same.
    pub is_doubtful: bool,
}

pub enum Fault {
    /// Another try may do better.
    Transient(anyhow::Error),
    Permanent(anyhow::Error),
}

fn transient(error: impl Into<anyhow::Error>) -> Fault {
    Fault::Transient(error.into())
}

fn absent(why: impl ToString) -> Fault {
    Fault::Permanent(Absent { why: why.to_string(), is_doubtful: false }.into())
}

impl Mirror {
    pub fn new(retries: u32, rate: Option<Rate>) -> anyhow::Result<Mirror> {
        let (client, limiter) = (Client::new()?, rate.map(Limiter::new));
        Ok(Mirror {
            client,
            retries,
            pause: Pause::new(),
            limiter,
            abandoned_in_a_row: AtomicU32::new(0),
        })
    }

    /// Fails soon if nothing answers at all, as with a mistyped address.
    pub fn check_reachable(&self, url: &Address) -> anyhow::Result<()> {
        self.with_retries(url, self.retries.min(3), |_| self.head(url).map(drop))
    }

    pub fn size(&self, url: &Address) -> anyhow::Result<u64> {
        // Not every server takes HEAD, or gives a length for it, so later tries use GET.
        let mut head_answered = false;
        self.with_retries(url, self.retries, |_| {
            let mut bytes = None;
            if !head_answered {
                let head = self.head(url)?;
                head_answered = true;
                match extent(&head) {
                    Ok((_, total)) => bytes = total,
                    Err(fault) if head.status() == StatusCode::NOT_FOUND || is_busy(&head) => {
                        return Err(fault);
                    }
                    Err(_) => {}
                }
            }
            if bytes.is_none() {
                bytes = extent(&self.get(url, "0-0")?)?.1;
            }
            match bytes {
                Some(bytes) if is_table_size(bytes) => Ok(bytes),
                Some(bytes) => Err(absent(format!(
                    "no table has {bytes} bytes; it may be a page, or compressed"
                ))),
                None => Err(absent("the mirror does not give the size")),
            }
        })
    }

    /// Appends to `file` until it has all `bytes` of the table.
    pub fn complete(
        &self,
        url: &Address,
        bytes: u64,
        file: &mut Partial,
        progress: &mut Progress,
    ) -> anyhow::Result<()> {
        self.with_retries(url, self.retries, |advanced| {
            let before = file.len_bytes();
            let outcome = self.fetch_rest(url, bytes, file, progress);
            *advanced = file.len_bytes() > before;
            outcome
        })
    }

    fn fetch_rest(
        &self,
        url: &Address,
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
            return Err(Fault::Permanent(anyhow!("the reply is not the part that was asked for")));
        }
        progress.jump_to(offset);

        let mut body = response.take(bytes - offset);
        let most_bytes = self.limiter.as_ref().map_or(usize::MAX, Limiter::read_bytes);
        let mut buffer = vec![0; most_bytes.min(128 << 10)];
        while offset < bytes {
            let len = body.read(&mut buffer).map_err(transient)?;
            if len == 0 {
                return Err(transient(anyhow!("the reply ended after {offset} of {bytes} bytes")));
            }
            // A mirror that ignores Range sends again what we have.
            let known = (file.len_bytes() - offset).min(len as u64) as usize;
            file.append(&buffer[known..len]).map_err(Fault::Permanent)?;
            offset += len as u64;
            progress.advance(len as u64);
            self.limiter.iter().for_each(|limiter| limiter.pay_for(len));
        }
        // Only a body that has been read to its end gives its connection back.
        let _ = body.into_inner().read(&mut buffer);
        Ok(())
    }

    fn head(&self, url: &Address) -> Result<Response, Fault> {
        self.send(Method::HEAD, url, None)
    }

    fn get(&self, url: &Address, range: &str) -> Result<Response, Fault> {
        self.send(Method::GET, url, Some(range))
    }

    /// Every request goes through here, so that none is sent during a pause.
    fn send(&self, method: Method, url: &Address, range: Option<&str>) -> Result<Response, Fault> {
        self.pause.wait().map_err(Fault::Permanent)?;
        let response = self.client.send(method, url, range)?;
        let asked = retry_after(response.headers(), SystemTime::now());
        if let Some(time) = asked.filter(|_| is_transient(response.status())) {
            tracing::warn!("the mirror asks for a pause of {} s", time.as_secs());
            self.pause.extend(time);
        }
        if is_busy(&response) {
            self.pause.extend(FIRST_PAUSE);
        }
        Ok(response)
    }

    /// Repeats an attempt with growing pauses. An attempt sets its argument if it made progress
    /// before it failed. That resets the count, so a large file survives any number of broken
    /// connections.
    pub fn with_retries<T>(
        &self,
        url: &Address,
        retries: u32,
        mut attempt: impl FnMut(&mut bool) -> Result<T, Fault>,
    ) -> anyhow::Result<T> {
        let mut failures = 0;
        loop {
            let mut advanced = false;
            let error = match attempt(&mut advanced) {
                Ok(value) => {
                    self.abandoned_in_a_row.store(0, Relaxed);
                    return Ok(value);
                }
                Err(Fault::Permanent(error)) => return Err(error.context(url.to_string())),
                Err(Fault::Transient(error)) => error,
            };
            if advanced {
                failures = 0;
                self.abandoned_in_a_row.store(0, Relaxed);
            }
            if failures >= retries
                || self.abandoned_in_a_row.load(Relaxed) >= MAX_ABANDONED_IN_A_ROW
            {
                self.abandoned_in_a_row.fetch_add(1, Relaxed);
                return Err(error.context(url.to_string()));
            }
            let pause = (FIRST_PAUSE * (1 << failures.min(16))).min(LONGEST_PAUSE);
            if self.pause.left() > pause {
                tracing::warn!("{url}: {error:#}; trying again after the pause");
            } else {
                tracing::warn!("{url}: {error:#}; trying again in {pause:?}");
            }
            thread::sleep(pause);
            failures += 1;
        }
    }
}

fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..)
}

/// Whether a refusal is about the mirror's load, and not about this request.
fn is_busy(response: &Response) -> bool {
    matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
}

/// Where in the file a reply's body starts, and the size of the whole file if the reply gives it.
fn extent(response: &Response) -> Result<(u64, Option<u64>), Fault> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let status = response.status();
    let refusal = anyhow!("the mirror answered {status}");
    match status.as_u16() {
        200 => Ok((0, header("content-length").and_then(|value| value.parse().ok()))),
        206 => header("content-range")
            .and_then(|range| {
                let (start, rest) = range.strip_prefix("bytes ")?.split_once('-')?;
                Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
            })
            .ok_or(Fault::Permanent(refusal.context("no valid Content-Range"))),
        // A bucket that may not be listed answers 403 for what it lacks, but so may a rate limiter.
        403 => Err(Fault::Permanent(Absent { why: refusal.to_string(), is_doubtful: true }.into())),
        404 | 410 => Err(absent(refusal)),
        _ if is_transient(status) => Err(transient(refusal)),
        _ => Err(Fault::Permanent(refusal)),
    }
}
