"""What python-chess lacks: moves, the mainline, verdicts and the bulk call."""

import chess
import chess.variant
import pandas as pd
import polars as pl
import pytest
from positions import CASTLING, DRAWN, FOUR_PIECES, LOST, MATED, WON, random_boards

import syzring


def after(board, move):
    board = board.copy()
    board.push(move)
    return board


def test_moves_come_best_first_with_the_values_after_them(tablebase):
    for board in random_boards(100, 3):
        moves = tablebase.probe_moves(board)
        assert {it.move for it in moves} == set(board.legal_moves)
        assert [it.wdl for it in moves] == sorted(it.wdl for it in moves)
        for move, san, wdl, dtz, category in moves:
            position = after(board, move)
            assert san == board.san(move)
            assert (wdl, dtz) == (tablebase.probe_wdl(position), tablebase.probe_dtz(position))
            assert category == {-2: "loss", 0: "draw", 2: "win"}[wdl]


def test_moves_fail_where_wdl_does(tablebase):
    with pytest.raises(KeyError, match="castling"):
        tablebase.probe_moves(CASTLING)
    with pytest.raises(syzring.MissingTableError, match="KBvKN.rtbw"):
        tablebase.probe_moves(FOUR_PIECES)


def test_the_mainline_ends_in_mate(tablebase):
    board = chess.Board(LOST)
    line = tablebase.probe_mainline(board)
    assert (line.dtz, line.winner) == (tablebase.probe_dtz(board), chess.WHITE)
    for step in line.steps:
        assert board.san_and_push(step.move) == step.san
        assert tablebase.probe_dtz(board) == step.dtz
    assert board.is_checkmate()
    assert tablebase.probe_mainline(DRAWN) == (0, [], None)


def test_a_verdict_counts_the_clock(tablebase):
    board = chess.Board(LOST)
    assert [tablebase.adjudicate(it) for it in [board, board.mirror()]] == ["1-0", "0-1"]
    board.halfmove_clock = 95
    assert tablebase.adjudicate(board) == "1/2-1/2"
    assert tablebase.adjudicate(FOUR_PIECES) == "*"


@pytest.mark.parametrize("form", [chess.Board.copy, chess.Board.fen])
def test_a_whole_game_can_be_adjudicated(tablebase, form):
    board, verdicts = chess.Board(), []
    for move in ["f3", "e5", "g4", "Qh4#"]:
        board.push_san(move)
        verdicts.append(tablebase.adjudicate(form(board)))
    assert verdicts == ["*", "*", "*", "0-1"]
    assert tablebase.adjudicate(form(chess.Board("4k3/8/8/8/8/8/8/4K2R w K - 0 1"))) == "*"
    suicide = syzring.Tablebase(VariantBoard=chess.variant.SuicideBoard)
    assert suicide.adjudicate(form(chess.variant.SuicideBoard())) == "*"


def test_a_tablebase_without_tables_says_so(tablebase, generated):
    tablebase.close()
    for empty in [tablebase, syzring.open_tablebase(generated.parent)]:
        with pytest.raises(syzring.MissingTableError, match="is closed, or found no WDL tables"):
            empty.probe_wdl(WON)


def test_what_the_tables_cover(tablebase, generated):
    assert (tablebase.max_pieces, syzring.Tablebase().max_pieces) == (3, 0)
    fens = [WON, CASTLING, FOUR_PIECES, "8/8/8/8/8/8/8/8 w"]
    assert [tablebase.covers(chess.Board(fen)) for fen in fens] == [True, False, False, False]
    wdl_only = syzring.open_tablebase(generated, load_dtz=False)
    assert (wdl_only.covers(WON), wdl_only.covers(WON, dtz=True)) == (True, False)


def test_bad_input_is_named_and_never_gives_the_default(tablebase):
    assert tablebase.probe_wdl(f'\ufeff[FEN "{WON}"]\r\n') == 2
    for probe in [tablebase.get_wdl, tablebase.covers]:
        with pytest.raises(ValueError, match="side to move"):
            probe(WON.replace("w", "white"))
        with pytest.raises(TypeError, match="not NoneType"):
            probe(None)
    with pytest.raises(syzring.IllegalPositionError, match="missing king"):
        tablebase.probe_wdl("8/8/8/8/8/8/8/K6R w")
    with pytest.raises(ValueError, match="NaN"):
        tablebase.probe_wdl(WON, timeout=float("nan"))
    with pytest.raises(TypeError, match="in a list"):
        tablebase.probe_many(WON)
    for library in [pd, pl]:
        with pytest.raises(TypeError, match="one column"):
            tablebase.probe_many(library.DataFrame({"fen": [WON]}))


def test_many_agree_with_single_probes_across_slices(tablebase):
    boards = random_boards(1001, 3)
    columns = tablebase.probe_many([*boards, *(board.fen() for board in boards)] * 9)
    assert list(columns) == ["wdl", "dtz", "category", "error"]
    assert columns["wdl"] == [tablebase.probe_wdl(board) for board in boards] * 18
    assert columns["dtz"] == [tablebase.probe_dtz(board) for board in boards] * 18
    assert set(columns["error"]) == {None}


def test_each_row_has_its_values_or_its_reason(tablebase):
    rows = [None, WON, float("nan"), "hello\ud800", CASTLING, MATED, FOUR_PIECES, pd.NA, LOST]
    columns = tablebase.probe_many(rows, best_move=True)
    assert columns["wdl"] == [None, 2, None, None, None, -2, None, None, -2]
    assert columns["category"] == [{2: "win", -2: "loss"}.get(wdl) for wdl in columns["wdl"]]
    won, lost = (tablebase.probe_moves(fen)[0].move.uci() for fen in [WON, LOST])
    assert columns["best_move"] == [None, won, None, None, None, None, None, None, lost]
    reasons = ["NoneType", None, "float", "FEN", "castling", None, "KBvKN.rtbw", "NAType", None]
    for error, reason in zip(columns["error"], reasons):
        assert reason in error if reason else error is None


def test_a_best_move_needs_its_distance(generated):
    columns = syzring.open_tablebase(generated, load_dtz=False).probe_many([WON], best_move=True)
    assert (columns["wdl"], columns["dtz"], columns["best_move"]) == ([2], [None], [None])
    assert "KQvK.rtbz" in columns["error"][0]


def test_a_generator_may_yield_one_board_again_and_again(tablebase):
    line = tablebase.probe_mainline(WON).steps

    def replay():
        board = chess.Board(WON)
        for step in line:
            board.push(step.move)
            yield board

    assert tablebase.probe_many(replay())["dtz"] == [step.dtz for step in line]
    with pytest.raises(ZeroDivisionError):
        tablebase.probe_many(1 / 0 for _ in range(1))


def test_data_frames_go_in_and_come_out(tablebase):
    fens = {"fen": [None] * 200 + [WON, LOST]}
    frame = pd.DataFrame(fens, index=range(202, 0, -1))
    frame = frame.assign(**tablebase.probe_many(frame["fen"]))
    assert frame["wdl"].dropna().to_dict() == {2: 2, 1: -2}
    frame = pl.DataFrame(fens)
    frame = frame.hstack(pl.DataFrame(tablebase.probe_many(frame["fen"], dtz=False)))
    assert frame["wdl"].to_list() == [None] * 200 + [2, -2]
    assert pl.DataFrame(tablebase.probe_many([])).shape == (0, 4)
