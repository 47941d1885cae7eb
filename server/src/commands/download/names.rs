//! Which files make up a set of standard tables, and where a mirror keeps them.

use shakmaty::{Color, Piece};
use syzring_engine::{
    Metric, TableName, Variant,
    internals::{Material, reachable, table_material, table_name},
};

/// Reads an endgame's name, such as `KRPvKR`.
pub fn endgame(text: &str) -> Result<Material, &'static str> {
    let material = Material::parse(&text.to_ascii_uppercase().replace('V', "v"));
    let has_kings = |it: &Material| Color::ALL.iter().all(|color| it.count(color.king()) == 1);
    let material = material.filter(|it| has_kings(it) && it.total() > 2);
    material.ok_or("expected an endgame of 3 to 7 pieces, such as KRPvKR")
}

/// The endgames of only kings and pawns that have this many pieces. Promotions and captures lead
/// from them to every other endgame with as many pieces or fewer.
pub fn pawn_endgames(pieces: usize) -> impl Iterator<Item = Material> {
    let side = |color: Color, pawns| std::iter::repeat_n(color.pawn(), pawns).chain([color.king()]);
    let pawns = pieces - 2;
    (0..=pawns).map(move |white| {
        side(Color::White, white).chain(side(Color::Black, pawns - white)).collect::<Material>()
    })
}

/// The tables of these endgames and of all that they can become. Each comes after those that it
/// depends on, so an unfinished set is of use.
pub fn tables(endgames: impl IntoIterator<Item = Material>, metrics: &[Metric]) -> Vec<TableName> {
    let mut all = Vec::from_iter(reachable(Variant::Standard, endgames));
    all.sort_by_key(|material| (material.total(), material.pawns()));
    let of = |material| metrics.iter().map(move |&it| table_name(Variant::Standard, material, it));
    all.into_iter().flat_map(of).collect()
}

/// Whether a table is also published without rounding, under the same name.
pub fn has_unrounded_twin(name: TableName) -> bool {
    name.metric() == Metric::Dtz && name.pieces() <= 6
}

/// A table's path under a mirror's root. With `unrounded` it is that of its twin, if it has one.
pub fn mirror_path(name: TableName, unrounded: bool) -> String {
    let material = table_material(name);
    let metric = match name.metric() {
        Metric::Wdl => "wdl",
        Metric::Dtz if unrounded => "dtz-nr",
        Metric::Dtz => "dtz",
    };
    match name.pieces() {
        ..=5 => format!("3-4-5-{metric}/{name}"),
        6 => format!("6-{metric}/{name}"),
        pieces => {
            let white = material.pieces().filter(|piece: &Piece| piece.color.is_white()).count();
            let pawns = if material.has_pawns() { "pawnful" } else { "pawnless" };
            format!("{pieces}/{white}v{}_{pawns}/{name}", pieces - white)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use super::*;

    const BOTH: &[Metric] = &[Metric::Wdl, Metric::Dtz];

    #[test]
    fn sets_have_their_known_sizes() {
        let counts = [3, 4, 5, 6, 7].map(|pieces| tables(pawn_endgames(pieces), BOTH).len() / 2);
        assert_eq!(counts, [5, 35, 145, 510, 1511]);
    }

    #[test]
    fn an_endgame_brings_what_it_depends_on() {
        let names = tables([endgame("krvkq").unwrap()], &[Metric::Wdl]);
        let names: Vec<_> = names.iter().map(TableName::to_string).collect();
        assert_eq!(names, ["KRvK.rtbw", "KQvK.rtbw", "KQvKR.rtbw"]);
        for bad in ["KvK", "KRvR", "KKRvK", "KRK", "KRRRvKRRR", ""] {
            assert!(endgame(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn paths_follow_the_mirror() {
        for path in [
            "3-4-5-wdl/KRPvKR.rtbw",
            "6-dtz/KRPvKRP.rtbz",
            "6-dtz-nr/KRPvKRP.rtbz",
            "7/4v3_pawnful/KRRNvKRP.rtbz",
            "7/5v2_pawnless/KRBNNvKQ.rtbw",
            "7/6v1_pawnful/KPPPPPvK.rtbw",
        ] {
            let name = TableName::from_file_name(path.rsplit('/').next().unwrap()).unwrap();
            assert_eq!(mirror_path(name, !path.contains("-dtz/")), path);
        }
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn the_names_are_those_of_the_published_list_in_shared() {
        let list = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/checksums/bytes.tsv");
        let list = fs::read_to_string(list).unwrap();
        let published = list.lines().map(|line| line.split_once('\t').unwrap().1.to_owned());
        let derived = tables(pawn_endgames(7), BOTH).into_iter().map(|name| name.to_string());
        assert_eq!(BTreeSet::from_iter(derived), BTreeSet::from_iter(published));
    }
}
