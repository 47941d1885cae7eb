//! Fathom's C interface on syzring's engine. `include/tbprobe.h` describes each function.
//!
//! This file holds the exports that touch tables. They turn their arguments into a position, and
//! every failure, even a panic, into the value that C expects. Those that only Pyrrhic's interface
//! has are in `pyrrhic.rs`.

#![allow(clippy::too_many_arguments, reason = "Fathom passes a position as a dozen numbers")]

mod bitboards;
mod helpers;
mod pyrrhic;
mod root;
mod settings;
mod tables;
#[cfg(test)]
mod tests;

use std::{
    ffi::{CStr, c_char, c_int, c_uint},
    mem::MaybeUninit,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use syzring_engine::{Metric, Wdl, shakmaty::Color};

use crate::{
    bitboards::Bitboards,
    root::{MAX_MOVES, RootMove, RootMoves, fathoms_order},
    tables::Counts,
};

/// `TB_RESULT_FAILED`.
const FAILED: c_uint = c_uint::MAX;

/// C's `bool`. With `TB_NO_STDBOOL` that is a byte, which may hold any value.
type Flag = u8;

/// The most pieces in any WDL table. C reads it as a plain `unsigned`.
#[unsafe(no_mangle)]
pub static TB_LARGEST: AtomicU32 = AtomicU32::new(0);

fn publish(counts: Counts) {
    TB_LARGEST.store(counts.most_pieces, Relaxed);
    pyrrhic::TB_NUM_WDL.store(counts.wdl_tables, Relaxed);
    pyrrhic::TB_NUM_DTZ.store(counts.dtz_tables, Relaxed);
}

/// Runs `work`, and stops a panic from unwinding into C.
#[inline]
fn guarded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

/// From `TB_LOSS` to `TB_WIN`.
fn wdl_code(wdl: Wdl) -> c_uint {
    (i32::from(wdl) + 2).unsigned_abs()
}

/// Replaces the tables with those in the folders of `path`.
///
/// # Safety
///
/// `path` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tb_init(path: *const c_char) -> bool {
    // SAFETY: the caller promises a C string, and we are done with it before we return.
    let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } };
    let counts = guarded(|| tables::replace(path.to_bytes()));
    publish(counts.unwrap_or_default());
    counts.is_some()
}

/// The name that older headers gave [`tb_init`].
///
/// # Safety
///
/// `path` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tb_init_impl(path: *const c_char) -> bool {
    // SAFETY: the caller has made the same promise.
    unsafe { tb_init(path) }
}

/// Lets go of the tables.
#[unsafe(no_mangle)]
pub extern "C" fn tb_free() {
    publish(Counts::default());
    guarded(|| tables::replace(b""));
}

/// A position's result, as if its halfmove clock stood at zero.
#[rustfmt::skip]
#[unsafe(no_mangle)]
pub extern "C" fn tb_probe_wdl_impl(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, en_passant: c_uint, white_to_move: Flag,
) -> c_uint {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let wdl = guarded(|| match en_passant {
        0 => tables::wdl_of_board(board.board()?, Color::from_white(white_to_move != 0)),
        _ => tables::wdl(&board.position(0, en_passant, white_to_move)?),
    });
    wdl.map_or(FAILED, wdl_code)
}

/// A position's result, distance and best move, and those of each move in `results`.
#[rustfmt::skip]
#[unsafe(no_mangle)]
pub extern "C" fn tb_probe_root_impl(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, clock: c_uint, en_passant: c_uint, white_to_move: Flag,
    results: Option<&mut [MaybeUninit<c_uint>; MAX_MOVES]>,
) -> c_uint {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let best = guarded(|| {
        let position = board.position(clock, en_passant, white_to_move)?;
        let report = tables::report(&position, Metric::Dtz)?;
        let (best, list) = root::best_move(&position, &report, fathoms_order)?;
        results.into_iter().flatten().zip(list).for_each(|(slot, result)| _ = slot.write(result));
        Some(best)
    });
    best.unwrap_or(FAILED)
}

/// Ranks and scores each move by its distance.
#[rustfmt::skip]
#[unsafe(no_mangle)]
pub extern "C" fn tb_probe_root_dtz(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, clock: c_uint, castling: c_uint, en_passant: c_uint, white_to_move: Flag,
    has_repeated: Flag, use_rule_50: Flag, results: Option<&mut RootMoves>,
) -> c_int {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let filled = guarded(|| {
        let position = board.position(clock, en_passant, white_to_move).filter(|_| castling == 0)?;
        results?.fill(&tables::report(&position, Metric::Dtz)?, fathoms_order, |it| {
            let plies = root::distance(it)?;
            let rating = root::rate_by_distance(plies, clock, has_repeated != 0, use_rule_50 != 0);
            Some(RootMove::new(it.mv, rating))
        })
    });
    filled.is_some().into()
}

/// Ranks and scores each move by its result alone.
#[rustfmt::skip]
#[unsafe(no_mangle)]
pub extern "C" fn tb_probe_root_wdl(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, clock: c_uint, castling: c_uint, en_passant: c_uint, white_to_move: Flag,
    use_rule_50: Flag, results: Option<&mut RootMoves>,
) -> c_int {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let filled = guarded(|| {
        let position = board.position(clock, en_passant, white_to_move).filter(|_| castling == 0)?;
        results?.fill(&tables::report(&position, Metric::Wdl)?, fathoms_order, |it| {
            Some(RootMove::new(it.mv, root::rate_by_result(-it.after.wdl?, use_rule_50 != 0)))
        })
    });
    filled.is_some().into()
}
