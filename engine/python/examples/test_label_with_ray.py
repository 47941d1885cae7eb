"""Runs the example on a Ray of its own. GENERATED_TABLES must name the 3-piece tables."""

import os
import subprocess
import sys
from pathlib import Path

import chess
import chess.syzygy
import pyarrow as pa
import pyarrow.parquet as pq

TABLES = os.environ["GENERATED_TABLES"]

ONE_MACHINE = {
    "RAY_ADDRESS": "local",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this picks the loopback address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(256 << 20),
}

# Even with its statistics off, Ray asks the clouds' metadata addresses where it runs. So it gets a
# network that has only loopback, and processes that all end with the example.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
ISOLATED = [*UNSHARE, "sh", "-c", 'ip link set lo up && "$@"', "sh"]


def label(folder):
    example = Path(__file__).with_name("label_with_ray.py")
    command = [*ISOLATED, sys.executable, example, TABLES, folder / "in", folder / "out"]
    return subprocess.run(
        command, env=os.environ | ONE_MACHINE, stderr=subprocess.PIPE, text=True, check=False
    )


def write(folder, name, **columns):
    (folder / "in").mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), folder / "in" / name)


def pawn_endings():
    for king in chess.SQUARES:
        for pawn in chess.SquareSet(~chess.BB_BACKRANKS):
            board = chess.Board("4k3/8/8/8/8/8/8/8 w - - 0 1")
            board.set_piece_at(king, chess.Piece.from_symbol("K"))
            board.set_piece_at(pawn, chess.Piece.from_symbol("P"))
            if board.is_valid():
                yield board


def test_every_row_comes_out_with_its_labels_or_its_error(tmp_path):
    boards = list(pawn_endings())
    bad = [None, "nonsense", chess.STARTING_FEN]
    write(tmp_path, "good.parquet", row=range(len(boards)), fen=[it.fen() for it in boards])
    write(tmp_path, "bad.parquet", row=range(-len(bad), 0), fen=bad)

    ended = label(tmp_path)
    assert ended.returncode == 0, ended.stderr

    rows = pq.read_table(tmp_path / "out").sort_by("row").to_pylist()
    failed, answered = rows[: len(bad)], rows[len(bad) :]
    assert [row["fen"] for row in failed] == bad
    assert all(row["error"] and row["wdl"] is None for row in failed)
    with chess.syzygy.open_tablebase(TABLES) as theirs:
        expected = [(theirs.probe_wdl(it), theirs.probe_dtz(it), None) for it in boards]
    assert [(row["wdl"], row["dtz"], row["error"]) for row in answered] == expected


def test_a_column_is_not_overwritten(tmp_path):
    write(tmp_path, "labelled.parquet", fen=[chess.STARTING_FEN], wdl=[0])
    assert "the input already has wdl: give a --prefix" in label(tmp_path).stderr
    assert not (tmp_path / "out").exists()
