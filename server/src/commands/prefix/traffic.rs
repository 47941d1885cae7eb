//! Which endgames a sample of requests looks up.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, ensure};
use shakmaty::Position;
use syzring_engine::{Variant, internals::Material};

use crate::query::position::{AnyPosition, with_position};

pub type Traffic = HashMap<(Variant, Material), u64>;

/// Counts a lookup for each position in a file, and one for each of its legal moves.
pub fn count(path: &Path) -> anyhow::Result<Traffic> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut traffic = Traffic::new();
    for line in BufReader::new(File::open(path).with_context(unreadable)?).split(b'\n') {
        let line = line.with_context(unreadable)?;
        let Some(position) = position_in(&String::from_utf8_lossy(&line)) else { continue };
        for material in with_position!(&position, |position| materials(position)) {
            *traffic.entry((position.variant(), material)).or_default() += 1;
        }
    }
    ensure!(!traffic.is_empty(), "{} has no positions that tables could hold", path.display());
    Ok(traffic)
}

/// A FEN by itself, or a request's path as any access log has it.
fn position_in(line: &str) -> Option<AnyPosition> {
    let Some((path, rest)) = line.split_once('?').filter(|(_, rest)| rest.contains("fen=")) else {
        return AnyPosition::parse(Variant::Standard, line.as_bytes()).ok();
    };
    let route = path.trim_end_matches("/mainline").rsplit('/').next()?;
    let variant = Variant::ALL.iter().find(|variant| variant.name() == route)?;
    let query = rest.split([' ', '"']).next()?;
    let (_, fen) = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "fen")?;
    AnyPosition::parse(*variant, fen.as_bytes()).ok()
}

fn materials<P: Position + Clone>(position: &P) -> Vec<Material> {
    if position.board().occupied().count() > Material::MAX_PIECES + 1 {
        return Vec::new();
    }
    let after = position.legal_moves().into_iter().map(|mv| {
        let mut after = position.clone();
        after.play_unchecked(mv);
        after
    });
    after.chain([position.clone()]).map(|it| Material::of(it.board()).normalized()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_found_in_lists_and_logs() {
        let variant = |line| position_in(line).map(|position| position.variant());
        assert_eq!(variant("8/8/8/8/8/4k3/8/5K1Q w - - 0 1\r"), Some(Variant::Standard));
        let nginx =
            r#"::1 - - "GET /atomic/mainline?x=1&fen=8/8/8/8/8/4k3/8/5K1Q%20w HTTP/1.1" 200"#;
        assert_eq!(variant(nginx), Some(Variant::Atomic));
        let ours = r#"{"path":"/antichess?fen=8/8/8/8/8/4k3/8/5K1Q_w","status":200}"#;
        assert_eq!(variant(ours), Some(Variant::Antichess));
        assert_eq!(variant(r#"::1 - - "GET /monitor HTTP/1.1" 200"#), None);
    }
}
