//! The FEN in a link to an analysis board, an editor or an API.

use percent_encoding::percent_decode;
use syzring_engine::Variant;

use super::{
    beside::{self, Meaning, ReadPosition},
    bytes::looks_like_position,
    error::BadRecord,
    variant,
};

/// The FEN in a link's `fen` parameter, straight after its `?` or at the end of its path, and the
/// variant that it names.
pub fn fen_in(
    link: &[u8],
    default: Variant,
    read: ReadPosition,
) -> Option<Result<(Vec<u8>, Variant), BadRecord>> {
    let link = link.split(|byte| b"#\"<>)".contains(byte)).find(|it| looks_like_position(it))?;
    let (path, query) = link.split_at(memchr::memchr(b'?', link).unwrap_or(link.len()));
    let mut parameters = Vec::from_iter(form_urlencoded::parse(query.get(1..).unwrap_or_default()));
    let path = Vec::from_iter(percent_decode(path));
    let has_fen = |key: &str| key == "fen" || looks_like_position(key.as_bytes());
    let (folders, fen) = match parameters.iter().position(|(key, _)| has_fen(key)) {
        Some(at) => {
            let (key, value) = parameters.remove(at);
            (&path[..], if key == "fen" { value } else { key }.into_owned().into_bytes())
        }
        None => {
            let board = memchr::memrchr_iter(b'/', &path).nth(7)?;
            (&path[..board], path[board + 1..].to_vec())
        }
    };
    let in_path = folders.split(|&byte| byte == b'/').filter_map(variant::known).next_back();
    let others = parameters.iter().map(|(key, it)| (Meaning::of(key.as_bytes()), it.as_bytes()));
    let found = in_path
        .unwrap_or(Ok(default))
        .and_then(|it| beside::complete(fen.into(), others, it, read));
    Some(found.map(|(fen, variant)| (fen.into_owned(), variant)))
}
