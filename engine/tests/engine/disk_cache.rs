//! The disk cache: what it saves, and that nothing which befalls it can change an answer.

use std::{fs, path::Path};

use fastrand::Rng;
use syzring_engine::{
    Backend, Catalog, Config, DiskCache, DiskCacheStatistics, ProbeError, Speculate, Tablebase,
};
use tempfile::TempDir;

use crate::{
    mirror::Mirror,
    questions::chess,
    remote::{attempt_one, check_all, network, remote_catalog},
    simulation::with_engine,
    tables::{MADE_UP, catalog_of, config, copy_of},
};

/// A position of `KRPvKR` whose block none of the usual questions reads.
const UNSEEN: &str = "7k/8/8/8/1r6/8/4P3/K2R4 w - - 0 1";

/// Without guesses, the same questions read the same segments.
fn cached_config(cache: &DiskCache) -> Config {
    config(|c| (c.disk_cache, c.speculate) = (Some(cache.clone()), Speculate::Never))
}

/// The cache as a process finds it that starts after this one is killed.
fn restart(cache: &DiskCache, folder: &Path, max_bytes: Option<u64>) -> (DiskCache, TempDir) {
    cache.flush();
    let copy = copy_of(folder);
    (DiskCache::open(&copy, max_bytes).unwrap(), copy)
}

fn new_cache(max_bytes: Option<u64>) -> (DiskCache, TempDir) {
    let folder = TempDir::new().unwrap();
    (DiskCache::open(&folder, max_bytes).unwrap(), folder)
}

fn in_front_of(mirror: &Mirror, cache: &DiskCache) -> Tablebase {
    let network = network(|config| config.disk_cache = Some(cache.clone()));
    Tablebase::new(remote_catalog(&network, &mirror.address), cached_config(cache)).unwrap()
}

/// Asks one question after the other, and returns how many reads went to the tables themselves.
fn table_reads(tablebase: &Tablebase) -> usize {
    with_engine(tablebase, async |engine| {
        let mut request = engine.request().traced();
        for case in &MADE_UP.cases {
            case.check(&mut request).await;
        }
        request.trace().iter().filter(|read| !read.from_disk_cache).count()
    })
}

fn statistics(tablebase: &Tablebase) -> DiskCacheStatistics {
    tablebase.statistics().disk_cache.unwrap()
}

fn unpeeked(catalog: &Catalog, cache: &DiskCache) -> Tablebase {
    let mut config = cached_config(cache);
    config.peek = false;
    Tablebase::new(catalog.clone(), config).unwrap()
}

#[test]
fn local_tables_are_read_once_with_every_back_end() {
    let (cache, folder) = new_cache(None);
    let cold = table_reads(&unpeeked(&MADE_UP.catalog, &cache));
    for (&io, direct) in Backend::ALL.iter().zip([true, false, true, false]) {
        let (cache, _folder) = restart(&cache, folder.path(), None);
        let mut config = cached_config(&cache);
        (config.io, config.direct, config.peek) = (io, direct, false);
        let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
        let warm = table_reads(&tablebase);
        assert!(20 * warm < cold, "{io}: {warm} against {cold}");
        assert_eq!(statistics(&tablebase).damaged, 0);
    }
}

#[test]
fn a_restart_asks_the_mirror_only_for_versions_and_works_without_it() {
    let (mirror, (cache, folder)) = (Mirror::of(MADE_UP.folder()), new_cache(None));
    let fetched = || mirror.take_requests().iter().map(|asked| asked.bytes).sum::<usize>();
    table_reads(&in_front_of(&mirror, &cache));
    let cold = fetched();
    let (cache, folder) = restart(&cache, folder.path(), None);
    table_reads(&in_front_of(&mirror, &cache));
    let warm = fetched();
    assert!(20 * warm < cold, "{warm} against {cold}");

    mirror.go_down();
    let (cache, _folder) = restart(&cache, folder.path(), None);
    let tablebase = in_front_of(&mirror, &cache);
    with_engine(&tablebase, async |engine| {
        for case in &MADE_UP.cases {
            case.check(&mut engine.request()).await;
        }
        let unseen = chess(UNSEEN);
        let lacking = engine.request().wdl(&unseen).await;
        assert!(matches!(lacking, Err(ProbeError::Unreachable { .. })), "{lacking:?}");
    });
}

