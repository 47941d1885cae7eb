"""What a probe returns or raises, beyond python-chess's own types."""

from __future__ import annotations

from typing import Any, NamedTuple

import chess
import chess.syzygy


class IllegalPositionError(chess.syzygy.MissingTableError, ValueError):
    """The position breaks the rules. python-chess looks for its table, and finds none."""


class RankedMove(NamedTuple):
    """A legal move. The values are those of the position after it, so they are the opponent's.

    A value is None where its table is missing.
    """

    move: chess.Move
    san: str
    wdl: int | None
    dtz: int | None
    category: str
    """The result with the halfmove clock counted, such as "loss" or "blessed-loss"."""


class Step(NamedTuple):
    """A move of a mainline, and the DTZ of the position after it."""

    move: chess.Move
    san: str
    dtz: int


class Mainline(NamedTuple):
    """The DTZ-optimal line, up to the end of the game or to a halfmove clock of 100."""

    dtz: int
    steps: list[Step]
    winner: chess.Color | None


def ranked_moves(answer: Any) -> list[RankedMove]:
    return [RankedMove(chess.Move.from_uci(uci), *rest) for uci, *rest in answer]


def mainline(answer: Any) -> Mainline:
    dtz, steps, winner = answer
    return Mainline(dtz, [Step(chess.Move.from_uci(uci), *rest) for uci, *rest in steps], winner)
