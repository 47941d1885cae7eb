//! An answer as it goes on the wire, with the headers that let clients and proxies keep it.

use std::{mem, sync::OnceLock};

use bytes::Bytes;
use hyper::{
    StatusCode,
    header::{
        CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, HeaderMap, HeaderName, HeaderValue,
        VARY,
    },
};
use syzring_engine::TableName;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    body::{Body, Response},
    gzip, negotiate,
};
use crate::query::{
    document::{self, Format, unknown::WhyUnknown},
    missing,
    question::Answer,
};

/// A complete answer may be kept for a day. Tables never change, but an operator may add a source
/// of other distances.
const COMPLETE: HeaderValue = HeaderValue::from_static("public, max-age=86400");
/// An answer that lacks a table must be revalidated at each use, since the table may be added.
const INCOMPLETE: HeaderValue = HeaderValue::from_static("no-cache");
/// An answer from a table that is not sealed yet may turn out to be wrong.
const UNCHECKED: HeaderValue = HeaderValue::from_static("no-store");
const VARIES_BY: HeaderValue = HeaderValue::from_static("Accept, Accept-Encoding");
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const CBOR: HeaderValue = HeaderValue::from_static("application/cbor");
const WHY_UNKNOWN: HeaderName = HeaderName::from_static("why-unknown");

pub struct Encoded {
    format: Format,
    complete: bool,
    /// Whether it rests on a table that nothing has checked, so that nobody may keep it.
    pub unchecked: bool,
    /// Boxed, because most replies have none.
    pub why_unknown: Option<Box<WhyUnknown>>,
    pub missing_tables: Vec<TableName>,
    plain: Bytes,
    /// The hash of `plain`, for the `ETag`. Every server with the same tables gives the same tag.
    hash: u64,
    /// Made for the first client that asks for it.
    gzipped: OnceLock<Bytes>,
}

impl Encoded {
    /// If the reply will be `kept` in the cache, it is copied to a buffer without spare capacity.
    pub fn new(answer: &Answer, format: Format, kept: bool) -> Encoded {
        let plain = document::encode(answer, format);
        let plain = if kept { Bytes::copy_from_slice(&plain) } else { Bytes::from(plain) };
        let why_unknown = match answer {
            Answer::Probe(report) => WhyUnknown::new(report).map(Box::new),
            Answer::Mainline(_) => None,
        };
        let (complete, missing_tables) = (answer.is_complete(), missing::in_answer(answer));
        Encoded { complete, why_unknown, missing_tables, ..Encoded::changeable(plain, format) }
    }

    /// A document that a reload may change, so that it must be revalidated at each use.
    pub fn changeable(plain: Bytes, format: Format) -> Encoded {
        Encoded {
            format,
            complete: false,
            unchecked: false,
            why_unknown: None,
            missing_tables: Vec::new(),
            hash: xxh3_64(&plain),
            plain,
            gzipped: OnceLock::new(),
        }
    }

    /// The reply to a request with these headers. The request's header map is taken for the reply.
    pub fn respond(&self, request: &mut HeaderMap) -> Response {
        let gzip = self.plain.len() >= gzip::WORTHWHILE_BYTES && negotiate::wants_gzip(request);
        let etag = self.etag(gzip);
        let unchanged = negotiate::already_has(request, &etag);

        // hyper parses the next request into the reply's map, so one allocation serves them all.
        let mut response = Response::new(Body::EMPTY);
        let headers = response.headers_mut();
        mem::swap(headers, request);
        headers.clear();
        let keeping = if self.complete { COMPLETE } else { INCOMPLETE };
        headers.insert(CACHE_CONTROL, if self.unchecked { UNCHECKED } else { keeping });
        headers.insert(VARY, VARIES_BY);
        headers.insert(ETAG, etag);
        // A 304 has this header too: after a reload, the same document may be unknown for another
        // cause.
        if let Some(why) = &self.why_unknown {
            let list =
                HeaderValue::from_str(&why.list).expect("names of tables and moves are ASCII");
            headers.insert(WHY_UNKNOWN, list);
        }
        if unchanged {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return response;
        }
        headers.insert(CONTENT_TYPE, if self.format == Format::Json { JSON } else { CBOR });
        let bytes = if gzip {
            headers.insert(CONTENT_ENCODING, gzip::NAME);
            self.gzipped.get_or_init(|| gzip::compress(&self.plain).into_boxed_slice().into())
        } else {
            &self.plain
        };
        *response.body_mut() = Body::Whole(bytes.clone());
        response
    }

    /// A strong tag stands for exact bytes, so the compressed ones need their own.
    fn etag(&self, gzip: bool) -> HeaderValue {
        let hash = if gzip { !self.hash } else { self.hash };
        let mut tag = [b'"'; 18];
        for (place, digit) in tag[1..17].iter_mut().enumerate() {
            *digit = b"0123456789abcdef"[(hash >> (4 * place)) as usize & 15];
        }
        HeaderValue::from_bytes(&tag).expect("quotes and digits are valid in a header")
    }
}