#[test]
fn entries_belong_to_one_version_of_a_file() {
    let (tables, (cache, _folder)) = (copy_of(MADE_UP.folder()), new_cache(None));
    let mirror = Mirror::of(tables.path());
    let both = || [in_front_of(&mirror, &cache), unpeeked(&catalog_of(tables.path()), &cache)];
    both().iter().for_each(|tablebase| attempt_one(tablebase).unwrap());
    cache.flush();
    let victim = tables.path().join("KRPvKR.rtbw");
    fs::write(&victim, vec![7; victim.metadata().unwrap().len() as usize]).unwrap();
    for tablebase in both() {
        assert!(matches!(attempt_one(&tablebase), Err(ProbeError::Corrupt { .. })));
    }
}

#[test]
fn a_local_table_that_changes_before_its_first_use_gets_no_cached_entry() {
    let (tables, (cache, _folder)) = (copy_of(MADE_UP.folder()), new_cache(None));
    attempt_one(&unpeeked(&catalog_of(tables.path()), &cache)).unwrap();
    cache.flush();
    let tablebase = unpeeked(&catalog_of(tables.path()), &cache);
    let victim = tables.path().join("KRPvKR.rtbw");
    fs::write(&victim, vec![0; victim.metadata().unwrap().len() as usize]).unwrap();
    assert!(matches!(attempt_one(&tablebase), Err(ProbeError::Corrupt { .. })));
}

#[test]
fn no_damage_changes_an_answer() {
    let (mirror, (cache, folder)) = (Mirror::of(MADE_UP.folder()), new_cache(None));
    check_all(&in_front_of(&mirror, &cache), &MADE_UP);
    let damages: [fn(&mut Vec<u8>, &mut Rng); _] = [
        |bytes, random| bytes.chunks_mut(4000).for_each(|it| it[random.usize(..it.len())] ^= 1),
        |bytes, random| bytes.truncate(random.usize(..bytes.len())),
        |bytes, random| random.shuffle(bytes.as_chunks_mut::<16>().0),
        |bytes, random| random.shuffle(bytes.as_chunks_mut::<8192>().0),
        |bytes, _| bytes.fill(0xff),
    ];
    let mut noticed = 0;
    for (seed, damage) in (0..2 * damages.len()).zip(damages.iter().cycle()) {
        // Half are damaged while they are in use.
        cache.flush();
        let copy = copy_of(folder.path());
        let open = || DiskCache::open(&copy, None).unwrap();
        let (running, random) = ((seed % 2 == 0).then(open), &mut Rng::with_seed(seed as u64));
        for file in fs::read_dir(&copy).unwrap().flatten() {
            let mut bytes = fs::read(file.path()).unwrap();
            damage(&mut bytes, random);
            fs::write(file.path(), bytes).unwrap();
        }
        let tablebase = in_front_of(&mirror, &running.unwrap_or_else(open));
        check_all(&tablebase, &MADE_UP);
        noticed += usize::from(statistics(&tablebase).damaged > 0);
    }
    assert!(noticed >= 7, "{noticed}");
}

#[test]
fn it_keeps_to_its_size_and_can_be_resized() {
    let size = |folder: &TempDir| -> u64 {
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum()
    };
    let held = |cache| statistics(&unpeeked(&Catalog::new(), cache)).bytes;
    let (cache, folder) = new_cache(None);
    check_all(&unpeeked(&MADE_UP.catalog, &cache), &MADE_UP);
    let (larger, _folder) = restart(&cache, folder.path(), Some(1 << 40));
    assert!(held(&cache) > 2 << 20);
    assert_eq!(held(&larger), held(&cache));

    // With no block cache either, entries are replaced while they are being read.
    let (small, folder) = restart(&cache, folder.path(), Some(1 << 20));
    let mut config = cached_config(&small);
    (config.block_cache_bytes, config.peek) = (0, false);
    let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
    (0..3).for_each(|_| check_all(&tablebase, &MADE_UP));
    small.flush();
    assert!((1_000_000..=1 << 20).contains(&size(&folder)), "{}", size(&folder));
    assert_eq!(statistics(&tablebase).damaged, 0);
}

