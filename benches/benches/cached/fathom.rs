//! Bindings to Fathom, the C prober of many chess engines.

use std::{
    ffi::{CString, c_char, c_uint},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use shakmaty::{Chess, Position};

const FAILED: c_uint = c_uint::MAX;
const MAX_RESULTS: usize = 193;

#[link(name = "fathom")]
#[rustfmt::skip]
unsafe extern "C" {
    fn tb_init(path: *const c_char) -> bool;
    fn tb_probe_wdl_impl(
        white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
        pawns: u64, en_passant: c_uint, white_to_move: bool,
    ) -> c_uint;
    fn tb_probe_root_impl(
        white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
        pawns: u64, clock: c_uint, en_passant: c_uint, white_to_move: bool, results: *mut c_uint,
    ) -> c_uint;
}

pub fn init(folder: &Path) {
    let path = CString::new(folder.as_os_str().as_bytes()).expect("a path without NUL");
    // SAFETY: the string is valid, and nothing is probing yet.
    assert!(unsafe { tb_init(path.as_ptr()) });
}

/// The bitboards in the order of Fathom's parameters, the en passant square, and whether White is
/// to move.
fn arguments(position: &Chess) -> ([u64; 8], c_uint, bool) {
    let b = position.board();
    let sets = [
        b.white(),
        b.black(),
        b.kings(),
        b.queens(),
        b.rooks(),
        b.bishops(),
        b.knights(),
        b.pawns(),
    ];
    let en_passant = position.pseudo_legal_ep_square().map_or(0, c_uint::from);
    (sets.map(u64::from), en_passant, position.turn().is_white())
}

pub fn wdl(position: &Chess) -> c_uint {
    let ([w, b, k, q, r, i, n, p], en_passant, turn) = arguments(position);
    // SAFETY: Fathom is initialised and the position is legal.
    let result = unsafe { tb_probe_wdl_impl(w, b, k, q, r, i, n, p, en_passant, turn) };
    assert_ne!(result, FAILED);
    result
}

pub fn all_moves(position: &Chess) -> [c_uint; MAX_RESULTS] {
    let ([w, b, k, q, r, i, n, p], en_passant, turn) = arguments(position);
    let (clock, mut results) = (position.halfmoves(), [0; MAX_RESULTS]);
    // SAFETY: Fathom is initialised and the position is legal. The array has room for every move,
    // and only one thread calls this.
    let best = unsafe {
        tb_probe_root_impl(w, b, k, q, r, i, n, p, clock, en_passant, turn, results.as_mut_ptr())
    };
    assert_ne!(best, FAILED);
    results
}
