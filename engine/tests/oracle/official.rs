//! The official tables of standard chess, up to 5 pieces.

use shakmaty::Chess;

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
