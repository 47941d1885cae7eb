"""The same calls give the same values and the same exceptions."""

import inspect
import shutil

import chess
import chess.syzygy
import chess.variant
import pytest
from positions import CASTLING, FOUR_PIECES, LOST, MATED, WON, random_boards

import syzring

BOTH = [chess.syzygy, syzring]


def outcomes(tablebase, board):
    def outcome(probe):
        try:
            return probe(board)
        except KeyError as error:
            return "missing" if isinstance(error, chess.syzygy.MissingTableError) else "uncovered"

    probes = [outcome(tablebase.probe_wdl), outcome(tablebase.probe_dtz)]
    return [*probes, tablebase.get_wdl(board), tablebase.get_dtz(board, default="none")]


def compare(folder, boards, trust=False, **options):
    """Returns the outcomes, on which both agree."""
    theirs = chess.syzygy.open_tablebase(folder, **options)
    ours = syzring.open_tablebase(folder, trust=trust, **options)
    with theirs, ours:
        expected = [outcomes(theirs, board) for board in boards]
        for board, values in zip(boards, expected):
            assert outcomes(ours, board) == values, board.fen()
    return expected


def test_the_parameters_of_python_chess_are_all_there():
    methods = ["__init__", "add_directory", "probe_wdl", "probe_dtz", "get_wdl", "get_dtz", "close"]
    pairs = [[getattr(module.Tablebase, name) for module in BOTH] for name in methods]
    for functions in [*pairs, [module.open_tablebase for module in BOTH]]:
        theirs, ours = (
            [(it.name, it.kind, it.default) for it in inspect.signature(f).parameters.values()]
            for f in functions
        )
        assert ours[: len(theirs)] == theirs


def test_random_positions(generated):
    assert {wdl for wdl, *_ in compare(generated, random_boards(600, 3))} == {-2, 0, 2}


def test_random_positions_on_official_tables(official):
    assert {wdl for wdl, *_ in compare(official, random_boards(3000, 4))} == {-2, 0, 2}


@pytest.mark.parametrize(
    ("fen", "wdl"),
    [
        (CASTLING, "uncovered"),
        ("8/8/8/8/8/4k3/8/5K1Q w K - 0 1", "uncovered"),  # The right is stale.
        (chess.STARTING_FEN, "uncovered"),
        (chess.STARTING_FEN.replace("KQkq", "-"), "uncovered"),
        (FOUR_PIECES, "missing"),
        ("8/8/8/8/8/8/8/K6R w - - 0 1", "missing"),
        ("k7/8/8/8/8/8/8/R6K w - - 0 1", "missing"),  # The king could be taken.
        (MATED, -2),
        ("k7/2Q5/8/8/8/8/8/7K b - - 0 1", 0),  # Stalemate.
        ("k7/8/8/8/8/8/8/7K w - - 0 1", 0),
        ("k7/8/8/8/8/8/8/6NK w - - 0 1", 0),
        ("8/8/8/8/8/4k3/8/5K1Q w - - 150 200", 2),
        ("k7/8/8/8/7P/8/8/7K b - h3 0 1", -2),  # No pawn can take.
        ("k7/8/8/8/8/8/1r6/R6K b - - 0 1", "missing"),
    ],
)
def test_edge_cases(generated, fen, wdl):
    assert compare(generated, [chess.Board(fen)])[0][0] == wdl


@pytest.mark.parametrize(
    ("fen", "with_capture", "without"),
    [
        ("7k/8/8/8/Pp6/8/8/1K6 b - a3 0 1", 0, -2),
        ("8/8/8/8/pP6/8/8/k1K5 b - b3 0 1", 2, 0),
    ],
)
def test_en_passant_on_official_tables(official, fen, with_capture, without):
    boards = [chess.Board(fen), chess.Board(fen)]
    boards[1].ep_square = None
    assert [wdl for wdl, *_ in compare(official, boards)] == [with_capture, without]


