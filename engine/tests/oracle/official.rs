//! The official tables of standard chess, up to 5 pieces.

use std::fs;

use shakmaty::Chess;
use syzring_syzygy::table::checksum::Checksum;

use crate::{
    common::official_tables,
    compare::{compare_every_table, compare_with_tables_missing},
};

#[test]
#[ignore = "needs official tables"]
fn standard_tables_agree() {
    let folder = official_tables();
    compare_every_table::<Chess>(&[&folder], &folder, 600);
}

#[test]
#[ignore = "needs official tables"]
fn the_same_answers_are_missing_with_tables_missing() {
    compare_with_tables_missing::<Chess>(&official_tables());
}

#[test]
#[ignore = "needs official tables"]
fn tables_match_their_trailers() {
    for table in fs::read_dir(official_tables()).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = fs::read(&table).unwrap();
        let (body, trailer) = bytes.split_last_chunk().unwrap();
        assert_eq!(Checksum::of(body), Checksum(*trailer), "{}", table.display());
    }
}
