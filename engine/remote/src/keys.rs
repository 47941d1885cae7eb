//! The keys in a bucket's listing that object_store cannot take.
//!
//! S3 allows any key. object_store fails a whole page for one with `//`, `..` or a control character,
//! and strips a slash from either end, so that it would ask for another object.

use object_store::path::Path;
use quick_xml::escape::unescape;
use syzring_files::catalog::is_catalog_file;

/// Empties those keys in a page of a listing. XML has no `<` in its text, so tags are easily found.
pub fn without_odd_keys(page: &str) -> String {
    let mut kept = String::with_capacity(page.len());
    for part in page.split_inclusive("</Key>") {
        match part.strip_suffix("</Key>").and_then(|part| part.rsplit_once("<Key>")) {
            Some((before, key)) if !is_plain(key) => {
                if key.rsplit('/').next().is_some_and(is_catalog_file) {
                    tracing::warn!("{key:?} is left out, because its key is not a plain path");
                }
                kept.extend([before, "<Key></Key>"]);
            }
            _ => kept.push_str(part),
        }
    }
    kept
}

fn is_plain(key: &str) -> bool {
    unescape(key).is_ok_and(|key| Path::parse(&key).is_ok_and(|path| path.as_ref() == key))
}
