//! Tables with made-up values, for what the published tables at hand do not reach: 6 and 7
//! pieces, every grouping of pieces, offsets past 4 GiB and 16-bit distances.
//!
//! The values are not consistent chess, so only such positions are asked as both probers answer
//! with one lookup in each table, without searching or inferring anything. Whole searches are
//! compared in [`searches`](crate::searches).

use std::{collections::HashSet, fs, os::unix::fs::MetadataExt};

use fastrand::Rng;
use shakmaty::{
    Chess, Color, Piece, Role,
    variant::{Antichess, Atomic},
};
use syzring_engine::{Config, Dtz, LocalEngine, Metric, Speculate, Variant, Wdl};
use syzring_syzygy::table::{
    Encoding, Material,
    write::{DtzMap, Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

use crate::{
    invented::RESULTS,
    positions::{self, fen},
    probers::{Game, Probers, cold, tablebase},
    seeded_rng,
};

/// A position, and what the tables must say of it.
struct Sample<P> {
    position: P,
    wdl: Wdl,
    /// `None` where a prober would search instead of reading it.
    dtz: Option<Dtz>,
}

/// The two files of an endgame.
struct MadeUp<P> {
    folder: TempDir,
    samples: Vec<Sample<P>>,
}

impl<P: Game> MadeUp<P> {
    /// Writes values for `count` positions, in random formats that `adjust` has the last word on.
    /// As many samples again are left to the background.
    fn write(
        rng: &mut Rng,
        material: Material,
        count: usize,
        mut adjust: impl FnMut(&mut SubtableFormat),
    ) -> MadeUp<P> {
        let background = rng.choice(RESULTS).unwrap();
        let [(mut wdl_table, _), (mut dtz_table, dtz_formats)] =
            [Metric::Wdl, Metric::Dtz].map(|metric| {
                let mut formats = Vec::new();
                let writer =
                    TableWriter::new(P::VARIANT, material, metric, Some(background), || {
                        let mut format = random_format(rng, P::VARIANT, material);
                        adjust(&mut format);
                        formats.push(format.clone());
                        format
                    });
                (writer.unwrap(), formats)
            });

        // A 7-piece subtable takes megabytes of block lengths, so only one pawn file gets values.
        let only_file = (material.total() == 7 && material.has_pawns()).then(|| rng.usize(..4));
        let mut samples = Vec::new();
        let (mut wdl_places, mut dtz_places) = (HashSet::new(), HashSet::new());
        while samples.len() < 2 * count {
            let position: P = quiet_position(rng, material);
            let (board, turn) = (position.board(), position.turn());
            let wdl_place = wdl_table.place(board, turn).unwrap().expect("both sides are stored");
            let dtz_place = dtz_table.place(board, turn).unwrap();
            let pawn_file = wdl_place.subtable / 2;
            if only_file.is_some_and(|file| file != pawn_file && samples.len() < count)
                || !wdl_places.insert(wdl_place)
                || dtz_place.is_some_and(|place| !dtz_places.insert(place))
            {
                continue;
            }
            let (mut wdl, mut dtz) = (background, None);
            if samples.len() < count {
                wdl = rng.choice(RESULTS).unwrap();
                wdl_table.set(board, turn, wdl, 0).unwrap();
                if let Some(place) = dtz_place {
                    let (plies, as_read) = random_distance(rng, wdl, &dtz_formats[place.subtable]);
                    dtz_table.set(board, turn, wdl, plies).unwrap();
                    dtz = reads_its_distance(&position, wdl).then_some(as_read);
                }
            }
            samples.push(Sample { position, wdl, dtz });
        }

        let folder = tempfile::tempdir().unwrap();
        for table in [wdl_table, dtz_table] {
            table.save(folder.path(), Durability::Scratch).unwrap();
        }
        MadeUp { folder, samples }
    }

    /// Asks both probers for every sample, and returns the distances compared.
    fn check(&self) -> Vec<Dtz> {
        Probers::run(&[self.folder.path()], cold(Speculate::Never), async |probers| {
            for Sample { position, wdl, dtz } in &self.samples {
                assert_eq!(probers.wdl(position).await, Some((*wdl).into()), "{}", fen(position));
                if dtz.is_some() {
                    assert_eq!(probers.dtz(position).await, *dtz, "{}", fen(position));
                }
            }
        });
        self.samples.iter().filter_map(|sample| sample.dtz).collect()
    }
}

/// Any valid format in which White's pawns lead, if White has any.
fn random_format(rng: &mut Rng, variant: Variant, material: Material) -> SubtableFormat {
    let leader = Color::White.pawn();
    let mut kinds: Vec<Piece> = material.kinds().collect();
    loop {
        rng.shuffle(&mut kinds);
        let pieces: Vec<Piece> =
            kinds.iter().flat_map(|&kind| vec![kind; material.count(kind)]).collect();
        let order = [(); 2].map(|()| rng.u8(..kinds.len() as u8));
        if (material.count(leader) == 0 || pieces[0] == leader)
            && Encoding::new(variant, &pieces, order, 0).is_some()
        {
            return SubtableFormat {
                pieces,
                order,
                block_bytes: 32 << rng.u8(..4),
                stored_turn: Color::from_white(rng.bool()),
                win_plies: rng.bool(),
                loss_plies: rng.bool(),
                map: if rng.bool() { DtzMap::Narrow } else { DtzMap::None },
            };
        }
    }
}

/// A distance that `format` can store, and how it reads back.
fn random_distance(rng: &mut Rng, wdl: Wdl, format: &SubtableFormat) -> (u32, Dtz) {
    let longest = if format.map == DtzMap::Wide { 20_000 } else { 600 };
    let (plies, precise) = match wdl {
        Wdl::Draw => (0, true),
        Wdl::Win => (rng.i32(1..=100), format.win_plies),
        Wdl::Loss => (rng.i32(1..=100), format.loss_plies),
        Wdl::CursedWin | Wdl::BlessedLoss => (rng.i32(101..=longest), false),
    };
    let as_read = if precise { plies } else { (plies - 1) | 1 };
    (plies as u32, Dtz { plies: as_read * i32::from(wdl).signum(), precise })
}

/// A position whose WDL needs no other table: it has no capture, nor in antichess a move that
/// forces one.
fn quiet_position<P: Game>(rng: &mut Rng, material: Material) -> P {
    loop {
        let position: P = positions::random(rng, material);
        let moves = position.legal_moves();
        let forces_capture = |&mv| !position.clone().play(mv).unwrap().capture_moves().is_empty();
        if !moves.is_empty()
            && position.capture_moves().is_empty()
            && !(P::VARIANT == Variant::Antichess && moves.iter().any(forces_capture))
        {
            return position;
        }
    }
}

/// A winner tries the pawn moves first, and a side with only pawns needs no table.
fn reads_its_distance(position: &impl Game, wdl: Wdl) -> bool {
    let pawn_can_move = position.legal_moves().iter().any(|mv| mv.role() == Role::Pawn);
    wdl != Wdl::Draw
        && (wdl < Wdl::Draw || !pawn_can_move)
        && position.us() != position.our(Role::Pawn)
}

/// The ways to write `total` as a sum of parts no larger than `largest`.
fn partitions(total: usize, largest: usize) -> Vec<Vec<usize>> {
    if total == 0 {
        return vec![Vec::new()];
    }
    let with_first = |part| {
        partitions(total - part, part).into_iter().map(move |rest| [vec![part], rest].concat())
    };
    (1..=largest.min(total)).flat_map(with_first).collect()
}

/// A material for each way in which `total` pieces fall into groups: so many leading pawns, so
/// many other pawns, and the rest in sets of like pieces.
fn groupings(variant: Variant, total: usize) -> Vec<Material> {
    // Short-range pieces come first, because they leave more positions quiet.
    let (fixed, kinds) = match variant {
        Variant::Antichess => ("", "kKnNbB"),
        _ => ("Kk", "nNbBr"),
    };
    let free = total - fixed.len();
    let mut materials = Vec::new();
    for leading in 0..=free {
        for other in 0..=if leading == 0 { 0 } else { free - leading } {
            for sets in partitions(free - leading - other, free) {
                let sets = kinds.chars().zip(sets).chain([('P', leading), ('p', other)]);
                let letters = sets.flat_map(|(kind, count)| vec![kind; count]).chain(fixed.chars());
                materials.push(letters.filter_map(Piece::from_char).collect::<Material>());
            }
        }
    }
    materials.retain(|m| Color::ALL.iter().all(|&color| m.kinds().any(|kind| kind.color == color)));
    materials
}

fn check_groupings<P: Game>(total: usize, expected_groupings: usize, count: usize) {
    let mut rng = seeded_rng();
    let materials = groupings(P::VARIANT, total);
    assert_eq!(materials.len(), expected_groupings);
    let mut distances = 0;
    for material in materials {
        println!("{material}");
        distances += MadeUp::<P>::write(&mut rng, material, count, |_| {}).check().len();
    }
    assert!(distances > expected_groupings * count / 10);
}

#[test]
fn every_grouping_of_six_pieces() {
    check_groupings::<Chess>(6, 19, 200);
}

#[test]
fn every_grouping_of_seven_pieces() {
    check_groupings::<Chess>(7, 33, 40);
}

#[test]
fn every_atomic_grouping() {
    check_groupings::<Atomic>(5, 10, 200);
    check_groupings::<Atomic>(6, 19, 200);
}

#[test]
fn every_antichess_grouping() {
    check_groupings::<Antichess>(4, 17, 200);
    check_groupings::<Antichess>(5, 31, 200);
    check_groupings::<Antichess>(6, 54, 200);
}

/// Placements on the diagonals have index ranges of their own, which only many samples reach.
#[test]
fn every_kind_of_leading_group_in_depth() {
    fn check<P: Game>(rng: &mut Rng, name: &str) {
        MadeUp::<P>::write(rng, Material::parse(name).unwrap(), 4000, |_| {}).check();
    }
    let mut rng = seeded_rng();
    check::<Chess>(&mut rng, "KNNvKBB");
    check::<Atomic>(&mut rng, "KNNvKBB");
    for name in ["KKvNN", "KKKvKKK", "NNNNvK", "KKKKKvN", "PPPPPvK"] {
        check::<Antichess>(&mut rng, name);
    }
}

#[test]
fn blocks_past_four_gibibytes() {
    let material = Material::parse("KRBNvKBN").unwrap();
    let tables = MadeUp::<Chess>::write(&mut seeded_rng(), material, 100, |format| {
        format.block_bytes = 1024
    });
    tables.check();

    for entry in fs::read_dir(tables.folder.path()).unwrap() {
        let file = entry.unwrap().metadata().unwrap();
        assert!(file.len() > 1 << 32 && file.blocks() * 512 < 64 << 20, "{file:?}");
    }
    let tablebase = tablebase::<Chess>(&[tables.folder.path()], cold(Speculate::Never));
    let far_tables = tablebase.run_local(async |engine| {
        let mut far_tables = HashSet::new();
        for sample in tables.samples.iter().filter(|sample| sample.dtz.is_some()) {
            let mut request = engine.request().traced();
            request.dtz(&sample.position).await.unwrap();
            let trace = request.trace();
            far_tables.extend(trace.iter().filter(|r| r.offset > 1 << 32).map(|r| r.table));
        }
        far_tables
    });
    assert_eq!(far_tables.unwrap().len(), 2, "both files are read past 4 GiB");
}

#[test]
fn distances_through_a_16_bit_map() {
    let mut rng = seeded_rng();
    for (name, count) in [("KBBNvKNN", 100), ("KNNPvKB", 8000)] {
        let material = Material::parse(name).unwrap();
        let tables = MadeUp::<Chess>::write(&mut rng, material, count, |f| f.map = DtzMap::Wide);
        assert!(tables.check().iter().any(|dtz| dtz.plies.abs() > 1000));
    }
}

/// A 16-bit map that follows an 8-bit map of odd length starts after a byte of padding, which
/// shakmaty-syzygy does not skip. So here the engine answers alone.
#[test]
fn maps_of_both_widths_in_one_table() {
    let mut rng = seeded_rng();
    for _ in 0..8 {
        let mut maps = [DtzMap::Narrow, DtzMap::Wide].into_iter().cycle();
        let material = Material::parse("KNPvKN").unwrap();
        let tables =
            MadeUp::<Chess>::write(&mut rng, material, 200, |f| f.map = maps.next().unwrap());
        let check = async |engine: LocalEngine| {
            for Sample { position, dtz, .. } in tables.samples.iter().filter(|s| s.dtz.is_some()) {
                assert_eq!(engine.request().dtz(position).await.ok(), *dtz, "{}", fen(position));
            }
        };
        tablebase::<Chess>(&[tables.folder.path()], Config::default()).run_local(check).unwrap();
    }
}