def compare_variant(folder, board_class, most_pieces, trust=False):
    boards = random_boards(1500, most_pieces, board_class)
    assert any(board.is_variant_end() for board in boards)
    found = compare(folder, boards, trust, VariantBoard=board_class)
    assert {wdl for wdl, *_ in found} == {-2, 0, 2}


def test_atomic(variants):
    compare_variant(variants / "atomic", chess.variant.AtomicBoard, 4)


@pytest.mark.parametrize("board_class", [chess.variant.AntichessBoard, chess.variant.GiveawayBoard])
def test_antichess(variants, board_class, tmp_path):
    # python-chess refuses the pawnless tables of suicide chess, which differ only in their magic.
    for path in (variants / "antichess").glob("*.[gs]tb[wz]"):
        if len(path.stem) <= len("KRvK"):
            magic = board_class.tbw_magic if path.suffix[-1] == "w" else board_class.tbz_magic
            name = f"{path.stem}.g{path.suffix[2:]}"
            (tmp_path / name).write_bytes(magic + path.read_bytes()[4:])
    # The new magic breaks their checksums.
    compare_variant(tmp_path, board_class, 3, trust=True)


def test_suicide_is_supported_without_pawns(variants):
    suicide, folder = chess.variant.SuicideBoard, variants / "antichess"
    boards = [board for board in random_boards(600, 3, suicide) if not board.pawns]
    assert {wdl for wdl, *_ in compare(folder, boards, VariantBoard=suicide)} == {-2, 0, 2}
    with pytest.raises(syzring.MissingTableError, match="without pawns"):
        syzring.open_tablebase(folder, VariantBoard=suicide).probe_wdl("8/p7/P7/8/8/8/8/8 w")


def test_a_board_of_another_variant_is_not_covered(generated):
    assert compare(generated, [chess.variant.AtomicBoard(WON)])[0][0] == "uncovered"
    with pytest.raises(ValueError, match="no tables for horde"):
        syzring.Tablebase(VariantBoard=chess.variant.HordeBoard)


def test_one_kind_of_table_can_be_left_out(generated):
    boards = [chess.Board(WON)]
    assert compare(generated, boards, load_dtz=False) == [[2, "missing", 2, "none"]]
    assert compare(generated, boards, load_wdl=False) == [["missing", "missing", None, "none"]]


@pytest.mark.parametrize("module", BOTH)
def test_adding_and_closing(module, generated, tmp_path):
    (tmp_path / "below").mkdir()
    shutil.copy(generated / "KRvK.rtbw", tmp_path / "below")
    shutil.copy(generated / "KQvK.rtbw", tmp_path)
    (tmp_path / "KPvK.rtbw").mkdir()
    (tmp_path / "KQvK.atbw").write_bytes(bytes(16))
    (tmp_path / "README").touch()
    won, lost = chess.Board(WON), chess.Board(LOST)
    with module.Tablebase() as tablebase:
        assert tablebase.get_wdl(won) is None
        assert tablebase.add_directory(tmp_path) == 1
        assert (tablebase.get_wdl(won), tablebase.get_wdl(lost)) == (2, None)
        assert tablebase.add_directory(tmp_path / "KPvK.rtbw") == 0
        assert tablebase.add_directory(str(generated), load_dtz=False) == 5
        assert tablebase.get_wdl(lost) == -2
        with pytest.raises(FileNotFoundError):
            tablebase.add_directory(tmp_path / "absent")
    assert tablebase.get_wdl(won) is None
    assert [tablebase.add_file(tmp_path / name) for name in ["KQvK.rtbw", "README"]] == [1, 0]
    assert tablebase.get_wdl(won) == 2


@pytest.mark.parametrize("module", BOTH)
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"????" + data[4:]])
def test_a_damaged_table_never_gives_the_default(module, damage, generated, tmp_path):
    (tmp_path / "KQvK.rtbw").write_bytes(damage((generated / "KQvK.rtbw").read_bytes()))
    with pytest.raises(OSError, match=str(tmp_path / "KQvK.rtbw")):
        module.open_tablebase(tmp_path).get_wdl(chess.Board(WON))