#[test]
fn it_is_open_only_once() {
    let (_cache, folder) = new_cache(None);
    let refusal = DiskCache::open(&folder, None).unwrap_err().to_string();
    assert!(refusal.contains("another process is using it"), "{refusal}");
    assert!(DiskCache::open(folder.path().join("small"), Some(1000)).is_err());
}

/// A tablebase whose caches hold a read of `KRPvKR.rtbw` in which the mirror has changed one byte.
/// The mirror is sound again.
fn after_a_bad_read(mirror: &Mirror, cache: &DiskCache, offset: usize) -> Tablebase {
    mirror.change(move |asked, reply| {
        let is_header = asked.headers.get("range").is_some_and(|it| it.starts_with("bytes=0-"));
        if asked.path.ends_with("KRPvKR.rtbw") && is_header {
            reply.body[offset] ^= 1;
        }
    });
    let tablebase = in_front_of(mirror, cache);
    assert_eq!(attempt_one(&tablebase).is_ok(), offset > 0);
    mirror.change(|_, _| ());
    tablebase
}

#[test]
fn a_sign_of_damage_drops_what_a_mirror_has_sent() {
    let (mirror, (cache, folder)) = (Mirror::of(MADE_UP.folder()), new_cache(None));
    let tablebase = after_a_bad_read(&mirror, &cache, 0);
    let (restarted, _folder) = restart(&cache, folder.path(), None);
    attempt_one(&tablebase).unwrap();
    attempt_one(&in_front_of(&mirror, &restarted)).unwrap();
}

#[test]
fn a_reload_reads_unchecked_entries_again_while_the_mirror_is_up() {
    let (mirror, (cache, _folder)) = (Mirror::of(MADE_UP.folder()), new_cache(None));
    let network = network(|config| config.disk_cache = Some(cache.clone()));
    let catalog = || remote_catalog(&network, &mirror.address);
    let tablebase = Tablebase::new(catalog(), cached_config(&cache)).unwrap();
    let cold = table_reads(&tablebase);
    cache.flush();
    tablebase.reload(catalog());
    assert!(2 * table_reads(&tablebase) > cold);

    tablebase.reload(catalog());
    mirror.go_down();
    table_reads(&tablebase);
}

#[test]
fn a_restart_does_not_forget_what_a_reload_has_put_in_doubt() {
    let (mirror, (cache, folder)) = (Mirror::of(MADE_UP.folder()), new_cache(None));
    let fetched = |tablebase: &Tablebase| {
        table_reads(tablebase);
        mirror.take_requests().iter().map(|asked| asked.bytes).sum::<usize>()
    };
    let tablebase = in_front_of(&mirror, &cache);
    let cold = fetched(&tablebase);
    tablebase.reload(remote_catalog(&network(|_| ()), &mirror.address));
    let (cache, folder) = restart(&cache, folder.path(), None);
    assert!(2 * fetched(&in_front_of(&mirror, &cache)) > cold);

    // Once they have been read again they stay, and so do those of a cache without the file.
    for has_epochs in [true, false] {
        cache.flush();
        if !has_epochs {
            fs::remove_file(folder.path().join("syzring-1.epochs")).unwrap();
        }
        let (cache, _folder) = restart(&cache, folder.path(), None);
        assert!(20 * fetched(&in_front_of(&mirror, &cache)) < cold);
    }
}

#[test]
fn what_is_read_again_takes_the_place_of_a_bad_entry() {
    let (mirror, (cache, folder)) = (Mirror::of(MADE_UP.folder()), new_cache(None));
    let holds_sound_header = |cache: &DiskCache| {
        cache.flush();
        let table = fs::read(MADE_UP.folder().join("KRPvKR.rtbw")).unwrap();
        let segments = fs::read(folder.path().join("syzring-1.segments")).unwrap();
        segments.chunks(8192).any(|segment| *segment == table[..8192])
    };
    let tablebase = after_a_bad_read(&mirror, &cache, 8191);
    assert!(!holds_sound_header(&cache));
    tablebase.reload(remote_catalog(&network(|_| ()), &mirror.address));
    attempt_one(&tablebase).unwrap();
    assert!(holds_sound_header(&cache));
}
