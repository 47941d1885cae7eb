"""Positions for the tests."""

import random

import chess

WON = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1"
LOST = "8/8/8/4k3/8/8/8/KR6 b - - 0 1"
DRAWN = "8/8/8/8/8/4k3/4P3/4K3 w - - 0 1"
MATED = "R3k3/8/4K3/8/8/8/8/8 b - - 0 1"
CASTLING = "4k3/8/8/8/8/8/8/4K2R w K - 0 1"
FOUR_PIECES = "8/8/8/8/1k6/8/3n4/KB6 w - - 0 1"


def random_boards(count, most_pieces, board_class=chess.Board, seed=1):
    """Legal positions, each followed by the one after a capture, or else after any move."""
    rng, boards = random.Random(seed), []
    kings = "Kk" if board_class.one_king else ""
    others = "QRBNPPqrbnpp" if kings else "KQRBNPPkqrbnpp"
    while len(boards) < count:
        board = board_class(None)
        symbols = [*kings, *rng.choices(others, k=rng.randint(3, most_pieces) - len(kings))]
        for square, symbol in zip(rng.sample(chess.SQUARES, len(symbols)), symbols):
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
        board.turn = rng.random() < 0.5
        if board.is_valid() and all(board.occupied_co) and any(board.legal_moves):
            boards.append(board.copy())
            board.push(rng.choice(list(board.generate_legal_captures()) or list(board.legal_moves)))
            boards.append(board)
    return boards[:count]
