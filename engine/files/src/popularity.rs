//! An estimate of which endgames people reach, for when no traffic says so.
//!
//! It is fitted to the first 7-piece endgame of 571,816 games between strong players on Lichess, as
//! counted by thaurelia's egtb-priority (MIT). The most common endgames have their own shares, and a
//! formula stands for the others. From there, games go on by captures and promotions.

use std::{cmp::Reverse, collections::HashMap, iter::repeat_n, sync::LazyLock};

use shakmaty::{Color, Piece, Role};
use syzring_syzygy::table::{Material, Variant};

use crate::catalog::reachable;

/// In how many of 10,000 games each of these is the first endgame with 7 pieces.
#[rustfmt::skip]
const COMMON: [(&str, u32); 32] = [
    ("KRPPvKRP", 1952), ("KPPPvKPP", 910), ("KBPPvKBP", 413), ("KBPPvKPP", 315),
    ("KRPPPvKR", 295), ("KRPPvKPP", 263), ("KNPPvKPP", 241), ("KNPPvKNP", 241),
    ("KNPPvKBP", 226), ("KBPPvKNP", 220), ("KBPPvKRP", 198), ("KPPPvKRP", 190),
    ("KRBPvKRP", 183), ("KPPPvKBP", 179), ("KQPPvKPP", 147), ("KPPPvKNP", 141),
    ("KRPPPvKP", 136), ("KRPPvKBP", 136), ("KRNPvKRP", 131), ("KNPPvKRP", 128),
    ("KBPPPvKP", 127), ("KQPPvKQP", 125), ("KPPPPvKP", 111), ("KRPPvKNP", 103),
    ("KRBPPvKR", 97), ("KQPPPvKP", 94), ("KNPPPvKP", 86), ("KRNPPvKR", 68),
    ("KRPPvKRB", 68), ("KRPPvKRN", 66), ("KRBPPvKP", 65), ("KPPPvKQP", 57),
];

/// Of the games in an endgame, these shares go on with a capture, and with a new queen for a side that
/// has pawns. A pawn is so much likelier to be taken than the endgame that is left would suggest.
/// These three are fitted to 36,095 other games, which were played over the board.
const CAPTURES: f64 = 0.65;
const PROMOTIONS: f64 = 0.05;
const PAWNS_FALL: f64 = 6.0;

/// People also set up positions that no game has. Each 7-piece endgame gets this much for those.
const SET_UP: f64 = 5e-6;

/// How often an endgame is met, for each game that reaches 7 pieces. It is never 0.
///
/// Nothing is known of the other variants, so their endgames count only as set up.
pub fn popularity(variant: Variant, material: Material) -> f64 {
    static GAMES: LazyLock<HashMap<Material, f64>> = LazyLock::new(follow_games);
    let games = (variant == Variant::Standard).then(|| GAMES.get(&material.normalized())).flatten();
    // With a piece fewer there are about a quarter as many endgames.
    let fewer = Material::MAX_PIECES.saturating_sub(material.total());
    games.unwrap_or(&0.0) + SET_UP * 4_f64.powi(fewer as i32)
}

/// The endgames of a variant that have up to this many pieces.
pub fn endgames(variant: Variant, pieces: usize) -> impl Iterator<Item = Material> {
    // They all arise from those in which each side has one piece that it must have, and otherwise pawns.
    let side = |color: Color, pawns| {
        let first = if variant == Variant::Antichess { color.pawn() } else { color.king() };
        repeat_n(color.pawn(), pawns).chain([first])
    };
    let pawns = pieces - 2;
    let origins = (0..=pawns)
        .map(|white| side(Color::White, white).chain(side(Color::Black, pawns - white)).collect());
    reachable(variant, origins).into_iter()
}

fn follow_games() -> HashMap<Material, f64> {
    // In this order, each comes before all that it can become.
    let mut all = Vec::from_iter(endgames(Variant::Standard, Material::MAX_PIECES));
    all.sort_by_key(|material| Reverse((material.total(), material.pawns())));
    let first = all.iter().take_while(|material| material.total() == Material::MAX_PIECES);
    let mut games = HashMap::from_iter(first.map(|&it| (it, likelihood(it))));
    for (name, share) in COMMON {
        let material = Material::parse(name).expect("the common endgames have valid names");
        games.insert(material, f64::from(share) / 1e4);
    }

    for material in all {
        let here = games.get(&material).copied().unwrap_or_default();
        let mut add = |next: Material, share| {
            *games.entry(next.normalized()).or_default() += here * share;
        };
        let victims = || material.kinds().filter(|piece| piece.role != Role::King);
        let chance = |victim: Piece| {
            let exposure = if victim.role == Role::Pawn { PAWNS_FALL } else { 1.0 };
            exposure * likelihood(material.without(victim))
        };
        let all_chances: f64 = victims().map(chance).sum();
        for piece in victims() {
            let rest = material.without(piece);
            add(rest, CAPTURES * chance(piece) / all_chances);
            if piece.role == Role::Pawn {
                add(rest.with(piece.color.queen()), PROMOTIONS);
            }
        }
    }
    games
}

/// The share of the games that first reach a 7-piece endgame which is not [common](COMMON). It
/// also tells which of several smaller endgames is the likelier.
fn likelihood(material: Material) -> f64 {
    /// What a piece multiplies the share by, in place of a pawn.
    const OFFICERS: [(Role, f64); 4] =
        [(Role::Queen, 0.21), (Role::Rook, 0.58), (Role::Bishop, 0.51), (Role::Knight, 0.37)];
    let count = |role: Role| Color::ALL.map(|color| material.count(role.of(color)) as i32);
    let (mut share, mut officers) = (0.0179, [0, 0]);
    for (role, factor) in OFFICERS {
        let [white, black] = count(role);
        let twins = (white - 1).max(0) + (black - 1).max(0);
        // Queens and rooks are mostly exchanged for each other, so both sides tend to have one.
        let opposed = if role >= Role::Rook { white.min(black) } else { 0 };
        share *= factor.powi(white + black) * 0.26_f64.powi(twins) * 2.04_f64.powi(opposed);
        officers = [officers[0] + white, officers[1] + black];
    }
    let [white, black] = [0, 1].map(|side| officers[side] + count(Role::Pawn)[side]);
    let further_officers = (officers[0].max(officers[1]) - 1).max(0);
    share * 0.59_f64.powi(further_officers) * 0.68_f64.powi((white - black).abs() / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranking(pieces: usize) -> Vec<(f64, Material)> {
        let all = endgames(Variant::Standard, pieces).filter(|it| it.total() == pieces);
        let mut ranking = Vec::from_iter(all.map(|it| (popularity(Variant::Standard, it), it)));
        ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranking
    }

    #[test]
    fn the_endgames_of_the_textbooks_come_first() {
        for (pieces, name) in [(7, "KRPPvKRP"), (6, "KRPPvKR"), (5, "KRPvKR"), (3, "KPvK")] {
            assert!(ranking(pieces)[..2].iter().any(|it| it.1.to_string() == name), "{name}");
        }
    }

    #[test]
    fn the_first_endgames_add_up_to_all_games_and_none_is_left_out() {
        let ranking = ranking(7);
        // The rest is from promotions.
        let sum: f64 = ranking.iter().map(|it| it.0).sum();
        assert!((1.0..1.15).contains(&sum) && ranking[1000].0 > 0.0, "{sum}");
        assert!(COMMON.iter().all(|(name, _)| ranking.iter().any(|it| it.1.to_string() == *name)));
    }
}
