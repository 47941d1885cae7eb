//! The input is a FEN as the server gets it. It is refused in one line, or it gives a position
//! that survives being written out, and that the engine can be asked about.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use shakmaty::{
    CastlingMode, Chess, EnPassantMode, FromSetup, PositionError, Setup,
    fen::Fen,
    variant::{Antichess, Atomic},
};
use syzring_engine::{Backend, Catalog, Config, Scope, TablePosition, Tablebase, Variant, fen};
use syzring_fuzz::{shared_tables, standard_tables, with_engine};

static TABLEBASE: LazyLock<Tablebase> = LazyLock::new(|| {
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, standard_tables()).unwrap();
    for variant in [Variant::Atomic, Variant::Antichess] {
        if let Some(folder) = shared_tables(variant) {
            catalog.add_folder(variant, folder).unwrap();
        }
    }
    let mut config = Config::default();
    config.io = Backend::Pread;
    Tablebase::new(catalog, config).unwrap()
});

fuzz_target!(|input: &[u8]| match fen::parse(input) {
    Ok(setup) => {
        assert!(Fen::from_ascii(input).ok().is_none_or(|theirs| *theirs.as_setup() == setup));
        probe::<Chess>(setup.clone());
        probe::<Atomic>(setup.clone());
        probe::<Antichess>(setup);
    }
    Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
});

/// Probes every position that shakmaty can be made to accept, which is more than the server accepts.
fn probe<P: TablePosition + FromSetup>(setup: Setup) {
    let position = P::from_setup(setup, CastlingMode::Standard)
        .or_else(PositionError::ignore_invalid_castling_rights)
        .or_else(PositionError::ignore_invalid_ep_square)
        .or_else(PositionError::ignore_impossible_check)
        .or_else(PositionError::ignore_too_much_material);
    let Ok(position) = position else { return };

    let written = Fen::from_position(&position, EnPassantMode::Legal);
    let quoted = format!("[FEN \u{201c}{written}\u{201d}]");
    assert_eq!(fen::parse(quoted.as_bytes()).as_ref(), Ok(written.as_setup()));

    let report = with_engine(&TABLEBASE, async |engine| {
        engine.request().probe(&position, Scope::FULL).await.unwrap()
    });
    assert_eq!(report.moves.len(), position.legal_moves().len());
}
