//! The check of prefix files against their tables, made before a request has to wait for it.

use std::fs;

use syzring_engine::{Catalog, Config, LocalEngine, Purpose, ReadTrace, Tablebase};

use crate::{
    disk::{Disk, Fault, SEEK},
    files::{VICTIM, back_ends, check_all},
    simulation::{simulate, spawn, with_engine},
    tables::{MADE_UP, copy_of, device_of},
};

fn engine(disk: &Disk, catalog: Catalog) -> LocalEngine {
    disk.tablebase(catalog, Config::default()).local().unwrap()
}

async fn check_prefixes(engine: &LocalEngine) {
    engine.request().batch().check_prefixes().await;
}

/// Asks every question, and returns the reads that they waited for.
async fn trace_all(engine: &LocalEngine) -> Vec<ReadTrace> {
    let mut request = engine.request().traced();
    for case in &MADE_UP.cases {
        case.check(&mut request).await;
    }
    request.trace().to_vec()
}

fn slow_headers(trace: &[ReadTrace]) -> Vec<String> {
    let slow = trace.iter().filter(|read| read.purpose == Purpose::Header && !read.from_prefix);
    slow.map(|read| read.table.to_string()).collect()
}

#[test]
fn after_the_check_no_request_reads_a_header_from_the_slow_device() {
    let disk = Disk::steady();
    simulate(async {
        let [unchecked, checked] = [(); 2].map(|()| engine(&disk, MADE_UP.with_prefixes()));
        assert!(slow_headers(&trace_all(&unchecked).await).len() > 10);
        check_prefixes(&checked).await;
        assert_eq!(slow_headers(&trace_all(&checked).await), [""; 0]);
    });
}

#[test]
fn by_default_the_check_runs_at_the_start_and_after_a_reload_on_any_engine_that_is_left() {
    let settle = || tokio::time::sleep(1000 * SEEK);
    let tablebase = |catalog| Tablebase::with_storage(catalog, Config::default(), Disk::steady());
    simulate(async {
        let engine = tablebase(MADE_UP.with_prefixes()).unwrap().local().unwrap();
        settle().await;
        assert_eq!(slow_headers(&trace_all(&engine).await), [""; 0]);

        let tablebase = tablebase(MADE_UP.catalog.clone()).unwrap();
        let [first, second] = [(); 2].map(|()| tablebase.local().unwrap());
        settle().await;
        tablebase.reload(MADE_UP.with_prefixes());
        tokio::time::sleep(SEEK / 2).await;
        drop(first);
        settle().await;
        assert_eq!(tablebase.statistics().requests, 0);
        assert_eq!(slow_headers(&trace_all(&second).await), [""; 0]);
    });
}

#[test]
fn only_tables_with_an_unchecked_prefix_are_read() {
    let disk = Disk::steady();
    simulate(async {
        let engine = engine(&disk, MADE_UP.catalog.clone());
        let reads_after_loading = async |catalog| {
            engine.tablebase().reload(catalog);
            check_prefixes(&engine).await;
            disk.log().iter().filter(|access| !access.is_fast()).count()
        };
        assert_eq!(reads_after_loading(MADE_UP.catalog.clone()).await, 0);
        let reads = reads_after_loading(MADE_UP.with_prefixes()).await;
        assert_eq!(reads / MADE_UP.catalog.table_count(), 1, "{reads} reads");
        assert_eq!(reads_after_loading(MADE_UP.with_prefixes()).await, reads);
    });
}

#[test]
fn a_stale_prefix_is_not_trusted_before_during_or_after_the_check() {
    let prefixes = copy_of(&MADE_UP.extras.join("prefixes"));
    // It is of the right table, but differs from it in all that follows the magic number.
    let stale = prefixes.path().join(format!("{VICTIM}.prefix"));
    let mut bytes = fs::read(&stale).unwrap();
    bytes[16..].iter_mut().for_each(|byte| *byte = !*byte);
    fs::write(&stale, bytes).unwrap();
    let mut catalog = MADE_UP.catalog.clone();
    catalog.add_prefix_folder(&prefixes).unwrap();
    catalog.assign_devices(device_of);

    for head_start in [0, 1, 1000] {
        simulate(async {
            let engine = engine(&Disk::steady(), catalog.clone());
            let checker = engine.clone();
            spawn(async move { check_prefixes(&checker).await });
            tokio::time::sleep(head_start * SEEK / 2).await;
            let trace = trace_all(&engine).await;
            let is_index =
                |read: &&ReadTrace| !matches!(read.purpose, Purpose::Header | Purpose::Block);
            for read in trace.iter().filter(is_index) {
                assert_eq!(read.from_prefix, read.table.to_string() != VICTIM, "{read:?}");
            }
        });
    }
}

#[test]
fn a_table_that_cannot_be_read_is_passed_over_and_checked_when_it_is_needed() {
    let disk = Disk::steady_but(|access| {
        (access.is_of(VICTIM) && !access.is_fast()).then_some(Fault::Failed)
    });
    simulate(async {
        let engine = engine(&disk, MADE_UP.with_prefixes());
        check_prefixes(&engine).await;
        disk.heal();
        // Its header and its end.
        assert_eq!(slow_headers(&trace_all(&engine).await), [VICTIM; 2]);
    });
}

#[test]
fn the_check_gets_by_with_one_open_file() {
    for mut config in back_ends() {
        config.max_open_files = Some(1);
        with_engine(&Tablebase::new(MADE_UP.with_prefixes(), config).unwrap(), async |engine| {
            tokio::join!(check_prefixes(&engine), check_all(&engine, &MADE_UP.cases[..4]));
            assert_eq!(slow_headers(&trace_all(&engine).await), [""; 0]);
        });
    }
}
