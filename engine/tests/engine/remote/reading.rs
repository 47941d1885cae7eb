//! What is read from a mirror, alone or beside local files.

use std::{collections::HashSet, fs, os::unix::fs::symlink, thread, time::Duration};

use syzring_engine::{Config, LocalEngine, Purpose, Scope, Speculate, Tablebase, Variant};
use tempfile::TempDir;

use super::{check_all, network, remote_catalog, remote_tablebase, when_idle};
use crate::{
    disk::Disk,
    mirror::{Asked, Mirror},
    questions::{Case, Kind, chess},
    simulation::{simulate, with_engine},
    tables::{MADE_UP, OFFICIAL, catalog_of, config, copy_of},
};

#[test]
fn tables_prefixes_and_checksums_may_each_be_local_or_remote() {
    // Prefixes as `syzring prefix` writes them, which end within a segment.
    let prefixes = copy_of(&MADE_UP.extras.join("prefixes"));
    for prefix in fs::read_dir(&prefixes).unwrap().flatten() {
        let file = fs::File::options().write(true).open(prefix.path()).unwrap();
        file.set_len(prefix.metadata().unwrap().len().saturating_sub(64)).unwrap();
    }
    let checksums = MADE_UP.extras.join("checksums");
    let (network, folders) = (network(|_| ()), [MADE_UP.folder(), prefixes.path(), &checksums]);
    let mirrors = folders.map(Mirror::of);
    for choice in 1..12 {
        let remote = |which: usize| {
            (choice >> which & 1 == 1).then(|| network.list(&mirrors[which].address).unwrap())
        };
        let mut catalog = catalog_of(folders[0]);
        remote(0).map(|it| catalog.add_remote_folder(Variant::Standard, &it).unwrap());
        catalog.add_prefix_folder(folders[1]).unwrap();
        remote(1).map(|it| catalog.add_remote_prefix_folder(&it));
        if choice < 8 {
            catalog.add_checksum_folder(folders[2]).unwrap();
            remote(2).map(|it| catalog.add_remote_checksum_folder(&it));
        }
        let tablebase = Tablebase::new(catalog, config(|c| c.peek = false)).unwrap();
        with_engine(&tablebase, async |engine| {
            let mut request = engine.request().traced();
            request.check_prefixes().await;
            assert!(choice == 8 || request.trace().is_empty(), "{choice}");
            MADE_UP.cases[0].check(&mut request).await;
            assert!(request.trace().iter().any(|read| read.from_prefix), "{choice}");
        });
        check_all(&tablebase, &MADE_UP);
        let statistics = tablebase.statistics();
        assert_eq!(statistics.checksum_failures, 0, "{choice}");
        assert!(statistics.devices.iter().all(|device| device.failed_reads == 0), "{choice}");
    }
}

/// A remote file's size becomes known at any moment of another thread's attempt.
#[test]
fn threads_may_race_to_a_files_first_read() {
    let mirrors = [MADE_UP.folder(), &MADE_UP.extras].map(Mirror::of);
    let network = network(|_| ());
    for round in 0..40 {
        let mut catalog = remote_catalog(&network, &mirrors[0].address);
        let extras = network.list(&mirrors[1].address).unwrap();
        catalog.add_remote_prefix_folder(&extras);
        (round % 2 == 0).then(|| catalog.add_remote_checksum_folder(&extras));
        let tablebase = Tablebase::new(catalog, Config::default()).unwrap();
        let ask =
            |case: &Case| with_engine(&tablebase, async |it| case.check(&mut it.request()).await);
        thread::scope(|scope| {
            MADE_UP.cases[..6].iter().for_each(|it| drop(scope.spawn(|| ask(it))))
        });
        let statistics = tablebase.statistics();
        assert_eq!(statistics.checksum_failures, 0);
        assert!(statistics.devices.iter().all(|device| device.failed_reads == 0));
    }
}

