//! Legal positions with given pieces.

use fastrand::Rng;
use shakmaty::{
    Bitboard, Board, CastlingMode, Color, EnPassantMode, FromSetup, Piece, Position, Rank, Role,
    Setup, Square, fen::Fen,
};
use syzring_syzygy::table::Material;

pub fn fen(position: &impl Position) -> Fen {
    Fen::from_position(position, EnPassantMode::Legal)
}

/// The position, if it is legal. As in the tables, a check need not have a possible history.
pub fn legal<P: FromSetup>(board: Board, turn: Color, ep_square: Option<Square>) -> Option<P> {
    let setup = Setup { board, turn, ep_square, ..Setup::empty() };
    P::from_setup(setup, CastlingMode::Standard).or_else(|e| e.ignore_impossible_check()).ok()
}

/// A position of `material` in either colour, with either side to move.
pub fn random<P: FromSetup>(rng: &mut Rng, material: Material) -> P {
    loop {
        let material = if rng.bool() { material } else { material.swapped() };
        let board = scatter(rng, Board::empty(), material);
        if let Some(position) = legal(board, Color::from_white(rng.bool()), None) {
            return position;
        }
    }
}

/// Two positions of `material`, which has pawns on both sides: one where a pawn can be taken en
/// passant, and the one before its double step.
pub fn around_en_passant<P: FromSetup + Position + Clone>(
    rng: &mut Rng,
    material: Material,
) -> [P; 2] {
    loop {
        let material = if rng.bool() { material } else { material.swapped() };
        let mover = Color::from_white(rng.bool());
        let left_file = rng.u32(0..7);
        let [from_file, taker_file] =
            if rng.bool() { [left_file, left_file + 1] } else { [left_file + 1, left_file] };
        let square = |file: u32, rank| Square::new(8 * mover.relative_rank(rank) as u32 + file);

        let mut board = Board::empty();
        board.set_piece_at(square(from_file, Rank::Second), mover.pawn());
        board.set_piece_at(square(taker_file, Rank::Fourth), mover.other().pawn());
        let others = material.without(Color::White.pawn()).without(Color::Black.pawn());
        let Some(before) = legal::<P>(scatter(rng, board, others), mover, None) else { continue };
        for mv in before.legal_moves() {
            let mut after = before.clone();
            after.play_unchecked(mv);
            if after.legal_ep_square().is_some() {
                return [after, before];
            }
        }
    }
}

fn scatter(rng: &mut Rng, mut board: Board, material: Material) -> Board {
    for piece @ Piece { role, .. } in material.pieces() {
        let barred = if role == Role::Pawn { Bitboard::BACKRANKS } else { Bitboard::EMPTY };
        let free = !(board.occupied() | barred);
        board.set_piece_at(free.into_iter().nth(rng.usize(..free.count())).unwrap(), piece);
    }
    board
}
