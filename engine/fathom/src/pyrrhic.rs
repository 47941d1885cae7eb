//! The exports that only `include/pyrrhic/tbprobe.h` declares, which also describes them.
//!
//! Pyrrhic grew out of Fathom, and starts, stops and probes WDL in the same way. Its root probes have
//! Fathom's names, but other parameters, another order of moves and another scale of ranks. So they
//! have names of their own here, to which the header maps Pyrrhic's.

use std::{
    cmp::Reverse,
    ffi::{c_int, c_uint},
    sync::atomic::AtomicU32,
};

use syzring_engine::{
    Metric,
    shakmaty::{Move, Role},
};

use crate::{
    FAILED, Flag,
    bitboards::Bitboards,
    guarded,
    root::{self, List},
    tables,
};

/// The rank of a certain win.
const TOP_RANK: i32 = 1 << 18;

/// How many tables there are of each kind. C reads these as plain `int`s.
#[unsafe(no_mangle)]
pub static TB_NUM_WDL: AtomicU32 = AtomicU32::new(0);
#[unsafe(no_mangle)]
pub static TB_NUM_DTZ: AtomicU32 = AtomicU32::new(0);
#[unsafe(no_mangle)]
static TB_NUM_DTM: AtomicU32 = AtomicU32::new(0);

/// `struct TbRootMoves`.
type RootMoves = List<RootMove, 256>;

/// `struct TbRootMove`.
#[repr(C)]
struct RootMove {
    mv: u16,
    rank: i32,
}

impl RootMove {
    fn new(mv: Move, rank: i32) -> RootMove {
        RootMove { mv: u16::from(mv.is_en_passant()) << 15 | root::move_code(mv), rank }
    }
}

/// By piece from the king down, by origin, and by target, where a queen is first a rook and then a
/// bishop. A pawn captures en passant, steps, steps twice, and then makes its other captures.
fn order(mv: Move) -> impl Ord {
    let (from, to) = (mv.from().unwrap_or(mv.to()), mv.to());
    let role = match mv.role() {
        Role::Queen if from.file() == to.file() || from.rank() == to.rank() => Role::Rook,
        Role::Queen => Role::Bishop,
        role => role,
    };
    let pawn = (role == Role::Pawn).then(|| (mv.is_capture(), from.distance(to)));
    (Reverse(role), from, !mv.is_en_passant(), pawn, to, Reverse(mv.promotion()))
}

/// `tb_probe_root`. It takes a pointer, since engines size the list by their own limit on moves,
/// which may be less than either header's.
///
/// # Safety
///
/// `results` must be null, or have room for one value more than there are legal moves.
#[rustfmt::skip]
#[unsafe(no_mangle)]
unsafe extern "C" fn syzring_pyrrhic_root(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, clock: c_uint, en_passant: c_uint, white_to_move: Flag, results: *mut c_uint,
) -> c_uint {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let found = guarded(|| {
        let position = board.position(clock, en_passant, white_to_move)?;
        root::best_move(&position, &tables::report(&position, Metric::Dtz)?, order)
    });
    let Some((best, list)) = found else { return FAILED };
    if !results.is_null() {
        // SAFETY: the list is our own, and holds a value for each legal move and an end mark. The
        // caller promises room for those.
        unsafe { results.copy_from_nonoverlapping(list.as_ptr(), list.len()) };
    }
    best
}

/// `tb_probe_root_dtz`.
#[rustfmt::skip]
#[unsafe(no_mangle)]
extern "C" fn syzring_pyrrhic_root_dtz(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, clock: c_uint, en_passant: c_uint, white_to_move: Flag, has_repeated: Flag,
    results: Option<&mut RootMoves>,
) -> c_int {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let filled = guarded(|| {
        let position = board.position(clock, en_passant, white_to_move)?;
        results?.fill(&tables::report(&position, Metric::Dtz)?, order, |it| {
            let rank = root::rank_by_distance(root::distance(it)?, clock, has_repeated != 0, TOP_RANK);
            Some(RootMove::new(it.mv, rank))
        })
    });
    filled.is_some().into()
}

/// `tb_probe_root_wdl`.
#[rustfmt::skip]
#[unsafe(no_mangle)]
extern "C" fn syzring_pyrrhic_root_wdl(
    white: u64, black: u64, kings: u64, queens: u64, rooks: u64, bishops: u64, knights: u64,
    pawns: u64, clock: c_uint, en_passant: c_uint, white_to_move: Flag, use_rule_50: Flag,
    results: Option<&mut RootMoves>,
) -> c_int {
    let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
    let filled = guarded(|| {
        let position = board.position(clock, en_passant, white_to_move)?;
        results?.fill(&tables::report(&position, Metric::Wdl)?, order, |it| {
            let rank = root::rank_by_result(-it.after.wdl?, use_rule_50 != 0, TOP_RANK);
            Some(RootMove::new(it.mv, rank))
        })
    });
    filled.is_some().into()
}

#[cfg(test)]
mod tests {
    use syzring_engine::{
        fen,
        shakmaty::{CastlingMode, Chess, Position},
    };

    use super::*;

    fn ordered(fen: &str) -> String {
        let mut moves = fen::position::<Chess>(fen).unwrap().legal_moves();
        moves.sort_by_key(|&mv| order(mv));
        Vec::from_iter(moves.iter().map(|mv| mv.to_uci(CastlingMode::Standard).to_string()))
            .join(" ")
    }

    #[test]
    fn a_pawn_steps_before_it_captures_unless_that_is_en_passant() {
        assert_eq!(
            ordered("k7/4p3/3N4/8/6pP/8/1p6/N6K b - h3 0 1"),
            "a8a7 a8b8 b2b1q b2b1r b2b1b b2b1n b2a1q b2a1r b2a1b b2a1n g4h3 g4g3 e7e6 e7e5 e7d6"
        );
    }

    #[test]
    fn a_queen_moves_among_the_rooks_and_among_the_bishops() {
        assert_eq!(
            ordered("7k/8/8/8/p7/Pnp3p1/2P3P1/QB1n1nRK w - - 0 1"),
            "a1a2 g1f1 a1b2 a1c3 b1a2 c2b3"
        );
    }
}
