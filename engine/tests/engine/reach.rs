//! What a tablebase says of its own reach, without a read.

use std::fs;

use syzring_engine::{
    Catalog, CatalogError, Metric, ProbeError, Prober, Scope, Variant, Wait,
    shakmaty::variant::{self, VariantPosition},
};
use syzring_fixtures::folder_with;

use crate::{
    questions::chess,
    tables::{MADE_UP, catalog_of},
};

#[test]
fn a_position_is_covered_if_all_that_it_can_become_has_tables() {
    let folder = folder_with("K");
    let prober = Prober::open(folder.path()).unwrap();
    let covers = |fen| {
        [Metric::Wdl, Metric::Dtz].map(|metric| {
            let covered = prober.covers(&chess(fen), metric);
            assert_eq!(prober.tablebase().covers(&chess(fen), metric), covered);
            covered
        })
    };
    let pawn = "8/8/8/4k3/8/8/p7/2K5 w";
    assert_eq!(covers(pawn), [true; 2]);
    assert_eq!(covers("8/8/8/4k3/8/8/8/2K5 w"), [true; 2]);
    assert_eq!(covers("8/8/8/4k3/8/8/pp6/3K4 w"), [false; 2]);
    assert_eq!(covers("8/8/8/2k5/8/8/8/R3K3 w Q"), [false; 2]);
    assert_eq!(covers("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w -"), [false; 2]);

    for (lost, expected) in [("KNvK.rtbz", [true, false]), ("KNvK.rtbw", [false; 2])] {
        fs::remove_file(folder.path().join(lost)).unwrap();
        prober.tablebase().reload(catalog_of(folder.path()));
        assert_eq!(covers(pawn), expected);
    }
    assert_eq!(prober.tablebase().statistics().devices[0].reads, 0);
}

#[test]
fn each_variant_has_its_own_largest_table() {
    let prober = Prober::open(MADE_UP.folder()).unwrap();
    let largest = Variant::ALL.iter().map(|&variant| prober.tablebase().max_pieces(variant));
    assert_eq!(Vec::from_iter(largest), [5, 0, 0]);
}

#[test]
fn a_variant_without_tables_is_an_error() {
    let prober = Prober::open(MADE_UP.folder()).unwrap();
    let position = VariantPosition::new(variant::Variant::Crazyhouse);
    assert!(!prober.covers(&position, Metric::Wdl));
    for error in [
        prober.probe(&position, Scope::FULL, Wait::Forever).unwrap_err(),
        prober.engine().mainline(&position).wait().unwrap_err(),
    ] {
        assert!(matches!(error, ProbeError::Variant(_)));
        assert_eq!(error.to_string(), "there are no Syzygy tables for crazyhouse");
    }
}

#[test]
fn files_can_be_added_one_by_one() {
    let (mut catalog, table) = (Catalog::new(), MADE_UP.folder().join("KRvK.rtbw"));
    catalog.add_file(&table).unwrap();
    catalog.add_file(MADE_UP.extras.join("prefixes/KRvK.rtbw.prefix")).unwrap();
    assert_eq!((catalog.table_count(), catalog.file_count()), (1, 2));
    assert!(matches!(catalog.add_file(MADE_UP.folder()), Err(CatalogError::NotATable { .. })));
    let absent = table.with_file_name("KQQQQvK.rtbw");
    assert!(matches!(catalog.add_file(absent), Err(CatalogError::Unreadable { .. })));
}
