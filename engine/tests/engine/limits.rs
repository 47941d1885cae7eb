//! The engine in a process that has few file descriptors, or little memory.

use std::{fs, iter};

use fastrand::Rng;
use syzring_engine::{
    Backend, Catalog, Config, Metric, ProbeError, Tablebase, Variant, Wdl,
    shakmaty::variant::VariantPosition,
};
use syzring_files::catalog::reachable;
use syzring_syzygy::table::write::{Durability, SubtableFormat, TableWriter};

use crate::{
    child::in_child,
    disk::Disk,
    questions::random_position,
    simulation::{allocated_bytes, eventually, simulate, together, with_engine},
    tables::{Extras, MADE_UP, catalog_of, config, material},
};

fn limit_descriptors(limit: u64) {
    let limit = libc::rlimit { rlim_cur: limit, rlim_max: limit };
    // SAFETY: `limit` is valid for the length of the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}

/// Both tables of every endgame of up to 7 pieces. Each holds a single value, which is returned
/// with a position.
fn write_all_endgames(folder: &std::path::Path) -> Vec<(VariantPosition, Wdl)> {
    let mut random = Rng::with_seed(1);
    let endgames = reachable(Variant::Standard, ["KPPPPPvK", "KPPPPvKP", "KPPPvKPP"].map(material));
    let write = |endgame| {
        let wdl = random.choice([Wdl::Loss, Wdl::Draw, Wdl::CursedWin, Wdl::Win]).unwrap();
        for metric in [Metric::Wdl, Metric::Dtz] {
            let format = || SubtableFormat::plain(endgame);
            let writer = TableWriter::new(Variant::Standard, endgame, metric, Some(wdl), format);
            writer.unwrap().save(folder, Durability::Scratch).unwrap();
        }
        (random_position(Variant::Standard, endgame, &mut random), wdl)
    };
    endgames.into_iter().map(write).collect()
}

#[test]
fn thousands_of_files_are_served_with_few_descriptors() {
    const CLIENTS: usize = 100;
    in_child(|| {
        let folder = tempfile::tempdir().unwrap();
        let positions = write_all_endgames(folder.path());
        assert_eq!(2 * positions.len(), 3022);
        limit_descriptors(1024);

        for (&io, max_open_files) in Backend::ALL.iter().zip([None, None, Some(16), Some(16)]) {
            let mut config = config(|config| (config.io, config.peek) = (io, false));
            config.max_open_files = max_open_files;
            let tablebase = Tablebase::new(catalog_of(folder.path()), config).unwrap();
            with_engine(&tablebase, async |engine| {
                together(positions.chunks(positions.len().div_ceil(CLIENTS)).map(|share| {
                    let (mut request, share) = (engine.request(), share.to_vec());
                    async move {
                        for (position, wdl) in share {
                            let VariantPosition::Chess(position) = position else { unreachable!() };
                            assert_eq!(request.stored_wdl(&position).await.unwrap(), wdl);
                            request.stored_dtz(&position, Wdl::Win).await.unwrap();
                        }
                    }
                }))
                .await;
            });
            assert_eq!(tablebase.statistics().devices[0].reads, 3022);
            // Files that are opened at the same time can each take the last place. Other threads
            // close them, and may still be at those of the round before.
            let most = max_open_files.unwrap_or(512) + CLIENTS + 16;
            let are_few_open = || fs::read_dir("/proc/self/fd").unwrap().count() <= most;
            with_engine(&tablebase, async |_| eventually(are_few_open).await);
        }
    });
}

#[test]
fn a_lack_of_descriptors_is_an_overload_that_passes() {
    in_child(|| {
        let tablebase = Tablebase::new(MADE_UP.with_prefixes(), Config::default()).unwrap();
        limit_descriptors(256);
        with_engine(&tablebase, async |engine| {
            let all_the_rest: Vec<_> = iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
            let outcome = MADE_UP.cases[0].attempt(&mut engine.request()).await;
            assert!(matches!(outcome, Err(ProbeError::Overloaded)), "{outcome:?}");
            drop(all_the_rest);
            // An opening that began in the shortage may still fail for whoever joins it.
            for _ in 0..10_000 {
                match MADE_UP.cases[0].attempt(&mut engine.request()).await {
                    Ok(()) => return,
                    Err(error) => assert!(matches!(error, ProbeError::Overloaded), "{error}"),
                }
            }
            panic!("the overload never passes");
        });
    });
}

#[test]
fn a_few_free_descriptors_are_enough_for_a_lone_request() {
    in_child(|| {
        let catalog = MADE_UP.with(Extras { prefixes: true, checksums: true, copies: false });
        limit_descriptors(256);
        for peek in [true, false] {
            let config = config(|config| (config.peek, config.block_cache_bytes) = (peek, 0));
            with_engine(&Tablebase::new(catalog.clone(), config).unwrap(), async |engine| {
                let mut the_rest: Vec<_> =
                    iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
                the_rest.truncate(the_rest.len() - 4);
                for case in &MADE_UP.cases[..40] {
                    case.check(&mut engine.request()).await;
                }
            });
        }
    });
}

#[test]
fn replaced_tables_leave_no_memory_behind() {
    const RELOADS: isize = 50;
    simulate(async {
        // On the simulated disk, all memory is taken and given back on this thread.
        // A look-ahead would keep its engine until the simulated clock moves on.
        let tablebase = Disk::steady().tablebase(Catalog::new(), config(|it| it.look_ahead = 0));
        let held_after_reloads = async || {
            for _ in 0..RELOADS {
                tablebase.reload(MADE_UP.catalog.clone());
                MADE_UP.cases[0].check(&mut tablebase.local().unwrap().request()).await;
                tablebase.reload(Catalog::new());
            }
            allocated_bytes()
        };
        let (before, after) = (held_after_reloads().await, held_after_reloads().await);
        // Each round decodes about ten codes of 9 KiB or more. Only the disk's log may grow.
        assert!(after - before < RELOADS * (9 << 10), "from {before} to {after}");
    });
}
