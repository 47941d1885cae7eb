"""Times syzring beside python-chess, on tables that are in memory.

    python benchmark.py TABLES FENS
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import chess
import chess.syzygy

import syzring


def measure(work: Callable[[], list[int]]) -> tuple[float, list[int]]:
    """The best time of three runs, after one that warms the caches, and the answers."""
    answers, times = work(), []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times), answers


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

    def compare(metric: str) -> None:
        def each(tablebase: object) -> Callable[[], list[int]]:
            probe = getattr(tablebase, f"probe_{metric}")
            return lambda: [probe(board) for board in boards]

        baseline, expected = measure(each(theirs))
        print(f"{metric}, python-chess: {baseline / len(boards) * 1e6:.2f} µs")
        for name, work in {
            "one by one": each(ours),
            "many boards": lambda: ours.probe_many(boards, dtz=metric == "dtz")[metric],
            "many FENs": lambda: ours.probe_many(fens, dtz=metric == "dtz")[metric],
        }.items():
            seconds, answers = measure(work)
            if answers != expected:
                raise SystemExit(f"{metric}, {name}: the answers differ")
            each_us = seconds / len(boards) * 1e6
            print(f"{metric}, {name}: {each_us:.2f} µs, {baseline / seconds:.0f} times as fast")

    print(f"{len(boards)} positions")
    compare("wdl")
    compare("dtz")


if __name__ == "__main__":
    main()
