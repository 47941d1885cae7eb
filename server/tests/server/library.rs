//! All that the crate has released as a library. cargo-semver-checks cannot vouch for it, because
//! it does not follow `fen` into the engine.

use std::{error::Error, process::ExitCode};

use syzring::fen::{FenError, MAX_FEN_BYTES, parse};
use syzring_engine::shakmaty::Setup;

const _: fn() -> ExitCode = syzring::run;
const _: fn(&[u8]) -> Result<Setup, FenError> = parse;

fn is_a_plain_error(_: &(impl Clone + Eq + Error + Send + Sync + 'static)) {}

#[test]
fn a_program_for_the_released_parser_still_works() {
    let describe = |text: &[u8]| match parse(text).inspect_err(is_a_plain_error) {
        Ok(setup) => setup.turn.to_string(),
        Err(FenError::Empty) => "empty".into(),
        Err(FenError::TooLong) => "too long".into(),
        Err(FenError::Field { field, expected, found }) => format!("{field}: {expected}: {found}"),
    };
    assert_eq!(describe(b"8/8/8/8/8/4k3/8/5K1Q b"), "black");
    assert_eq!(describe(b"8/8/8/8/8/4k3/8/5K1Q x"), "side to move: w or b: x");
    assert_eq!(describe(b""), "empty");
    assert_eq!(describe(&[b' '; MAX_FEN_BYTES + 1]), "too long");
}
