"""The public interface."""

from __future__ import annotations

import os
from collections.abc import Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

import chess

from . import _awaiting
from ._native import Catalog, Question
from ._results import Mainline, RankedMove, mainline, ranked_moves
from ._tables import Settings, Source, Tables, is_url

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

# Looking these up on their class would take a noticeable share of a cached probe.
WDL, DTZ = Question.WDL, Question.DTZ


class Tablebase:
    """A set of tables. Threads can share it, it pickles, and it survives a fork.

    A probe takes a `chess.Board` or a FEN. It raises `KeyError` if the tables do not cover the
    position, and `OSError` if a table is damaged or cannot be read.

    With a `timeout`, a probe waits for the disks for at most that many seconds, and then raises
    `TimeoutError`. Its reads go on, so a later probe may find the answer in memory.
    """

    def __init__(
        self,
        *,
        max_fds: int | None = 128,
        VariantBoard: type[chess.Board] = chess.Board,
        cache_bytes: int | None = None,
        trust: bool = False,
    ) -> None:
        settings = Settings(str(VariantBoard.uci_variant), max_fds, cache_bytes, trust)
        Catalog(settings.uci_variant)  # This refuses a variant that has no tables.
        self._tables = Tables(settings)

    def add_directory(
        self, directory: str | os.PathLike[str], *, load_wdl: bool = True, load_dtz: bool = True
    ) -> int:
        """Adds the tables in a folder or at a URL, and returns how many they are."""
        place = os.fsdecode(directory)
        place = place if is_url(place) else os.path.abspath(place)
        return self._tables.add(Source(place, True, load_wdl, load_dtz))

    def add_file(
        self, path: str | os.PathLike[str], *, load_wdl: bool = True, load_dtz: bool = True
    ) -> int:
        """Adds a local file. Returns 1 if it is a table, and 0 if not."""
        place = os.path.abspath(os.fsdecode(path))
        return self._tables.add(Source(place, False, load_wdl, load_dtz))

    def close(self) -> None:
        """Lets go of all tables. Probes under way still get their answers."""
        self._tables.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def probe_wdl(self, board: chess.Board | str, timeout: float | None = None) -> int:
        """The result for the side to move, as if the halfmove clock stood at zero.

        2 is a win, 1 a win that the 50-move rule spoils, and 0 a draw. Losses are negative.
        """
        wdl: int = (self._tables.prober or self._tables.start()).ask(WDL, board, timeout)
        return wdl

    def probe_dtz(self, board: chess.Board | str, timeout: float | None = None) -> int:
        """The plies to a capture, pawn move or mate under best play, with the result's sign."""
        dtz: int = (self._tables.prober or self._tables.start()).ask(DTZ, board, timeout)
        return dtz

    @overload
    def get_wdl(self, board: chess.Board | str, *, timeout: float | None = None) -> int | None: ...
    @overload
    def get_wdl(
        self, board: chess.Board | str, default: T, timeout: float | None = None
    ) -> int | T: ...
    def get_wdl(
        self, board: chess.Board | str, default: object = None, timeout: float | None = None
    ) -> object:
        """Like `probe_wdl`, with `default` for a position that the tables do not cover."""
        try:
            return self.probe_wdl(board, timeout)
        except KeyError:
            return default

    @overload
    def get_dtz(self, board: chess.Board | str, *, timeout: float | None = None) -> int | None: ...
    @overload
    def get_dtz(
        self, board: chess.Board | str, default: T, timeout: float | None = None
    ) -> int | T: ...
    def get_dtz(
        self, board: chess.Board | str, default: object = None, timeout: float | None = None
    ) -> object:
        """Like `probe_dtz`, with `default` for a position that the tables do not cover."""
        try:
            return self.probe_dtz(board, timeout)
        except KeyError:
            return default

    def probe_moves(
        self, board: chess.Board | str, timeout: float | None = None
    ) -> list[RankedMove]:
        """The legal moves, best first."""
        return ranked_moves(self._tables.start().ask(Question.MOVES, board, timeout))

    def probe_mainline(self, board: chess.Board | str, timeout: float | None = None) -> Mainline:
        """The line in which the winner hurries to zero the clock, and the loser delays that."""
        return mainline(self._tables.start().ask(Question.MAINLINE, board, timeout))

    def adjudicate(self, board: chess.Board | str, timeout: float | None = None) -> str:
        """The result of the game under best play, with the halfmove clock counted.

        It is "1-0", "0-1" or "1/2-1/2", or "*" if the tables cannot tell.
        """
        return str(self._tables.start().ask(Question.OUTCOME, board, timeout))

    def probe_many(
        self,
        boards: Iterable[object],
        *,
        dtz: bool = True,
        best_move: bool = False,
        timeout: float | None = None,
    ) -> dict[str, list[Any]]:
        """Probes boards or FENs, with their reads queued together, and without the GIL.

        Returns the columns "wdl", "dtz", "category", "best_move" and "error", with a row for each
        input. Where a value is None for want of an answer, "error" says why. `best_move` implies
        `dtz`, and `timeout` is for the whole call.
        """
        if isinstance(boards, (str, bytes)):
            raise TypeError("probe_many takes many positions: put this one in a list")
        if hasattr(type(boards), "columns"):
            raise TypeError('probe_many takes one column of a frame, such as frame["fen"]')
        return self._tables.start().columns(iter(boards), dtz, best_move, timeout)

    def covers(self, board: chess.Board | str, *, dtz: bool = False) -> bool:
        """Whether there are tables for the position and all that it can become. Reads nothing."""
        return (self._tables.prober or self._tables.start()).covers(board, dtz)

    @property
    def max_pieces(self) -> int:
        """The most pieces in any WDL table, or 0."""
        return self._tables.start().max_pieces()

    def probe_wdl_async(self, board: chess.Board | str) -> Coroutine[Any, Any, int]:
        """`probe_wdl` for asyncio. The board may be changed as soon as this returns."""
        return _awaiting.ask(self._tables, WDL, board, int)

    def probe_dtz_async(self, board: chess.Board | str) -> Coroutine[Any, Any, int]:
        """`probe_dtz` for asyncio."""
        return _awaiting.ask(self._tables, DTZ, board, int)

    def probe_moves_async(self, board: chess.Board | str) -> Coroutine[Any, Any, list[RankedMove]]:
        """`probe_moves` for asyncio."""
        return _awaiting.ask(self._tables, Question.MOVES, board, ranked_moves)

    def probe_mainline_async(self, board: chess.Board | str) -> Coroutine[Any, Any, Mainline]:
        """`probe_mainline` for asyncio."""
        return _awaiting.ask(self._tables, Question.MAINLINE, board, mainline)

    def adjudicate_async(self, board: chess.Board | str) -> Coroutine[Any, Any, str]:
        """`adjudicate` for asyncio."""
        return _awaiting.ask(self._tables, Question.OUTCOME, board, str)


def open_tablebase(
    directory: str | os.PathLike[str],
    *,
    load_wdl: bool = True,
    load_dtz: bool = True,
    max_fds: int | None = 128,
    VariantBoard: type[chess.Board] = chess.Board,
    cache_bytes: int | None = None,
    trust: bool = False,
) -> Tablebase:
    """Opens the tables in a folder, or at an `http://`, `https://` or `s3://` URL.

    At most `max_fds` files stay open while idle. `cache_bytes` defaults to 256 MiB. `trust` turns
    the checking of tables off, so that a damaged one can give wrong answers.
    """
    tablebase = Tablebase(
        max_fds=max_fds, VariantBoard=VariantBoard, cache_bytes=cache_bytes, trust=trust
    )
    tablebase.add_directory(directory, load_wdl=load_wdl, load_dtz=load_dtz)
    return tablebase
