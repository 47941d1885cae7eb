//! A [`Report`] in the forms of Fathom's root probes, and what Pyrrhic's share with them.
//!
//! An engine's search depends on the order of moves, on their ranks and on which move is suggested.
//! All of those are as in Fathom, so that an engine plays the same game on either library.

use std::{cmp::Reverse, ffi::c_uint, iter, mem::MaybeUninit};

use syzring_engine::{
    MoveReport, Report, Wdl,
    shakmaty::{Chess, Move, Position, Role},
};

use crate::{FAILED, wdl_code};

/// `TB_MAX_MOVES`: a list's room, with that for its end mark. Eight pieces cannot fill it.
pub const MAX_MOVES: usize = 193;

/// The score of a certain win, just below those of the mates that a search can find.
const WIN_SCORE: i32 = 32_000 - 255 - 1;
/// The rank of a certain win.
const TOP_RANK: i32 = 1000;
/// The halfmove clock at which a draw can be claimed.
const CLOCK_LIMIT: i32 = 100;

/// `struct TbRootMoves`, with either header's entries. The caller need not have initialised it.
#[repr(C)]
pub struct List<T, const ROOM: usize> {
    pub(crate) size: MaybeUninit<c_uint>,
    pub(crate) moves: [MaybeUninit<T>; ROOM],
}

pub type RootMoves = List<RootMove, MAX_MOVES>;

