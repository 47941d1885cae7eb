//! The FEN in a link to an analysis board, an editor or an API.

use percent_encoding::percent_decode;
use syzring_engine::Variant;

use super::{BadRecord, line::looks_like_position, variant};

/// The FEN in a link's `fen` parameter or at the end of its path, and the variant that it names.
pub fn fen_in(link: &[u8], default: Variant) -> Option<(Vec<u8>, Result<Variant, BadRecord>)> {
    let link = link.split(|byte| b"#\"<>)".contains(byte)).find(|it| looks_like_position(it))?;
    let (path, query) = link.split_at(memchr::memchr(b'?', link).unwrap_or(link.len()));
    let parameter = |name| {
        let mut pairs = form_urlencoded::parse(query.get(1..)?);
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned().into_bytes())
    };
    let path = Vec::from_iter(percent_decode(path));
    let (folders, fen) = match parameter("fen") {
        Some(fen) => (&path[..], fen),
        None => {
            let board = memchr::memrchr_iter(b'/', &path).nth(7)?;
            (&path[..board], path[board + 1..].to_vec())
        }
    };
    let named = match parameter("variant") {
        Some(name) => Some(variant::named(&name).unwrap_or_else(|| Err(variant::no_tables(&name)))),
        None => folders.split(|&byte| byte == b'/').filter_map(variant::named).next_back(),
    };
    Some((fen, named.unwrap_or(Ok(default))))
}
