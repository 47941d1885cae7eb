//! A web mirror as `download` uses it: for the names, the sizes and the bytes of its files.
//!
//! Every call blocks, and any number of threads may call at once.

use std::{
    collections::VecDeque,
    io,
    num::{NonZeroU64, NonZeroUsize},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{Method, Response, StatusCode, header};
use syzring_files::{catalog::precedence, sync::Mutex};

use crate::{
    address::Address,
    background::Background,
    client::proxy_for,
    config::HostRules,
    connections::Connection,
    failure::Failure,
    host::{Host, Tries},
    pace::Rate,
    pages,
    transport::Transport,
};

/// Under a limit on bandwidth, this much idle time is made up for, and the bytes for this much time
/// are taken at once.
const SLICE: Duration = Duration::from_millis(100);

/// A mistyped address should fail within seconds, however many retries a transfer gets.
const RETRIES_TO_REACH: u32 = 3;

pub struct Mirror {
    transport: Transport,
    background: Background,
    /// In bytes. All transfers share it.
    bandwidth: Option<Mutex<Rate>>,
    slice_bytes: usize,
}

/// A request that has failed for good, or has used up its tries.
#[derive(Debug, thiserror::Error)]
#[error("{subject}: {failure}")]
pub struct MirrorError {
    /// The address without its login, and any proxy that may be at fault.
    subject: String,
    failure: Failure,
}

impl MirrorError {
    /// The status with which the mirror has refused, if it has.
    pub fn status(&self) -> Option<u16> {
        let Failure::Status(status) = self.failure else { return None };
        Some(status.as_u16())
    }

    /// Whether it says nothing about what the mirror has.
    pub fn is_transient(&self) -> bool {
        self.failure.is_transient()
    }
}

impl Mirror {
    /// Connects to nothing yet. A request is repeated until it has failed `retries` more times
    /// without getting any further.
    ///
    /// # Errors
    ///
    /// If `SYZRING_LOGINS` or the proxy's address is invalid, or no thread can be started.
    pub fn new(
        folder: Address,
        connections: NonZeroUsize,
        retries: u32,
        bytes_per_second: Option<NonZeroU64>,
    ) -> io::Result<Mirror> {
        let host = Host::new(folder.host_name(), HostRules::for_downloads(connections, retries))?;
        let bytes_per_second = bytes_per_second.map(|rate| rate.get() as f64);
        Ok(Mirror {
            transport: Transport::new(Arc::new(host), folder.with_known_login()?),
            background: Background::start()?,
            // Nothing is saved up at the start, so the limit also holds for a short run.
            bandwidth: bytes_per_second
                .map(|rate| Mutex::new(Rate::new(rate, SLICE, Instant::now() + SLICE))),
            slice_bytes: bytes_per_second
                .map_or(usize::MAX, |rate| (rate * SLICE.as_secs_f64()).ceil() as usize),
        })
    }

    /// The folder within which all paths are.
    pub fn address(&self) -> &Address {
        &self.transport.address
    }

    /// The paths of the files on its index pages. Of two with one name, the later is to be used.
    ///
    /// # Errors
    ///
    /// If it has no such pages, or one is out of reach.
    pub fn list(&self) -> Result<Vec<String>, MirrorError> {
        let listing = self.background.block_on(pages::list(&self.transport));
        let (contents, _) = listing.map_err(|failure| error(self.address(), failure))?;
        let mut paths = Vec::from_iter(contents.into_keys());
        paths.sort_by(|one, other| precedence(one, other));
        Ok(paths)
    }

    /// Asks about a file only to see that anything answers.
    ///
    /// # Errors
    ///
    /// If nothing does.
    pub fn check_reachable(&self, path: &str) -> Result<(), MirrorError> {
        self.with_retries(path, RETRIES_TO_REACH, async |file, tries| {
            match self.open(Method::HEAD, file, None, tries).await {
                Ok(_) | Err(Failure::Status(_)) => Ok(()),
                Err(failure) => Err(failure),
            }
        })
    }

    /// A file's size, if the mirror gives it.
    ///
    /// # Errors
    ///
    /// If the mirror refuses, or is out of reach.
    pub fn size(&self, path: &str) -> Result<Option<u64>, MirrorError> {
        // Not every server takes HEAD, or gives a length for it. After one answer to that, GET is used.
        let mut has_answered_head = false;
        self.with_retries(path, u32::MAX, async |file, tries| {
            if !has_answered_head {
                let head = self.open(Method::HEAD, file, None, tries).await;
                has_answered_head = matches!(head, Ok(_) | Err(Failure::Status(_)));
                match head.map(|(response, _)| extent(&response)) {
                    Ok(Ok((_, Some(bytes)))) => return Ok(Some(bytes)),
                    Ok(_) => {}
                    Err(Failure::Status(status)) if !matches!(status.as_u16(), 404 | 429 | 503) => {
                    }
                    Err(failure) => return Err(failure),
                }
            }
            let (response, _) = self.open(Method::GET, file, Some("bytes=0-0"), tries).await?;
            Ok(extent(&response)?.1)
        })
    }

    /// Hands `store` some `parts` of a file, piece by piece with each one's offset. They must be in
    /// order and apart. Each takes a request, unless the mirror ignores `Range`: then one serves all.
    ///
    /// # Errors
    ///
    /// If the mirror refuses, is out of reach or has a file of another size, or if `store` fails.
    pub fn fetch<E: From<MirrorError>>(
        &self,
        path: &str,
        file_bytes: u64,
        parts: impl IntoIterator<Item = Range<u64>>,
        mut store: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut lacking = VecDeque::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
        while !lacking.is_empty() {
            self.with_retries(path, u32::MAX, async |file, tries| {
                let Range { start, end } = lacking[0];
                let last = if end < file_bytes { (end - 1).to_string() } else { String::new() };
                let range = format!("bytes={start}-{last}");
                let (reply, _connection) =
                    self.open(Method::GET, file, Some(&range), tries).await?;
                let outcome = self.receive(reply, file_bytes, &mut lacking, &mut store).await;
                // A large file survives any number of broken connections.
                if lacking.front().is_none_or(|part| part.start > start) {
                    self.transport.host.note_progress(tries);
                }
                outcome
            })??;
        }
        Ok(())
    }

    /// Takes the body of a reply to a request for the first `lacking` part. The outer error is the
    /// mirror's, and the inner one that of `store`.
    async fn receive<E>(
        &self,
        mut response: Response,
        file_bytes: u64,
        lacking: &mut VecDeque<Range<u64>>,
        store: &mut impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>, Failure> {
        let ((mut offset, claimed_bytes), start) = (extent(&response)?, lacking[0].start);
        if claimed_bytes.is_some_and(|bytes| bytes != file_bytes) {
            return Err(Failure::Misbehaves("now gives the file another size"));
        } else if offset > start {
            return Err(Failure::Misbehaves("does not send the part that was asked for"));
        } else if offset < start {
            // The progress stands still meanwhile, perhaps for hours.
            let (mirror, bytes) = (self.address(), start - offset);
            tracing::warn!("{mirror} ignores Range, and first sends {bytes} bytes again");
        }
        let is_whole_file = response.status() == StatusCode::OK;
        let end = lacking[if is_whole_file { lacking.len() - 1 } else { 0 }].end;
        while offset < end {
            let chunk = response.chunk().await?;
            let chunk = chunk.ok_or_else(|| Failure::Connection("the reply ended early".into()))?;
            for slice in chunk.chunks(self.slice_bytes) {
                let slice_end = offset + slice.len() as u64;
                while let Some(part) = lacking.front_mut().filter(|part| part.start < slice_end) {
                    let stop = part.end.min(slice_end);
                    let piece = &slice[(part.start - offset) as usize..(stop - offset) as usize];
                    if let Err(error) = store(part.start, piece) {
                        return Ok(Err(error));
                    }
                    part.start = stop;
                    if part.is_empty() {
                        lacking.pop_front();
                    }
                }
                offset = slice_end;
                self.pay_for(slice.len()).await;
            }
        }
        // Only a body that has been read to its end gives its connection back.
        let _ = response.chunk().await;
        Ok(Ok(()))
    }

    /// Waits until bytes that have been read are due. Meanwhile TCP holds back the mirror.
    async fn pay_for(&self, bytes: usize) {
        let wait = self.bandwidth.as_ref().map(|it| it.lock().book(bytes, Instant::now()));
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
    }

    async fn open(
        &self,
        method: Method,
        file: &Address,
        range: Option<&str>,
        tries: &Tries,
    ) -> Result<(Response, Connection<'_>), Failure> {
        let host = &self.transport.host;
        let mut request = host.client.request(method, file.url().clone());
        if let Some(range) = range {
            request = request.header(header::RANGE, range);
        }
        host.open(&self.transport.complete(request)?, tries).await
    }

    /// Repeats an attempt by the host's rules, but at most `most_retries` times in a row.
    fn with_retries<T>(
        &self,
        path: &str,
        most_retries: u32,
        mut attempt: impl AsyncFnMut(&Address, &mut Tries) -> Result<T, Failure>,
    ) -> Result<T, MirrorError> {
        let (host, file) = (&self.transport.host, self.address().join(path));
        let mut tries = host.tries(most_retries);
        self.background.block_on(async {
            loop {
                let outcome = attempt(&file, &mut tries).await;
                if !host.wait_to_retry(&mut tries, file.url(), outcome.as_ref().err()).await {
                    return outcome.map_err(|failure| error(&file, failure));
                }
            }
        })
    }
}

fn error(address: &Address, failure: Failure) -> MirrorError {
    let is_unanswered = matches!(failure, Failure::Connection(_) | Failure::Silent);
    let subject = match proxy_for(address.url()).filter(|_| is_unanswered) {
        Some(proxy) => format!("{address}, through the proxy {proxy}"),
        None => address.to_string(),
    };
    MirrorError { subject, failure }
}

/// Where in the file a reply's body starts, and the size of the whole file if the reply gives it.
fn extent(response: &Response) -> Result<(u64, Option<u64>), Failure> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let range = || {
        let (start, rest) =
            header(header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('-')?;
        Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
    };
    match response.status() {
        StatusCode::OK => Ok((0, header(header::CONTENT_LENGTH).and_then(|it| it.parse().ok()))),
        StatusCode::PARTIAL_CONTENT => {
            range().ok_or(Failure::Misbehaves("gives no valid Content-Range"))
        }
        status => Err(Failure::Status(status)),
    }
}
