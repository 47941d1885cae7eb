//! Which tables a request may need, as far as the board alone tells.
//!
//! This follows the engine's searches, but has no values to cut them short: a position may turn out
//! to be a draw, which needs no distance, or to be won by its first capture. So with these tables a
//! request is certain to be answered, and with fewer it still may be.
//!
//! Running the search itself would not tell: without values it ends at its first round of lookups.
//! The tests hold these rules to the engine's.

use std::collections::BTreeSet;

use shakmaty::{Move, Position, Role, variant::VariantPosition};
use syzring_engine::{Metric, Scope, TableName, Variant};
use syzring_syzygy::table::Material;

use crate::names;

/// From this many pieces on, antichess looks for threats after a capture too.
const PIECES_WITH_THREATS: usize = 6;

/// Whether any set of tables has a value for the position or, if its `moves` are asked for, for a capture.
/// Antichess lets the side that has just moved have no pieces, but no game gets there.
pub fn is_in_reach(variant: Variant, position: &VariantPosition, moves: bool) -> bool {
    let can_capture = || moves && !position.capture_moves().is_empty();
    let pieces = position.board().occupied().count();
    (pieces <= variant.max_pieces() || (pieces == variant.max_pieces() + 1 && can_capture()))
        && !position.castles().any()
        && position.them().any()
}

pub fn of_probe(variant: Variant, position: &VariantPosition, scope: Scope) -> BTreeSet<TableName> {
    let mut needs = Needs::default();
    let mut probe = |position: &VariantPosition, material: Material| match scope.metric {
        _ if material.total() > variant.max_pieces() => {}
        Metric::Wdl => needs.result(position, material),
        Metric::Dtz => needs.distance(position, material),
    };
    let material = Material::of(position.board());
    probe(position, material);
    for_successors(position, material, |_| scope.moves, probe);
    let tables = needs.tables.into_iter().filter(|&(material, _)| names::exists(variant, material));
    tables.map(|(material, metric)| TableName::new(variant, material, metric)).collect()
}

/// A line may lead anywhere.
pub fn of_mainline(variant: Variant, material: Material) -> BTreeSet<TableName> {
    let endgame = names::exists(variant, material).then_some(material);
    names::tables(variant, endgame, true, &[Metric::Wdl, Metric::Dtz]).into_iter().collect()
}

/// What the positions of an endgame need, each set with its share of them. Captures may follow each
/// other to the end, but few positions are near a promotion.
pub fn of_endgame(
    variant: Variant,
    endgame: Material,
    metrics: &[Metric],
) -> [(Vec<TableName>, f64); 2] {
    const NEAR_PROMOTION: f64 = 0.08;
    let with_captures = |mut open: Vec<Material>| {
        let mut all = BTreeSet::new();
        while let Some(material) = open.pop() {
            if all.insert(material) {
                open.extend(
                    material.successors(variant).filter(|it| it.total() < material.total()),
                );
            }
        }
        let tables =
            |material| metrics.iter().map(move |&it| TableName::new(variant, material, it));
        Vec::from_iter(all.into_iter().flat_map(tables))
    };
    let promoted = endgame.successors(variant).chain([endgame]).collect();
    [
        (with_captures(vec![endgame]), 1.0 - NEAR_PROMOTION),
        (with_captures(promoted), NEAR_PROMOTION),
    ]
}

#[derive(Default)]
struct Needs {
    tables: BTreeSet<(Material, Metric)>,
    /// For each metric. Most positions have the material of the one before.
    latest: [Material; 2],
}

impl Needs {
    fn result(&mut self, position: &VariantPosition, material: Material) {
        self.search(position, material, true);
    }

    /// A table holds no reliable value where a capture is best, so every capture is searched.
    fn search(&mut self, position: &VariantPosition, material: Material, is_root: bool) {
        if position.is_variant_end() {
            return;
        }
        self.captures(position, material);
        if must_capture(position) {
            return;
        }
        if matches!(position, VariantPosition::Antichess(_))
            && (is_root || material.total() >= PIECES_WITH_THREATS)
        {
            for_successors(
                position,
                material,
                |mv| mv.role() != Role::Pawn,
                |it, material| self.captures(it, material),
            );
        }
        self.own_table(material, Metric::Wdl);
    }

    fn captures(&mut self, position: &VariantPosition, material: Material) {
        for_successors(position, material, Move::is_capture, |it, material| {
            self.search(it, material, false)
        });
    }

    /// A DTZ table stores one side to move, and only its header says which. For the other side, the
    /// distance comes from the positions after the moves that do not zero the clock.
    fn distance(&mut self, position: &VariantPosition, material: Material) {
        if self.stored_distance(position, material) {
            for_successors(
                position,
                material,
                |mv| !mv.is_zeroing(),
                |it, material| _ = self.stored_distance(it, material),
            );
        }
    }

