//! What a request's headers ask of the reply: its format, its compression, and whether the client
//! already has it.

use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, IF_NONE_MATCH};

use crate::query::document::Format;

/// The format with the highest `q`, or `None` if `Accept` allows neither.
///
/// Of two with the same `q`, one that is named beats a wildcard, and then the earlier wins.
pub fn format(headers: &HeaderMap) -> Option<Format> {
    if items(headers, ACCEPT).next().is_none() {
        return Some(Format::Json);
    }
    let json = preference(headers, ACCEPT, &["*/*", "application/*", "application/json"]);
    let cbor = preference(headers, ACCEPT, &["*/*", "application/*", "application/cbor"]);
    let best = if cbor > json { Format::Cbor } else { Format::Json };
    (json.max(cbor).thousandths > 0).then_some(best)
}

/// Whether the client takes gzip, and does not prefer the plain bytes.
pub fn wants_gzip(headers: &HeaderMap) -> bool {
    let gzip = preference(headers, ACCEPT_ENCODING, &["*", "x-gzip", "gzip"]).thousandths;
    gzip > 0 && gzip >= preference(headers, ACCEPT_ENCODING, &["identity"]).thousandths
}

/// Whether `If-None-Match` names `etag`. Proxies weaken tags, so `W/` makes no difference.
pub fn already_has(headers: &HeaderMap, etag: &HeaderValue) -> bool {
    items(headers, IF_NONE_MATCH).any(|tag| tag == "*" || tag.trim_start_matches("W/") == etag)
}

/// How much a client wants something. Greater is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Preference {
    thousandths: u16,
    specificity: usize,
    earliness: usize,
}

/// How much `header` asks for one thing. `names` are the names that match that thing, from the
/// widest wildcard to the most specific, and the most specific match decides.
fn preference(headers: &HeaderMap, header: HeaderName, names: &[&str]) -> Preference {
    let matching = items(headers, header).enumerate().filter_map(|(index, item)| {
        let mut parts = item.split(';').map(str::trim_ascii);
        let name = parts.next()?;
        let specificity = names.iter().position(|known| known.eq_ignore_ascii_case(name))?;
        let q = parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('='));
        let q = q.and_then(|q| q.parse::<f32>().ok()).unwrap_or(1.0);
        let thousandths = (q.min(1.0) * 1000.0).round() as u16;
        Some(Preference { thousandths, specificity, earliness: usize::MAX - index })
    });
    matching.max_by_key(|found| (found.specificity, found.thousandths)).unwrap_or_default()
}

/// The items of a comma-separated header, over all its lines.
fn items(headers: &HeaderMap, header: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(header).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim_ascii).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(name: HeaderName, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
    }

    #[test]
    fn the_highest_q_chooses_the_format() {
        for (accept, expected) in [
            ("", Some(Format::Json)),
            ("*/*", Some(Format::Json)),
            ("text/html,application/xml;q=0.9,*/*;q=0.8", Some(Format::Json)),
            ("Application/CBOR", Some(Format::Cbor)),
            ("*/*, application/cbor", Some(Format::Cbor)),
            ("application/cbor, application/json", Some(Format::Cbor)),
            ("application/cbor;q=0.5, application/json; charset=utf-8", Some(Format::Json)),
            ("application/json;q=0, */*", Some(Format::Cbor)),
            ("application/json;q=0", None),
            ("text/html", None),
        ] {
            assert_eq!(format(&header(ACCEPT, accept)), expected, "{accept}");
        }
    }

    #[test]
    fn gzip_must_be_asked_for() {
        for (accept, expected) in [
            ("gzip, deflate, br", true),
            ("*", true),
            ("br", false),
            ("*, gzip;q=0", false),
            ("gzip;q=0.5, identity", false),
        ] {
            assert_eq!(wants_gzip(&header(ACCEPT_ENCODING, accept)), expected, "{accept}");
        }
    }

    #[test]
    fn tags_compare_weakly() {
        let etag = HeaderValue::from_static("\"a\"");
        for (tags, expected) in [("\"b\", W/\"a\"", true), ("*", true), ("\"a-gzip\"", false)] {
            assert_eq!(already_has(&header(IF_NONE_MATCH, tags), &etag), expected, "{tags}");
        }
    }
}
