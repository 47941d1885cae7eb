//! Fathom's small functions on bitboards. A square beyond the board attacks nothing.

use std::ffi::c_uint;

use syzring_engine::shakmaty::{Bitboard, Color, Square, attacks};

use crate::Flag;

fn from(square: c_uint, attacks: impl FnOnce(Square) -> Bitboard) -> u64 {
    Square::try_from(square).map_or(0, |square| attacks(square).0)
}

#[unsafe(no_mangle)]
extern "C" fn tb_pop_count(squares: u64) -> c_uint {
    squares.count_ones()
}

#[unsafe(no_mangle)]
extern "C" fn tb_lsb(squares: u64) -> c_uint {
    squares.trailing_zeros()
}

#[unsafe(no_mangle)]
extern "C" fn tb_pop_lsb(squares: u64) -> u64 {
    Bitboard(squares).without_first().0
}

#[unsafe(no_mangle)]
extern "C" fn tb_king_attacks(square: c_uint) -> u64 {
    from(square, attacks::king_attacks)
}

#[unsafe(no_mangle)]
extern "C" fn tb_queen_attacks(square: c_uint, occupied: u64) -> u64 {
    from(square, |square| attacks::queen_attacks(square, Bitboard(occupied)))
}

#[unsafe(no_mangle)]
extern "C" fn tb_rook_attacks(square: c_uint, occupied: u64) -> u64 {
    from(square, |square| attacks::rook_attacks(square, Bitboard(occupied)))
}

#[unsafe(no_mangle)]
extern "C" fn tb_bishop_attacks(square: c_uint, occupied: u64) -> u64 {
    from(square, |square| attacks::bishop_attacks(square, Bitboard(occupied)))
}

#[unsafe(no_mangle)]
extern "C" fn tb_knight_attacks(square: c_uint) -> u64 {
    from(square, attacks::knight_attacks)
}

#[unsafe(no_mangle)]
extern "C" fn tb_pawn_attacks(square: c_uint, is_white: Flag) -> u64 {
    from(square, |square| attacks::pawn_attacks(Color::from_white(is_white != 0), square))
}
