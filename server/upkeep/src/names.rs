//! Which files make up a set of tables.

use std::collections::BTreeSet;

use shakmaty::Color;
use syzring_engine::{Metric, TableName, Variant};
use syzring_files::{catalog::reachable, popularity::endgames};
use syzring_syzygy::table::Material;

/// Reads an endgame's name, such as `KRPvKR`.
pub fn endgame(text: &str) -> Result<Material, &'static str> {
    let material = Material::parse(&text.to_ascii_uppercase().replace('V', "v"));
    material.ok_or("expected an endgame of up to 7 pieces, such as KRPvKR")
}

/// Whether a variant has tables for an endgame.
pub fn exists(variant: Variant, material: Material) -> bool {
    let is_playable = |color: &Color| match variant {
        Variant::Antichess => material.kinds().any(|piece| piece.color == *color),
        _ => material.count(color.king()) == 1 && material.total() > 2,
    };
    material.total() <= variant.max_pieces() && Color::ALL.iter().all(is_playable)
}

/// The endgames that have exactly this many pieces.
pub fn with_pieces(variant: Variant, pieces: usize) -> impl Iterator<Item = Material> {
    endgames(variant, pieces).filter(move |material| material.total() == pieces)
}

/// The tables of these endgames and, with `dependencies`, of all that they can become. Each comes
/// after those that it depends on, so an unfinished set is of use.
pub fn tables(
    variant: Variant,
    endgames: impl IntoIterator<Item = Material>,
    dependencies: bool,
    metrics: &[Metric],
) -> Vec<TableName> {
    let named = BTreeSet::from_iter(endgames.into_iter().map(Material::normalized));
    let mut all = Vec::from_iter(if dependencies { reachable(variant, named) } else { named });
    all.sort_by_key(|material| (material.total(), material.pawns()));
    let of = |material| metrics.iter().map(move |&it| TableName::new(variant, material, it));
    all.into_iter().flat_map(of).collect()
}

/// Whether a table is also published without rounding, under the same name.
pub fn has_unrounded_twin(name: TableName) -> bool {
    (name.variant(), name.metric()) == (Variant::Standard, Metric::Dtz) && name.pieces() <= 6
}

/// The names under which a table is published, the likelier first. Without pawns antichess has the
/// same tables as suicide chess, and mirrors usually have only those.
pub fn file_names(name: TableName) -> Vec<String> {
    let own = name.to_string();
    if name.variant() == Variant::Antichess && !name.material.has_pawns() {
        vec![own.replace(".gtb", ".stb"), own]
    } else {
        vec![own]
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn up_to(variant: Variant, pieces: usize) -> Vec<TableName> {
        tables(variant, with_pieces(variant, pieces), true, &[Metric::Wdl, Metric::Dtz])
    }

    #[test]
    fn sets_have_their_known_sizes() {
        let counts = [3, 4, 5, 6, 7].map(|pieces| up_to(Variant::Standard, pieces).len() / 2);
        assert_eq!(counts, [5, 35, 145, 510, 1511]);
        assert_eq!(up_to(Variant::Atomic, 6).len() / 2, 510);
        let counts = [2, 3, 4].map(|pieces| with_pieces(Variant::Antichess, pieces).count());
        assert_eq!(counts, [21, 6 * 21, 6 * 56 + 21 * 22 / 2]);
    }

    #[test]
    fn an_endgame_brings_what_it_depends_on_unless_told_not_to() {
        let names = |dependencies| {
            let named = ["krvkq", "KQvKR"].map(|it| endgame(it).unwrap());
            let names = tables(Variant::Standard, named, dependencies, &[Metric::Wdl]);
            Vec::from_iter(names.iter().map(TableName::to_string))
        };
        assert_eq!(names(true), ["KRvK.rtbw", "KQvK.rtbw", "KQvKR.rtbw"]);
        assert_eq!(names(false), ["KQvKR.rtbw"]);
    }

    #[test]
    fn each_variant_has_its_own_endgames() {
        for (text, expected) in [
            ("KRvK", [true, true, true]),
            ("KRPPvKRP", [true, false, false]),
            ("KvK", [false, false, true]),
            ("KRvR", [false, false, true]),
            ("KKRvK", [false, false, true]),
            ("KRK", [false; 3]),
            ("KRRRvKRRR", [false; 3]),
            ("", [false; 3]),
        ] {
            let found = Variant::ALL.iter().map(|&v| endgame(text).is_ok_and(|it| exists(v, it)));
            assert_eq!(Vec::from_iter(found), expected, "{text}");
        }
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn the_names_are_those_of_the_published_list_in_shared() {
        let list = fs::read_to_string(syzring_fixtures::shared("checksums/bytes.tsv")).unwrap();
        let published = list.lines().map(|line| line.split_once('\t').unwrap().1.to_owned());
        let derived = up_to(Variant::Standard, 7).into_iter().map(|name| name.to_string());
        assert_eq!(BTreeSet::from_iter(derived), BTreeSet::from_iter(published));
    }
}
