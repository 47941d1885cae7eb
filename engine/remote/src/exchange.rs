//! One request and its reply: redirects are followed, and the reply is checked before any of its
//! body is taken.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::{
    Client, Request, Response, StatusCode, Url,
    header::{self, HeaderMap, HeaderValue},
};
use syzring_files::catalog::MAX_REMOTE_READ_BYTES;

use crate::{failure::Failure, pace::retry_after};

const MAX_REDIRECTS: usize = 10;

/// Caddy's index page, the wordiest, takes under 5 MiB for all 3,022 tables.
const MAX_PAGE_BYTES: u64 = 32 << 20;

const IGNORES_RANGE: Failure = Failure::Misbehaves("ignores Range, and would send the whole file");
const TOO_MUCH: Failure = Failure::Misbehaves("sends far more than was asked for");

/// A successful reply.
pub struct Reply {
    /// Where it came from in the end.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Sends a request, and returns a successful reply as soon as its headers have come. Calls `pause`
/// if the host asks for one.
pub async fn open(
    client: &Client,
    request: &Request,
    pause: impl FnOnce(Duration),
) -> Result<Response, Failure> {
    let response = follow(client, request).await?;
    let status = response.status();
    if !status.is_success() {
        let is_changed = status == StatusCode::PRECONDITION_FAILED;
        let failure = if is_changed { Failure::Changed } else { Failure::Status(status) };
        let asked = retry_after(response.headers(), SystemTime::now());
        asked.filter(|_| failure.is_transient()).map(pause);
        return Err(failure);
    }
    Ok(response)
}

/// Takes the whole of a reply to a request for a page, or for a short range.
pub async fn take_body(request: &Request, mut response: Response) -> Result<Reply, Failure> {
    let (range, status) = (request.headers().get(header::RANGE), response.status());
    check(&response, range.is_some()).map_err(Failure::Misbehaves)?;

    let is_whole_file = range.is_some() && status != StatusCode::PARTIAL_CONTENT;
    let (limit, excess) = match range {
        Some(range) if is_whole_file => (covered_bytes(range).unwrap_or(0), IGNORES_RANGE),
        Some(_) => (MAX_REMOTE_READ_BYTES, TOO_MUCH),
        None => (MAX_PAGE_BYTES, TOO_MUCH),
    };
    let (announced, mut body) = (response.content_length().unwrap_or(0), Vec::new());
    while announced.max(body.len() as u64) <= limit {
        let Some(chunk) = response.chunk().await? else {
            let (url, headers) = (response.url().clone(), response.headers().clone());
            let reply = Reply { url, status, headers, body: body.into() };
            return if is_whole_file { as_range(reply).ok_or(IGNORES_RANGE) } else { Ok(reply) };
        };
        body.extend_from_slice(&chunk);
    }
    Err(excess)
}

/// The size of the largest file that lies wholly within a `Range`.
fn covered_bytes(range: &HeaderValue) -> Option<u64> {
    range.to_str().ok()?.strip_prefix("bytes=0-")?.parse::<u64>().ok()?.checked_add(1)
}

/// Turns a reply with a whole file into one with the range that covers it. actix-files and Backblaze
/// answer such a range with 200, and object_store insists on 206.
fn as_range(mut reply: Reply) -> Option<Reply> {
    let bytes = reply.body.len();
    let whole = HeaderValue::try_from(format!("bytes 0-{}/{bytes}", bytes.checked_sub(1)?)).ok()?;
    let claimed = reply.headers.insert(header::CONTENT_RANGE, whole.clone());
    // A body that ends only with its connection may have been cut short.
    let has_end = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
        .iter()
        .any(|name| reply.headers.contains_key(name));
    reply.status = StatusCode::PARTIAL_CONTENT;
    (has_end && claimed.is_none_or(|claimed| claimed == whole)).then_some(reply)
}

async fn follow(client: &Client, first: &Request) -> Result<Response, Failure> {
    let mut url = first.url().clone();
    for _ in 0..=MAX_REDIRECTS {
        let mut request = first.try_clone().expect("our requests have no streamed bodies");
        if url.origin() != first.url().origin() {
            // Any other header may be a credential.
            let harmless =
                [header::ACCEPT, header::ACCEPT_ENCODING, header::IF_MATCH, header::RANGE];
            let copy = |name| Some((first.headers().get(&name)?.clone(), name));
            let headers = harmless.into_iter().filter_map(copy).map(|(value, name)| (name, value));
            *request.headers_mut() = headers.collect();
        }
        *request.url_mut() = url.clone();
        let response = client.execute(request).await?;
        let Some(next) = redirection(&url, &response)? else {
            return Ok(response);
        };
        url = next;
        // Only a body that has been read to its end gives its connection back.
        if response.content_length().is_some_and(|bytes| bytes <= 4096) {
            response.bytes().await?;
        }
    }
    Err(Failure::Misbehaves("redirects too often"))
}

/// Where a reply from `url` redirects to, if it does. HTTPS is never given up.
fn redirection(url: &Url, response: &Response) -> Result<Option<Url>, Failure> {
    let location = response.headers().get(header::LOCATION);
    let Some(location) = location.filter(|_| response.status().is_redirection()) else {
        return Ok(None);
    };
    match url.join(&String::from_utf8_lossy(location.as_bytes())) {
        Ok(next) if [url.scheme(), "https"].contains(&next.scheme()) => Ok(Some(next)),
        _ => Err(Failure::Misbehaves("redirects to an invalid address, or from HTTPS to HTTP")),
    }
}

/// Says what the host does wrong, if a reply's headers show it.
fn check(response: &Response, is_range: bool) -> Result<(), &'static str> {
    let header = |name| response.headers().get(name).map(|it| it.as_bytes().to_ascii_lowercase());
    if header(header::CONTENT_ENCODING).is_some_and(|it| !it.is_empty() && it != b"identity") {
        Err("sends a compressed body, although it was asked not to")
    } else if is_range
        && header(header::CONTENT_TYPE).is_some_and(|it| it.starts_with(b"text/html"))
    {
        Err("sends an HTML page in place of the file")
    } else if is_range && response.content_length() == Some(0) {
        Err("sends an empty file")
    } else {
        Ok(())
    }
}