#[test]
fn a_mirror_stands_in_for_a_damaged_local_table() {
    let (local, mirror) = (copy_of(MADE_UP.folder()), Mirror::of(MADE_UP.folder()));
    let victim = local.path().join("KRPvKR.rtbw");
    fs::write(&victim, vec![7; victim.metadata().unwrap().len() as usize]).unwrap();
    let mut catalog = remote_catalog(&network(|_| ()), &mirror.address);
    catalog.add_folder(Variant::Standard, &local).unwrap();
    catalog.add_checksum_folder(MADE_UP.extras.join("checksums")).unwrap();
    check_all(&Tablebase::new(catalog, Config::default()).unwrap(), &MADE_UP);
    let reads = mirror.take_requests().into_iter().filter(Asked::is_read);
    assert_eq!(HashSet::from_iter(reads.map(|it| it.path)), HashSet::from(["/KRPvKR.rtbw".into()]));
}

#[test]
fn a_sealed_copy_stands_in_for_a_mirror_that_is_down() {
    let (mirror, mut catalog) = (Mirror::of(MADE_UP.folder()), catalog_of(MADE_UP.folder()));
    let folder = network(|_| ()).list(&mirror.address).unwrap();
    catalog.add_remote_folder(Variant::Standard, &folder).unwrap();
    catalog.add_checksum_folder(MADE_UP.extras.join("checksums")).unwrap();
    mirror.go_down();
    check_all(&Tablebase::new(catalog, Config::default()).unwrap(), &MADE_UP);
}

#[test]
fn look_ahead_reads_nothing_remote() {
    const PROMOTED: &str = "KQRvKR.rtbw";
    let site = TempDir::new().unwrap();
    symlink(MADE_UP.folder().join(PROMOTED), site.path().join(PROMOTED)).unwrap();
    let listed = network(|_| ()).list(&Mirror::of(site.path()).address).unwrap();
    // Only the look-ahead from this position comes to a promotion.
    let position = chess("7k/1P6/8/8/8/8/r7/R5K1 b - - 0 1");
    for is_remote in [false, true] {
        let (disk, mut catalog) = (Disk::steady(), catalog_of(MADE_UP.folder()));
        is_remote.then(|| catalog.add_remote_folder(Variant::Standard, &listed).unwrap());
        let settings = config(|c| (c.look_ahead, c.speculate) = (32, Speculate::Never));
        let tablebase = disk.tablebase(catalog, settings);
        simulate(async {
            let engine = tablebase.local().unwrap();
            engine.request().probe(&position, Scope::FULL).await.unwrap();
            // The simulation's clock gets there only once the look-ahead has ended.
            tokio::time::sleep(Duration::from_secs(120)).await;
        });
        assert!(tablebase.statistics().look_ahead_segments > 0);
        if is_remote {
            assert_eq!(when_idle(&tablebase).requests, 1, "only the index page is asked for");
        } else {
            assert!(disk.log().iter().any(|read| read.is_of(PROMOTED)));
        }
    }
}

/// Real tables have very different numbers of values in neighbouring blocks.
#[test]
#[ignore = "needs official tables"]
fn most_blocks_of_official_tables_are_guessed_right() {
    let mirror = Mirror::of(OFFICIAL.folder());
    let late_blocks = |speculate| {
        let catalog = remote_catalog(&network(|_| ()), &mirror.address);
        let settings = config(|c| (c.speculate, c.block_cache_bytes) = (speculate, 0));
        let tablebase = Tablebase::new(catalog, settings).unwrap();
        // An engine remembers where its last blocks lay, and would not have to guess those.
        let of_case = |case: &Case| {
            with_engine(&tablebase, async |engine: LocalEngine| {
                let mut request = engine.request().traced();
                case.check(&mut request).await;
                let blocks = request.trace().iter().filter(|read| read.purpose == Purpose::Block);
                blocks.filter(|read| !read.speculative).count()
            })
        };
        OFFICIAL.of_kind(Kind::Wdl).map(of_case).sum::<usize>()
    };
    let (guessing, not_guessing) = (late_blocks(Speculate::Idle), late_blocks(Speculate::Never));
    assert!(2 * guessing < not_guessing, "{guessing} against {not_guessing}");
    check_all(&remote_tablebase(&mirror, |_| ()), &OFFICIAL);
}
