//! What is checked with no setting: small tables before their first answer, and large ones after it.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use fastrand::Rng;
use syzring_engine::{
    Catalog, Config, DiskCache, Metric, ProbeError, TableName, Tablebase, Variant, Wdl,
};
use syzring_syzygy::table::{
    checksum::{CHUNK_BYTES, Checksum, ChunkDigest},
    seal,
    write::{Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

use crate::{
    files::{VICTIM, check_all, cut, only_the_victim_fails, replace},
    mirror::Mirror,
    questions::{Kind, Question, random_position},
    remote::{network, remote_catalog},
    simulation::{eventually, with_engine},
    tables::{MADE_UP, catalog_of, config, copy_of, material, seal_into},
};

/// A copy of the made-up tables, and an empty seal folder.
struct Site {
    tables: TempDir,
    seals: TempDir,
}

impl Site {
    fn new() -> Site {
        Site { tables: copy_of(MADE_UP.folder()), seals: TempDir::new().unwrap() }
    }

    /// With this table intact, but padded until it is too large to verify on the spot.
    fn with_large(name: &str) -> Site {
        Site::new().padding(name)
    }

    fn padding(self, name: &str) -> Site {
        let mut bytes = fs::read(self.at(name)).unwrap();
        bytes.truncate(bytes.len() - Checksum::BYTES);
        let (file, mut padded) = (File::create(self.at(name)).unwrap(), vec![0; 65 << 20]);
        padded[..bytes.len()].copy_from_slice(&bytes);
        file.write_all_at(&bytes, 0).unwrap();
        file.write_all_at(&Checksum::of(&padded).0, 65 << 20).unwrap();
        self
    }

    fn at(&self, name: &str) -> PathBuf {
        self.tables.path().join(name)
    }

    fn own_seal(&self) -> PathBuf {
        self.seals.path().join(format!("{VICTIM}.crc"))
    }

    fn start_with(&self, change: impl FnOnce(&mut Config, &mut Catalog)) -> Tablebase {
        let (mut config, mut catalog) = (Config::default(), catalog_of(self.tables.path()));
        config.seal_folder = Some(self.seals.path().to_owned());
        change(&mut config, &mut catalog);
        Tablebase::new(catalog, config).unwrap()
    }

    fn start(&self) -> Tablebase {
        self.start_with(|_, _| ())
    }
}

fn name(file_name: &str) -> TableName {
    TableName::from_file_name(file_name).unwrap()
}

/// Damages a file, or undoes that.
fn flip(path: &Path, offset: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[!byte[0]], offset).unwrap();
}

/// Damages a byte that no lookup reads, in a table's last segment.
fn flip_padding(path: &Path) {
    flip(path, path.metadata().unwrap().len() - 17);
}

fn zero_second_half(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    let bytes = file.metadata().unwrap().len();
    file.set_len(bytes / 2).and_then(|()| file.set_len(bytes)).unwrap();
}

/// Requires right answers to all questions, and says whether any was unchecked.
fn has_unchecked_answers(tablebase: &Tablebase) -> bool {
    with_engine(tablebase, async |engine| {
        let mut request = engine.request();
        for case in &MADE_UP.cases {
            case.check(&mut request).await;
        }
        request.cost().unchecked
    })
}

#[track_caller]
fn assert_refused(tablebase: &Tablebase, expected: &str) {
    let error = with_engine(tablebase, async |engine| only_the_victim_fails(&engine).await);
    assert!(matches!(error, ProbeError::Corrupt { .. }), "{error}");
    assert!(error.to_string().contains(expected), "{error}");
}

fn wait_until(tablebase: &Tablebase, condition: impl Fn() -> bool) {
    with_engine(tablebase, async |_| eventually(condition).await);
}

#[test]
fn a_damaged_small_table_gives_no_value_until_it_is_mended() {
    let damages: [(fn(&Path), _); 2] =
        [(flip_padding, "the checksum of its contents"), (zero_second_half, "not the zeros")];
    for (damage, expected) in damages {
        let site = Site::new();
        damage(&site.at(VICTIM));
        assert_refused(&site.start(), expected);

        let restarted = site.start();
        assert_refused(&restarted, expected);
        assert_eq!(restarted.statistics().damaged_tables, [name(VICTIM)]);
        replace(&site.at(VICTIM), &fs::read(MADE_UP.folder().join(VICTIM)).unwrap());
        assert!(!has_unchecked_answers(&restarted));
        assert_eq!(restarted.statistics().damaged_tables, []);
    }
}

#[test]
fn trust_turns_the_checks_off() {
    let site = Site::new();
    flip_padding(&site.at(VICTIM));
    let tablebase = site.start_with(|config, _| config.trust = true);
    assert!(!has_unchecked_answers(&tablebase));
    assert_eq!(tablebase.statistics().unchecked_tables.len(), MADE_UP.catalog.table_count());
    assert_eq!(site.seals.path().read_dir().unwrap().count(), 0);
}

/// Only a seal lets a table with this damage give checked answers, since a pass would fail.
fn assert_answers_from_a_seal(site: &Site, change: impl FnOnce(&mut Config, &mut Catalog)) {
    flip(&site.at(VICTIM), 1 << 20);
    assert!(!has_unchecked_answers(&site.start_with(change)));
}

#[test]
fn a_small_table_is_verified_once_and_later_damage_fails_its_segments() {
    let site = Site::new();
    assert!(!has_unchecked_answers(&site.start()));
    let right = MADE_UP.extras.join(format!("checksums/{VICTIM}.crc"));
    assert_eq!(fs::read(site.own_seal()).unwrap(), fs::read(right).unwrap());
    flip(&site.at(VICTIM), 5000);
    assert_refused(&site.start(), "a segment that matches");
}

#[test]
fn checksum_files_are_found_beside_tables_and_among_prefixes() {
    let site = Site::with_large(VICTIM);
    let fast = TempDir::new().unwrap();
    seal_into(fast.path(), &site.at(VICTIM));
    assert_answers_from_a_seal(&site, |_, catalog| _ = catalog.add_prefix_folder(&fast).unwrap());

    let file_name = format!("{VICTIM}.crc");
    fs::copy(fast.path().join(&file_name), site.at(&file_name)).unwrap();
    assert!(!has_unchecked_answers(&site.start()));
    let one_by_one = |_: &mut Config, catalog: &mut Catalog| {
        *catalog = Catalog::new();
        let names = MADE_UP.catalog.table_names();
        names.for_each(|name| catalog.add_file(site.at(&name.to_string())).unwrap());
    };
    assert!(!has_unchecked_answers(&site.start_with(one_by_one)));
}

#[test]
fn a_seal_that_does_not_fit_is_passed_over_and_made_again() {
    let right = fs::read(MADE_UP.extras.join(format!("checksums/{VICTIM}.crc"))).unwrap();
    let (other, later_format) = (Site::new(), [&right[..8], &[2], &right[9..]].concat());
    flip(&other.at(VICTIM), other.at(VICTIM).metadata().unwrap().len() - 1);
    seal_into(other.seals.path(), &other.at(VICTIM));
    for stale in [fs::read(other.own_seal()).unwrap(), later_format, right[..70].to_vec(), vec![]] {
        let site = Site::new();
        fs::write(site.own_seal(), &stale).unwrap();
        fs::write(site.at(&format!("{VICTIM}.crc")), &stale).unwrap();
        assert!(!has_unchecked_answers(&site.start()));
        assert_eq!(fs::read(site.own_seal()).unwrap(), right);
        // As C and Python add a folder.
        let beside = site.at(&format!("{VICTIM}.crc"));
        assert!(!has_unchecked_answers(&site.start_with(|_, it| it.add_file(beside).unwrap())));
    }
}

#[test]
fn without_a_folder_to_write_in_tables_are_sealed_all_the_same() {
    let site = Site::with_large(VICTIM);
    let tablebase =
        site.start_with(|config, _| config.seal_folder = Some("/dev/null/seals".into()));
    tablebase.seal_when_idle();
    wait_until(&tablebase, || tablebase.statistics().unchecked_tables.is_empty());
    assert!(!has_unchecked_answers(&tablebase));
}

#[test]
fn a_large_table_is_marked_until_it_is_sealed() {
    let site = Site::with_large(VICTIM);
    let tablebase = site.start();
    assert!(has_unchecked_answers(&tablebase));
    assert_eq!(tablebase.statistics().unchecked_tables, [name(VICTIM)]);
    assert_eq!(tablebase.verify_used(4).unwrap(), [name(VICTIM)]);
    assert_eq!(tablebase.verify_used(5).unwrap(), []);
    assert!(!has_unchecked_answers(&tablebase));
    assert_answers_from_a_seal(&site, |_, _| ());
}

#[test]
fn a_large_table_that_ends_in_zeros_is_refused_at_once() {
    let site = Site::with_large(VICTIM);
    zero_second_half(&site.at(VICTIM));
    assert_refused(&site.start(), "not the zeros");

    let (mirror, network) = (Mirror::of(site.tables.path()), network(|_| ()));
    let remote = Tablebase::new(remote_catalog(&network, &mirror.address), config(|_| ()));
    assert_refused(&remote.unwrap(), "not the zeros");
}

#[test]
fn a_large_table_that_fails_its_pass_is_refused_until_it_changes() {
    let site = Site::with_large(VICTIM);
    flip_padding(&site.at(VICTIM));
    let tablebase = site.start();
    assert!(has_unchecked_answers(&tablebase));
    assert_eq!(tablebase.verify_used(7).unwrap_err().path(), Some(&*site.at(VICTIM)));
    wait_until(&tablebase, || tablebase.statistics().unchecked_tables.is_empty());
    // All that these questions need was cached.
    assert_refused(&tablebase, "the checksum of its contents");

    let restarted = site.start();
    assert_refused(&restarted, "the checksum of its contents");

    // Another mode is no repair.
    fs::set_permissions(site.at(VICTIM), Permissions::from_mode(0o600)).unwrap();
    assert_refused(&restarted, "the checksum of its contents");

    // Nor is another date.
    File::open(site.at(VICTIM)).unwrap().set_modified(UNIX_EPOCH).unwrap();
    assert_refused(&restarted, "the checksum of its contents");

    flip_padding(&site.at(VICTIM));
    assert!(!has_unchecked_answers(&restarted));
}

#[test]
fn a_contradiction_has_the_right_table_withdrawn() {
    const WDL: &str = "KPvK.rtbw";
    // By this table, whoever is to move wins.
    let (site, endgame) = (Site::new(), material("KPvK"));
    let format = || SubtableFormat::plain(endgame);
    let writer = TableWriter::new(Variant::Standard, endgame, Metric::Wdl, Some(Wdl::Win), format);
    fs::remove_file(site.at(WDL)).unwrap();
    writer.unwrap().save(site.tables.path(), Durability::Scratch).unwrap();
    let site = site.padding(WDL);
    flip_padding(&site.at(WDL));
    let (tablebase, mut random) = (site.start(), Rng::with_seed(1));
    let error = with_engine(&tablebase, async |engine| {
        for _ in 0..100_000 {
            let position = random_position(Variant::Standard, endgame, &mut random);
            let question = Question { position, kind: Kind::Dtz };
            question.ask(&mut engine.request()).await?;
        }
        Ok(())
    });
    let error: ProbeError = error.unwrap_err();
    assert!(matches!(error, ProbeError::Contradiction { .. }) && error.path().is_none(), "{error}");
    assert_eq!(tablebase.verify_used(0).unwrap_err().path(), Some(&*site.at(WDL)));
    wait_until(&tablebase, || tablebase.statistics().damaged_tables == [name(WDL)]);
}

#[test]
fn a_damaged_prefix_is_named_and_then_passed_over() {
    let (site, fast) = (Site::with_large(VICTIM), TempDir::new().unwrap());
    let prefix = fast.path().join(format!("{VICTIM}.prefix"));
    fs::write(&prefix, &fs::read(site.at(VICTIM)).unwrap()[..2 << 20]).unwrap();
    flip(&prefix, 1 << 20);
    let tablebase = site.start_with(|_, catalog| _ = catalog.add_prefix_folder(&fast).unwrap());
    assert!(has_unchecked_answers(&tablebase));
    assert_eq!(tablebase.verify_used(7).unwrap_err().path(), Some(&*prefix));

    wait_until(&tablebase, || tablebase.statistics().unchecked_tables.is_empty());
    (1..100).for_each(|segment| flip(&prefix, segment * 8192));
    assert!(!has_unchecked_answers(&tablebase));
    assert!(tablebase.statistics().checksum_failures > 1);

    // No pass could vouch for what a host has sent, so an unchecked table does without.
    fs::remove_file(site.own_seal()).unwrap();
    let mirror = Mirror::of(fast.path());
    let listed = network(|_| ()).list(&mirror.address).unwrap();
    assert!(has_unchecked_answers(
        &site.start_with(|_, it| _ = it.add_remote_prefix_folder(&listed))
    ));
}

#[test]
fn a_remembered_seal_that_is_lost_or_damaged_in_use_is_made_again() {
    let damages: [fn(&Path); 2] = [|it| fs::remove_file(it).unwrap(), |it| flip(it, 100)];
    for damage in damages {
        let site = Site::with_large(VICTIM);
        seal_into(site.seals.path(), &site.at(VICTIM));
        let right = fs::read(site.own_seal()).unwrap();
        let tablebase = site.start_with(|config, _| {
            (config.block_cache_bytes, config.max_open_files) = (0, Some(1));
        });
        assert!(!has_unchecked_answers(&tablebase));
        damage(&site.own_seal());
        with_engine(&tablebase, async |engine| {
            for case in &MADE_UP.cases {
                let _ = case.attempt(&mut engine.request()).await;
            }
            check_all(&engine, &MADE_UP.cases).await;
        });
        assert_eq!(tablebase.verify_used(7).unwrap(), []);
        assert_eq!(fs::read(site.own_seal()).unwrap(), right);
    }
}

#[test]
fn a_checksum_file_may_be_written_anew_before_its_first_use() {
    let site = Site::with_large(VICTIM);
    seal_into(site.seals.path(), &site.at(VICTIM));
    let tablebase = site.start_with(|_, it| _ = it.add_checksum_folder(&site.seals).unwrap());
    replace(&site.own_seal(), &fs::read(site.own_seal()).unwrap());
    File::open(site.own_seal()).unwrap().set_modified(UNIX_EPOCH).unwrap();
    assert!(!has_unchecked_answers(&tablebase));
}

#[test]
fn damage_to_its_end_does_not_unseal_a_table() {
    let (site, copy) = (Site::with_large(VICTIM), TempDir::new().unwrap());
    seal_into(site.seals.path(), &site.at(VICTIM));
    fs::copy(site.at(VICTIM), copy.path().join(VICTIM)).unwrap();
    flip(&site.at(VICTIM), (65 << 20) + 15);
    assert_refused(&site.start(), "the checksum of its contents");

    // Zeros are no other version's end, so the seal still holds, and the copy stands in.
    let bytes = site.at(VICTIM).metadata().unwrap().len();
    replace(&site.at(VICTIM), &[]);
    cut(&site.at(VICTIM), bytes);
    assert!(!has_unchecked_answers(&site.start_with(|_, catalog| {
        *catalog = catalog_of(copy.path());
        catalog.add_folder(Variant::Standard, &site.tables).unwrap();
    })));
}

#[test]
fn a_huge_table_that_is_in_doubt_is_refused_until_it_has_passed() {
    let site = Site::new();
    let (bytes, file) =
        (fs::read(site.at(VICTIM)).unwrap(), File::create(site.at(VICTIM)).unwrap());
    let mut first = bytes.clone();
    first.resize(CHUNK_BYTES, 0);
    let mut digests = vec![ChunkDigest::of(&vec![0; CHUNK_BYTES]); 65];
    digests[0] = ChunkDigest::of(&first);
    file.write_all_at(&bytes, 0).unwrap();
    file.write_all_at(&Checksum::of_chunks(&digests).0, 65 << 24).unwrap();
    let other = seal::Subject { name: name(VICTIM), bytes: (65 << 24) + 16, trailer: [1; 16] };
    fs::write(site.own_seal(), seal::write_file(&other, &vec![0; 65 * 2048 + 1])).unwrap();

    let tablebase = site.start();
    let first_error = with_engine(&tablebase, async |engine| {
        for case in &MADE_UP.cases {
            case.attempt(&mut engine.request()).await?;
        }
        Ok::<_, ProbeError>(())
    });
    assert!(first_error.unwrap_err().to_string().contains("now under way"));
    assert_eq!(tablebase.verify_used(0).unwrap(), []);
    assert!(!has_unchecked_answers(&tablebase));
}

/// As on exFAT and rclone mounts, whose inode numbers do not last.
#[test]
fn a_table_with_another_inode_is_read_behind_a_disk_cache() {
    let (site, folder) = (Site::with_large(VICTIM), TempDir::new().unwrap());
    let cache = DiskCache::open(&folder, None).unwrap();
    for trust in [false, true] {
        let tablebase = site.start_with(|config, _| {
            (config.disk_cache, config.trust) = (Some(cache.clone()), trust);
            (config.block_cache_bytes, config.max_open_files) = (0, Some(1));
        });
        for _ in 0..2 {
            for table in [VICTIM, "KRPvKR.rtbw"].map(|name| site.at(name)) {
                let modified = table.metadata().unwrap().modified().unwrap();
                replace(&table, &fs::read(&table).unwrap());
                File::open(&table).unwrap().set_modified(modified).unwrap();
            }
            assert_eq!(has_unchecked_answers(&tablebase), !trust);
        }
    }
}

#[test]
fn checksum_files_on_a_mirror_are_found_and_only_serve_its_own_tables() {
    let site = Site::new();
    let names = MADE_UP.catalog.table_names();
    names.for_each(|name| seal_into(site.tables.path(), &site.at(&name.to_string())));
    let (mirror, network) = (Mirror::of(site.tables.path()), network(|_| ()));
    let mut catalog = remote_catalog(&network, &mirror.address);
    let start = |catalog: &Catalog| Tablebase::new(catalog.clone(), config(|_| ())).unwrap();
    assert!(!has_unchecked_answers(&start(&catalog)));

    mirror.go_down();
    catalog.add_folder(Variant::Standard, MADE_UP.folder()).unwrap();
    assert!(!has_unchecked_answers(&start(&catalog)));
}