/// `struct TbRootMove`. Fathom never fills in the line.
#[repr(C)]
pub struct RootMove {
    pub mv: u16,
    line: [u16; 256],
    line_len: c_uint,
    pub rating: Rating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Rating {
    /// In centipawns, for display.
    pub score: i32,
    /// Higher is better.
    pub rank: i32,
}

impl RootMove {
    pub fn new(mv: Move, rating: Rating) -> RootMove {
        RootMove { mv: move_code(mv), line: [0; _], line_len: 0, rating }
    }
}

impl<T, const ROOM: usize> List<T, ROOM> {
    /// Lists the moves. Returns `None` if one of them has no entry.
    pub fn fill<K: Ord>(
        &mut self,
        report: &Report,
        order: fn(Move) -> K,
        entry: impl Fn(&MoveReport) -> Option<T>,
    ) -> Option<()> {
        const { assert!(ROOM >= MAX_MOVES) };
        self.size.write(0);
        let moves = sorted(report, order)?;
        for (slot, report) in self.moves.iter_mut().zip(&moves) {
            slot.write(entry(report)?);
        }
        self.size.write(moves.len() as c_uint);
        Some(())
    }
}

fn sorted<K: Ord>(report: &Report, order: fn(Move) -> K) -> Option<Vec<&MoveReport>> {
    let mut moves = Vec::from_iter(&report.moves);
    moves.sort_by_cached_key(|report| order(report.mv));
    (moves.len() < MAX_MOVES).then_some(moves)
}

/// By piece from the king down, by origin, and by target. A pawn's capture en passant comes before
/// its other moves.
pub fn fathoms_order(mv: Move) -> impl Ord {
    let promotions = [Role::Queen, Role::Knight, Role::Rook, Role::Bishop].map(Some);
    let promotion = promotions.iter().position(|&role| role == mv.promotion());
    (Reverse(mv.role()), mv.from(), !mv.is_en_passant(), mv.to(), promotion)
}

/// A `TbMove`.
pub fn move_code(mv: Move) -> u16 {
    (promotion_code(mv) << 12 | squares(mv)) as u16
}

/// The origin in the upper six bits, and the target in the lower.
fn squares(mv: Move) -> c_uint {
    mv.from().map_or(0, c_uint::from) << 6 | c_uint::from(mv.to())
}

/// From `TB_PROMOTES_QUEEN` to `TB_PROMOTES_KNIGHT`, or 0.
fn promotion_code(mv: Move) -> c_uint {
    mv.promotion().map_or(0, |role| c_uint::from(Role::King) - c_uint::from(role))
}

/// The root's distance to a zeroing move, if this move is played.
pub fn distance(MoveReport { mv, after, .. }: &MoveReport) -> Option<i32> {
    if !mv.is_zeroing() && !after.checkmate {
        let plies = -after.dtz?.plies;
        return Some(plies + plies.signum());
    }
    Some(match -after.wdl? {
        Wdl::Win => 1,
        Wdl::CursedWin => 101,
        Wdl::Draw => 0,
        Wdl::BlessedLoss => -101,
        Wdl::Loss => -1,
    })
}

/// `tb_probe_root`'s value, and its list: the result of each move, and an end mark after them.
pub fn best_move<K: Ord>(
    position: &Chess,
    report: &Report,
    order: fn(Move) -> K,
) -> Option<(c_uint, Vec<c_uint>)> {
    let (root, clock) = (report.position.dtz?.plies, position.halfmoves());
    let with_distance = |report: &MoveReport| Some((report.mv, distance(report)?));
    let moves: Vec<_> =
        sorted(report, order)?.into_iter().map(with_distance).collect::<Option<_>>()?;
    let packed = moves.iter().map(|&(mv, plies)| pack(mv, plies, clock)).chain(iter::once(FAILED));
    let results = packed.collect();

    if moves.is_empty() {
        // Fathom gives a mate from the winner's side.
        let wdl = if report.position.checkmate { Wdl::Win } else { Wdl::Draw };
        return Some((wdl_code(wdl), results));
    }
    let keeping = Vec::from_iter(moves.iter().filter(|(_, plies)| plies.signum() == root.signum()));
    let (mv, _) = match root {
        0 => keeping[material_hash(position).checked_rem(keeping.len() as u64)? as usize],
        // The least distance is the quickest win, and also the slowest loss.
        _ => keeping.iter().min_by_key(|(_, plies)| plies)?,
    };
    Some((pack(*mv, root, clock), results))
}

/// A result with its move, as the `TB_GET_` macros take it apart.
fn pack(mv: Move, plies: i32, clock: u32) -> c_uint {
    let is_in_time = i64::from(plies.abs()) + i64::from(clock) <= CLOCK_LIMIT.into();
    let win = if is_in_time { Wdl::Win } else { Wdl::CursedWin };
    let wdl = [-win, Wdl::Draw, win][(plies.signum() + 1) as usize];
    wdl_code(wdl)
        | squares(mv) << 4
        | promotion_code(mv) << 16
        | c_uint::from(mv.is_en_passant()) << 19
        | plies.unsigned_abs() << 20
}

/// The number by which Fathom picks one of the moves that keep a draw: a weighted count of the pieces.
fn material_hash(position: &Chess) -> u64 {
    // Each role has one weight for the side to move, and one for the other.
    const WEIGHTS: [(Role, [u64; 2]); 5] = [
        (Role::Pawn, [17008651141875982339, 11695583624105689831]),
        (Role::Knight, [15202887380319082783, 13469005675588064321]),
        (Role::Bishop, [12311744257139811149, 15394650811035483107]),
        (Role::Rook, [10979190538029446137, 18264461213049635989]),
        (Role::Queen, [11811845319353239651, 15484752644942473553]),
    ];
    let terms = WEIGHTS.into_iter().flat_map(|(role, weights)| {
        let counts = [position.our(role), position.their(role)].map(|set| set.count() as u64);
        iter::zip(counts, weights).map(|(count, weight)| count.wrapping_mul(weight))
    });
    terms.fold(0, u64::wrapping_add)
}

/// Wins with time to spare share the top rank, and hopeless losses the bottom one, so that the
/// engine's own search chooses among them. Otherwise the rank falls with the plies that the clock
/// will show. After a repetition no win counts as safe, which forces progress.
pub fn rank_by_distance(plies: i32, clock: u32, has_repeated: bool, top_rank: i32) -> i32 {
    let distance = plies.abs();
    // No clock that matters is as high as this, and the rank then fits its field.
    let clock_at_zeroing = distance + i32::from(u8::try_from(clock).unwrap_or(u8::MAX));
    let is_certain = match plies {
        1.. => clock_at_zeroing < CLOCK_LIMIT && !has_repeated,
        _ => clock_at_zeroing + distance < CLOCK_LIMIT,
    };
    plies.signum() * if is_certain { top_rank } else { top_rank - clock_at_zeroing }
}

/// A result that the 50-move rule spoils ranks as if it took one ply too many.
pub fn rank_by_result(wdl: Wdl, use_rule_50: bool, top_rank: i32) -> i32 {
    let is_spoilt = use_rule_50 && matches!(wdl, Wdl::CursedWin | Wdl::BlessedLoss);
    i32::from(wdl).signum() * if is_spoilt { top_rank - CLOCK_LIMIT - 1 } else { top_rank }
}

pub fn rate_by_distance(plies: i32, clock: u32, has_repeated: bool, use_rule_50: bool) -> Rating {
    let rank = rank_by_distance(plies, clock, has_repeated, TOP_RANK);
    // A win that the clock spoils scores the more the nearer it comes to a real one. Fathom's source
    // means that to be 1 to 49, but a macro lacks its parentheses, and these are the values it gives.
    let least_decisive = if use_rule_50 { TOP_RANK - CLOCK_LIMIT } else { 1 };
    let size = rank.abs();
    let score = match size {
        _ if size >= least_decisive => WIN_SCORE,
        ..803 => 3,
        _ => size - 400,
    };
    Rating { score: rank.signum() * score, rank }
}

pub fn rate_by_result(wdl: Wdl, use_rule_50: bool) -> Rating {
    let rank = rank_by_result(wdl, use_rule_50, TOP_RANK);
    let score = if rank.abs() == TOP_RANK { WIN_SCORE } else { 2 };
    Rating { score: rank.signum() * score, rank }
}