    /// Returns whether the distance may have to come from the DTZ table. It does only if no pawn's
    /// push wins, so the results of those are needed too.
    fn stored_distance(&mut self, position: &VariantPosition, material: Material) -> bool {
        self.result(position, material);
        let has_only_pawns = position.us() == position.our(Role::Pawn);
        if position.is_variant_end() || has_only_pawns || must_capture(position) {
            return false;
        }
        if position.our(Role::Pawn).any() {
            for_successors(
                position,
                material,
                |mv| mv.role() == Role::Pawn,
                |it, material| self.result(it, material),
            );
        }
        self.own_table(material, Metric::Dtz);
        true
    }

    fn own_table(&mut self, material: Material, metric: Metric) {
        if std::mem::replace(&mut self.latest[metric as usize], material) != material {
            self.tables.insert((material, metric));
        }
    }
}

fn must_capture(position: &VariantPosition) -> bool {
    matches!(position, VariantPosition::Antichess(_))
        && position.legal_moves().iter().any(|mv| mv.is_capture())
}

/// Visits the positions after the legal moves that are `wanted`, each with its material.
fn for_successors(
    position: &VariantPosition,
    material: Material,
    wanted: impl Fn(Move) -> bool,
    mut visit: impl FnMut(&VariantPosition, Material),
) {
    for &mv in position.legal_moves().as_slice() {
        if wanted(mv) {
            let mut after = position.clone();
            after.play_unchecked(mv);
            let is_changed = mv.is_capture() || mv.is_promotion();
            visit(&after, if is_changed { Material::of(after.board()) } else { material });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, os::unix::fs::symlink, path::Path};

    use syzring_engine::{Catalog, Config, Tablebase};

    use syzring_positions::reader::variant::initial_position;

    use super::*;
    use crate::files;

    /// Plays random games, and probes those of their positions for which `folder` has all that they
    /// need. Each probe gets an engine that has nothing else.
    fn check_against_the_engine(variant: Variant, folder: &Path, games: usize) {
        let tables = files::in_folder(folder).0;
        let present = BTreeSet::from_iter(tables.iter().map(|table| table.name));
        let most_pieces = present.iter().map(|table| table.pieces()).max().unwrap();
        let (mut random, mut probes) = (fastrand::Rng::with_seed(1), BTreeMap::<_, Vec<_>>::new());
        for _ in 0..games {
            let mut position = initial_position(variant);
            while let Some(mv) = random.choice(position.legal_moves())
                && position.halfmoves() < 30
            {
                // Captures are preferred, so that most games get as far as the tables.
                let is_large = position.board().occupied().count() > most_pieces;
                let capture = random.choice(position.capture_moves()).filter(|_| is_large);
                position.play_unchecked(capture.unwrap_or(mv));
                if !is_large && is_in_reach(variant, &position, false) {
                    let metric = if random.bool() { Metric::Wdl } else { Metric::Dtz };
                    let scope = Scope { moves: random.bool(), metric };
                    let needs = of_probe(variant, &position, scope);
                    probes.entry(needs).or_default().push((position.clone(), scope));
                }
            }
        }
        probes.retain(|needs, _| !needs.is_empty() && needs.is_subset(&present));
        assert!(probes.len() >= 10, "{}", probes.len());

        let tablebase = Tablebase::new(Catalog::new(), Config::default()).unwrap();
        let engine = tablebase.spawn(1).unwrap();
        for (needs, probes) in probes {
            let (subset, mut catalog) = (tempfile::tempdir().unwrap(), Catalog::new());
            for table in tables.iter().filter(|table| needs.contains(&table.name)) {
                symlink(&table.path, subset.path().join(table.file_name())).unwrap();
            }
            catalog.add_folder(variant, subset.path()).unwrap();
            tablebase.reload(catalog);
            for (position, scope) in probes {
                let report = engine.probe(&position, scope).wait().unwrap();
                assert!(!report.lacks_table, "{} {scope:?} {needs:?}", position.board());
            }
        }
    }

    #[test]
    fn the_engine_needs_no_other_table() {
        check_against_the_engine(Variant::Standard, &syzring_fixtures::generated_tables(), 300);
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn the_engine_needs_no_other_table_in_shared() {
        let tables = syzring_fixtures::shared("tables");
        check_against_the_engine(Variant::Standard, &tables.join("standard"), 300);
        check_against_the_engine(Variant::Atomic, &tables.join("atomic"), 1000);
        check_against_the_engine(Variant::Antichess, &tables.join("antichess"), 1500);
    }
}
