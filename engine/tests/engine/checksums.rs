//! Damage that stays on the disk: what checksums catch, what they fall back to, and what is
//! noticed even without them.

use std::{fs, ops::Range, path::Path};

use syzring_engine::{
    Catalog, Config, LocalEngine, Metric, ProbeError, Statistics, Tablebase, Variant, Wdl,
    shakmaty::{Color, Position},
};
use syzring_syzygy::table::{
    SEGMENT_BYTES,
    write::{Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

use crate::{
    common::shared,
    files::{
        VICTIM, back_ends, check_all, check_on_two_threads, copy_sibling, cut,
        only_the_victim_fails, reads_of,
    },
    questions::{Answer, Kind, Question, random_position},
    simulation::with_engine,
    tables::{
        Extras, FAST_DEVICE, MADE_UP, OFFICIAL, Tables, catalog_of, config, copy_of, material,
        seal_into,
    },
};

/// Each way for bytes to come from the kernel.
fn ways_in() -> impl Iterator<Item = Config> {
    back_ends().chain([Config::default(), config(|config| config.direct = true)])
}

/// Flips one bit in each of these segments of a file, as far as it has them.
fn flip(path: &Path, segments: impl IntoIterator<Item = usize>) {
    let mut bytes = fs::read(path).unwrap();
    let mut chunks: Vec<_> = bytes.chunks_mut(SEGMENT_BYTES as usize).collect();
    for segment in segments {
        let Some(chunk) = chunks.get_mut(segment) else { break };
        *chunk.last_mut().unwrap() ^= 1;
    }
    fs::write(path, bytes).unwrap();
}

const HEADER: Range<usize> = 0..1;
const BLOCKS: Range<usize> = 1..usize::MAX;

/// A copy of the made-up tables with damage in the victim.
fn damaged(segments: impl IntoIterator<Item = usize>) -> TempDir {
    let folder = copy_of(MADE_UP.folder());
    flip(&folder.path().join(VICTIM), segments);
    folder
}

fn sealed(folders: &[&Path]) -> Catalog {
    let mut catalog = Catalog::new();
    for folder in folders {
        catalog.add_folder(Variant::Standard, folder).unwrap();
    }
    catalog.add_checksum_folder(MADE_UP.extras.join("checksums")).unwrap();
    catalog
}

fn assert_blames(statistics: &Statistics, folder: &Path) {
    assert!(statistics.checksum_failures > 0 && !statistics.damage.is_empty());
    assert!(statistics.damage.iter().all(|it| it.path.starts_with(folder)), "{statistics:?}");
}

/// Asserts that the checksum files are read, and that nothing fails them.
fn assert_sound(tables: &'static Tables, config: &Config) {
    // Without prefixes, checksum files are all that the fast device has.
    for prefixes in [false, true] {
        let catalog = tables.with(Extras { prefixes, checksums: true, copies: true });
        assert!(catalog.tables().all(|(_, files)| files.checksums.is_some()));
        let statistics = check_on_two_threads(tables, catalog, config.clone());
        assert!(config.peek || reads_of(&statistics, FAST_DEVICE) > 0, "{statistics:?}");
        assert_eq!(statistics.checksum_failures, 0);
    }
}

#[test]
fn sound_files_pass() {
    for mut config in ways_in() {
        assert_sound(&MADE_UP, &config);
        config.block_cache_bytes = 0;
        assert_sound(&MADE_UP, &config);
    }
}

#[test]
#[ignore = "needs official tables"]
fn official_sound_files_pass() {
    ways_in().for_each(|config| assert_sound(&OFFICIAL, &config));
}

#[test]
fn one_bit_fails_the_requests_that_read_it_until_it_is_mended() {
    for segments in [HEADER, BLOCKS] {
        for config in ways_in() {
            let folder = damaged(segments.clone());
            let victim = folder.path().join(VICTIM);
            let tablebase = Tablebase::new(sealed(&[folder.path()]), config).unwrap();
            let work = async |engine: LocalEngine| {
                let error = only_the_victim_fails(&engine).await;
                let ProbeError::Corrupt { offset, .. } = error else { panic!("{error}") };
                assert!(segments.contains(&((offset / SEGMENT_BYTES) as usize)), "{error}");
                let statistics = tablebase.statistics();
                assert_blames(&statistics, &victim);
                assert!(statistics.damage.iter().any(|damage| damage.offset == offset));

                // As when a RAID repairs a block: the file itself seems unchanged.
                let modified = victim.metadata().unwrap().modified().unwrap();
                flip(&victim, segments.clone());
                fs::File::open(&victim).unwrap().set_modified(modified).unwrap();
                check_all(&engine, &MADE_UP.cases).await;
            };
            with_engine(&tablebase, work);
        }
    }
}

#[test]
fn a_damaged_prefix_falls_back_to_the_table() {
    let prefixes = copy_of(&MADE_UP.extras.join("prefixes"));
    fs::read_dir(&prefixes).unwrap().for_each(|file| flip(&file.unwrap().path(), 0..));
    for config in ways_in() {
        let mut catalog = sealed(&[MADE_UP.folder()]);
        catalog.add_prefix_folder(&prefixes).unwrap();
        assert_blames(&check_on_two_threads(&MADE_UP, catalog, config), prefixes.path());
    }
}

#[test]
fn damaged_copies_make_a_whole_table_between_them() {
    let (even, odd) = (damaged((0..).step_by(2)), damaged((1..).step_by(2)));
    for config in ways_in() {
        let statistics = check_on_two_threads(&MADE_UP, sealed(&[even.path(), odd.path()]), config);
        assert!(statistics.checksum_failures > 0);
    }
}

#[test]
fn a_copy_stands_in_for_a_table_that_has_gone() {
    for config in ways_in() {
        let folder = copy_of(MADE_UP.folder());
        let catalog = sealed(&[MADE_UP.folder(), folder.path()]);
        assert!(catalog.tables().all(|(_, files)| files.table.path.starts_with(&folder)));
        drop(folder);
        check_on_two_threads(&MADE_UP, catalog, config);
    }
}

#[test]
fn when_all_copies_are_damaged_the_error_names_the_table() {
    let (copy, table) = (damaged(BLOCKS), damaged(BLOCKS));
    let tablebase =
        Tablebase::new(sealed(&[copy.path(), table.path()]), Config::default()).unwrap();
    let error = with_engine(&tablebase, async |e| only_the_victim_fails(&e).await);
    assert_eq!(error.path(), Some(&*table.path().join(VICTIM)));
}

#[test]
fn a_bad_checksum_file_is_an_error_that_names_it() {
    let damages: [fn(&Path); 6] = [
        |path| flip(path, HEADER),
        |path| cut(path, 0),
        |path| cut(path, 67),
        |path| cut(path, 72),
        |path| fs::write(path, [b'?'; 20_000]).unwrap(),
        |path| copy_sibling(path, "KRRvKR.rtbw.crc"),
    ];
    for damage in damages {
        let checksums = copy_of(&MADE_UP.extras.join("checksums"));
        let file = checksums.path().join(format!("{VICTIM}.crc"));
        damage(&file);
        for peek in [false, true] {
            let mut catalog = MADE_UP.catalog.clone();
            catalog.add_checksum_folder(&checksums).unwrap();
            let tablebase = Tablebase::new(catalog, config(|config| config.peek = peek)).unwrap();
            let error = with_engine(&tablebase, async |e| only_the_victim_fails(&e).await);
            assert!(matches!(error, ProbeError::Corrupt { .. }), "{error}");
            assert_eq!(error.path(), Some(&*file));
        }
    }
}

/// Mixes the files of two versions of `KRvK.rtbz`, whose answers differ.
fn check_versions(ours: &Path, theirs: &Path) {
    let question = Question::new("8/8/8/8/3k4/8/8/K6R w - - 0 1", Kind::Mainline);
    let ask = |catalog| -> Result<Answer, ProbeError> {
        let tablebase = Tablebase::new(catalog, Config::default()).unwrap();
        with_engine(&tablebase, async |engine| question.ask(&mut engine.request()).await)
    };
    let answer = ask(catalog_of(ours)).unwrap();
    let mut other = catalog_of(ours);
    other.add_folder(Variant::Standard, theirs).unwrap();
    assert_ne!(ask(other).unwrap(), answer);

    let (ours_sealed, mixed) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    seal_into(ours_sealed.path(), &ours.join("KRvK.rtbz"));
    seal_into(mixed.path(), &theirs.join("KRvK.rtbz"));
    let foreign = fs::read(theirs.join("KRvK.rtbz")).unwrap();
    for len in [8, 64, 500, 1024, 4096, 8192, foreign.len()] {
        fs::write(mixed.path().join("KRvK.rtbz.prefix"), &foreign[..len.min(foreign.len())])
            .unwrap();
        let mut catalog = catalog_of(ours);
        catalog.add_prefix_folder(&mixed).unwrap();
        assert_eq!(ask(catalog.clone()).unwrap(), answer, "a prefix of {len} bytes");
        catalog.add_checksum_folder(&ours_sealed).unwrap();
        assert_eq!(ask(catalog).unwrap(), answer, "a prefix of {len} bytes, with checksums");
    }

    let mut catalog = catalog_of(ours);
    catalog.add_checksum_folder(&mixed).unwrap();
    let error = ask(catalog).unwrap_err();
    assert!(error.to_string().contains("checksum file"), "{error}");
}

#[test]
fn files_of_another_version_never_change_an_answer() {
    let theirs = TempDir::new().unwrap();
    let endgame = material("KRvK");
    let format = || SubtableFormat::plain(endgame);
    let mut writer =
        TableWriter::new(Variant::Standard, endgame, Metric::Dtz, None, format).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let position = random_position(Variant::Standard, endgame, &mut random);
        writer.set(position.board(), Color::White, Wdl::Win, random.u32(1..30)).unwrap();
    }
    writer.save(theirs.path(), Durability::Scratch).unwrap();
    check_versions(MADE_UP.folder(), theirs.path());
}

#[test]
#[ignore = "needs ../shared"]
fn shared_rounded_and_unrounded_files_do_not_mix() {
    let (rounded, unrounded) = (shared("tables/standard"), shared("tables/unrounded"));
    check_versions(&rounded, &unrounded);

    let swapped = copy_of(&unrounded);
    fs::copy(rounded.join("KRvK.rtbw"), swapped.path().join("KRvK.rtbw")).unwrap();
    check_versions(swapped.path(), &rounded);
}
