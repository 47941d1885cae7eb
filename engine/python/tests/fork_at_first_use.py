"""Forks whenever another thread lets go of the GIL, while that thread makes the process's first calls.

python fork_at_first_use.py TABLES
"""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time

import chess
from positions import DRAWN, FOUR_PIECES, LOST, WON

import syzring


def use(tablebase: syzring.Tablebase) -> None:
    for board in [chess.Board(FOUR_PIECES), chess.Board(None), chess.Board(), "no FEN"]:
        with contextlib.suppress(KeyError, ValueError):
            tablebase.probe_moves(board)
    assert tablebase.probe_many([chess.Board(DRAWN), None])["wdl"] == [0, None]
    assert tablebase.probe_wdl(chess.Board(WON)) == 2
    assert asyncio.run(tablebase.probe_wdl_async(LOST)) == -2


def main() -> None:
    tablebase = syzring.open_tablebase(sys.argv[1])
    assert tablebase.max_pieces == 3
    sys.setswitchinterval(60)
    user = threading.Thread(target=use, args=[tablebase])
    user.start()
    children: list[int] = []
    while user.is_alive() and len(children) < 30:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(60)
                use(tablebase)
                os._exit(0)
            finally:
                os._exit(1)
        children.append(child)
        time.sleep(0)
    assert {os.waitpid(child, 0)[1] for child in children} == {0}


if __name__ == "__main__":
    main()
