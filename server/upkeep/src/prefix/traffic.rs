//! Which endgames a sample of requests looks up.

use std::{collections::HashMap, path::Path};

use anyhow::ensure;
use shakmaty::Position;
use syzring_engine::Variant;
use syzring_positions::access_log::{Asked, read_traffic};
use syzring_syzygy::table::Material;

/// How many lookups each endgame gets.
pub type Traffic = HashMap<(Variant, Material), u64>;

/// Counts a lookup for each position in a file, and one for each of its legal moves.
pub fn count(path: &Path) -> anyhow::Result<Traffic> {
    let mut traffic = Traffic::new();
    read_traffic(path, Variant::Standard, |Asked { variant, position, .. }| {
        for material in materials(&position) {
            *traffic.entry((variant, material)).or_default() += 1;
        }
    })?;
    ensure!(!traffic.is_empty(), "{} has no positions that tables could hold", path.display());
    Ok(traffic)
}

/// The endgames of a position and of the position after each move.
fn materials<P: Position + Clone>(position: &P) -> Vec<Material> {
    // With one piece more than the tables have, a capture still leads into them.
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
    fn a_position_and_each_of_its_moves_count_in_their_own_variant() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = [
            // Black has two moves, one of which takes the rook.
            "kR6/8/8/8/8/8/8/7K b - - 0 1",
            // In antichess, the capture is the only legal move.
            r#"{"path":"/antichess?fen=kR6/8/8/8/8/8/8/7K_b","status":200}"#,
            r#"::1 - - "GET /monitor HTTP/1.1" 200"#,
        ];
        std::fs::write(&file, lines.join("\n")).unwrap();
        let expected = [
            (Variant::Standard, "KRvK", 2),
            (Variant::Standard, "KvK", 1),
            (Variant::Antichess, "KRvK", 1),
            (Variant::Antichess, "KvK", 1),
        ];
        let expected = expected
            .map(|(variant, name, lookups)| ((variant, Material::parse(name).unwrap()), lookups));
        assert_eq!(count(file.path()).unwrap(), Traffic::from(expected));
    }
}
