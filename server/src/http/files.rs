//! The page at `/` and the OpenAPI document: files that are part of the binary.

use bytes::Bytes;
use hyper::{
    StatusCode,
    header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HeaderMap, HeaderValue,
        X_CONTENT_TYPE_OPTIONS,
    },
};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    body::{Body, Response},
    negotiate,
};

/// The page's content security policy: it loads nothing from another origin, runs nothing inline,
/// and never takes a string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

#[derive(Debug, PartialEq, Eq)]
pub struct File {
    name: &'static str,
    pub text: &'static str,
}

macro_rules! file_in {
    ($folder:literal, $name:literal) => {
        File { name: $name, text: include_str!(concat!($folder, $name)) }
    };
}

pub static OPENAPI: File = file_in!("./", "openapi.json");
pub static PAGE: File = file_in!("../../page/", "index.html");
static ASSETS: [File; 24] = [
    file_in!("../../page/assets/", "address.js"),
    file_in!("../../page/assets/", "api.js"),
    file_in!("../../page/assets/", "board.js"),
    file_in!("../../page/assets/", "dom.js"),
    file_in!("../../page/assets/", "editor.js"),
    file_in!("../../page/assets/", "explorer.js"),
    file_in!("../../page/assets/", "failures.js"),
    file_in!("../../page/assets/", "game.js"),
    file_in!("../../page/assets/", "gaps.js"),
    file_in!("../../page/assets/", "gestures.js"),
    file_in!("../../page/assets/", "icon.svg"),
    file_in!("../../page/assets/", "input.js"),
    file_in!("../../page/assets/", "keys.js"),
    file_in!("../../page/assets/", "line-view.js"),
    file_in!("../../page/assets/", "line.js"),
    file_in!("../../page/assets/", "main.js"),
    file_in!("../../page/assets/", "move-list.js"),
    file_in!("../../page/assets/", "mover.js"),
    file_in!("../../page/assets/", "position.js"),
    file_in!("../../page/assets/", "question.js"),
    file_in!("../../page/assets/", "results.js"),
    file_in!("../../page/assets/", "style.css"),
    file_in!("../../page/assets/", "summary.js"),
    file_in!("../../page/assets/", "words.js"),
];

impl File {
    pub fn asset(name: &str) -> Option<&'static File> {
        ASSETS.iter().find(|asset| asset.name == name)
    }

    pub fn respond(&self, request: &HeaderMap) -> Response {
        let etag = format!("\"{:016x}\"", xxh3_64(self.text.as_bytes()));
        let etag = HeaderValue::try_from(etag).expect("quotes and digits are valid in a header");
        let mut response = Response::new(Body::EMPTY);
        if negotiate::already_has(request, &etag) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
        } else {
            *response.body_mut() = Body::Whole(Bytes::from_static(self.text.as_bytes()));
        }
        let headers = response.headers_mut();
        headers.insert(ETAG, etag);
        // Browsers must revalidate at each use, or after an upgrade they would mix old files with
        // new.
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(self.media_type()));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        response
    }

    fn media_type(&self) -> &'static str {
        match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "application/json",
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn every_file_of_the_page_is_served() {
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/page/assets")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert!(File::asset(&name).is_some(), "{name}");
        }
    }
}
