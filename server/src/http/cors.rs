//! Lets pages from other origins read our replies. Off by default, because browsers reject the
//! header if a proxy adds it a second time.

use std::str::FromStr;

use hyper::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, HeaderMap, HeaderName, HeaderValue,
    ORIGIN, VARY,
};

const TIMING_ALLOW_ORIGIN: HeaderName = HeaderName::from_static("timing-allow-origin");

/// `*`, or a scheme and a host as a browser sends them.
#[derive(Clone, Debug)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Origin, &'static str> {
        let text = text.trim_end_matches('/').to_ascii_lowercase();
        let is_host = |host: &str| !host.contains(['/', ',', ' ', '*']);
        let valid = text == "*" || text.split_once("://").is_some_and(|(_, host)| is_host(host));
        let origin = HeaderValue::try_from(text).ok().filter(|_| valid);
        origin.map(Origin).ok_or("expected * or one origin such as https://example.org")
    }
}

/// The origins that are allowed. There is at least one.
pub struct Cors(Vec<Origin>);

impl Cors {
    pub fn new(mut origins: Vec<Origin>) -> Option<Cors> {
        if let Some(any) = origins.iter().find(|origin| origin.0 == "*") {
            origins = vec![any.clone()];
        }
        (!origins.is_empty()).then_some(Cors(origins))
    }

    /// The origin to name in the reply to a request with these headers.
    pub fn allowed_origin(&self, request: &HeaderMap) -> Option<&Origin> {
        match self.0.as_slice() {
            // Sent to everybody, so that caches need only one copy of a reply.
            [only] => Some(only),
            several => several.iter().find(|origin| request.get(ORIGIN) == Some(&origin.0)),
        }
    }

    pub fn add_headers(&self, allowed: Option<&Origin>, reply: &mut HeaderMap) {
        if self.0.len() > 1 {
            reply.append(VARY, HeaderValue::from_static("Origin"));
        }
        if let Some(Origin(origin)) = allowed {
            reply.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            reply.insert(TIMING_ALLOW_ORIGIN, origin.clone());
            let exposed = HeaderValue::from_static("ETag, Server-Timing, Why-Unknown");
            reply.insert(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        }
    }
}

/// What a preflight request is told about a route that takes `methods`.
pub fn preflight_headers(methods: &'static str) -> HeaderMap {
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, methods),
        // The wildcard covers every header except `Authorization`.
        (ACCESS_CONTROL_ALLOW_HEADERS, "*, Authorization"),
        (ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
}
