"""Times syzring beside python-chess, on tables that are in memory.

python benchmark.py TABLES FENS
"""

from __future__ import annotations

import argparse
import timeit
from collections.abc import Callable
from pathlib import Path

import chess
import chess.syzygy

import syzring


def compare(title: str, count: int, ways: dict[str, Callable[[], list[int]]]) -> None:
    """Prints the best time of each way, beside that of the first. They take turns."""
    answers = [work() for work in ways.values()]
    if any(answer != answers[0] for answer in answers):
        raise SystemExit(f"{title}: the answers differ")
    rounds = [
        [min(timeit.repeat(work, number=1, repeat=2)) for work in ways.values()] for _ in range(3)
    ]
    best = [min(times) for times in zip(*rounds)]
    for name, seconds in zip(ways, best):
        print(f"{title}, {name}: {seconds / count * 1e6:.2f} µs, {best[0] / seconds:.0f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times syzring beside python-chess.")
    parser.add_argument("tables")
    parser.add_argument("fens", type=Path, help="a file with a FEN on each line")
    arguments = parser.parse_args()
    ours = syzring.open_tablebase(arguments.tables)
    theirs = chess.syzygy.open_tablebase(arguments.tables)
    lines = arguments.fens.read_text(encoding="utf-8-sig").splitlines()
    fens = [line for line in lines if line.strip() and ours.covers(line, dtz=True)]
    boards = [chess.Board(fen) for fen in fens]
    if not boards:
        parser.error("the tables cover none of the positions")

    print(f"{len(boards)} positions")
    wdl = {
        "python-chess": lambda: [theirs.probe_wdl(board) for board in boards],
        "one by one": lambda: [ours.probe_wdl(board) for board in boards],
        "many FENs": lambda: ours.probe_many(fens, dtz=False)["wdl"],
    }
    compare("WDL", len(boards), wdl)
    dtz = {
        "python-chess": lambda: [theirs.probe_dtz(board) for board in boards],
        "one by one": lambda: [ours.probe_dtz(board) for board in boards],
        "many FENs": lambda: ours.probe_many(fens)["dtz"],
    }
    compare("DTZ", len(boards), dtz)


if __name__ == "__main__":
    main()
