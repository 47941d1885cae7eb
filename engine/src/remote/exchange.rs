//! One request and its reply: redirects are followed, and the reply is checked before any of its
//! body is taken.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::{
    Client, Request, Response, StatusCode, Url,
    header::{self, HeaderMap},
};

use super::{Failure, pace::retry_after};
use crate::catalog::MAX_REMOTE_READ_BYTES;

const MAX_REDIRECTS: usize = 10;

/// Caddy's index page, the wordiest, takes under 5 MiB for all 3,022 tables.
const MAX_PAGE_BYTES: u64 = 32 << 20;

/// A successful reply.
pub struct Reply {
    /// Where it came from in the end.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Sends a request, and calls `pause` if the host asks for one.
pub async fn exchange(
    client: &Client,
    request: &Request,
    pause: impl FnOnce(Duration),
) -> Result<Reply, Failure> {
    let mut response = follow(client, request).await?;
    let status = response.status();
    if !status.is_success() {
        let is_changed = status == StatusCode::PRECONDITION_FAILED;
        let failure = if is_changed { Failure::Changed } else { Failure::Status(status) };
        let asked = retry_after(response.headers(), SystemTime::now());
        asked.filter(|_| failure.is_transient()).map(pause);
        return Err(failure);
    }
    let is_range = request.headers().contains_key(header::RANGE);
    check(&response, is_range).map_err(Failure::Misbehaves)?;

    let limit = if is_range { MAX_REMOTE_READ_BYTES } else { MAX_PAGE_BYTES };
    let (announced, mut body) = (response.content_length().unwrap_or(0), Vec::new());
    while announced.max(body.len() as u64) <= limit {
        let Some(chunk) = response.chunk().await? else {
            let (url, headers) = (response.url().clone(), response.headers().clone());
            return Ok(Reply { url, status, headers, body: body.into() });
        };
        body.extend_from_slice(&chunk);
    }
    Err(Failure::Misbehaves("sends far more than was asked for"))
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
        let location = response.headers().get(header::LOCATION);
        let Some(location) = location.filter(|_| response.status().is_redirection()) else {
            return Ok(response);
        };
        let next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
        url = (next.filter(|next| [url.scheme(), "https"].contains(&next.scheme())))
            .ok_or(Failure::Misbehaves("redirects to an invalid address, or from HTTPS to HTTP"))?;
        // Only a body that has been read to its end gives its connection back.
        if response.content_length().is_some_and(|bytes| bytes <= 4096) {
            response.bytes().await?;
        }
    }
    Err(Failure::Misbehaves("redirects too often"))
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
    } else if is_range && response.status() != StatusCode::PARTIAL_CONTENT {
        Err("ignores Range, and would send the whole file")
    } else {
        Ok(())
    }
}
