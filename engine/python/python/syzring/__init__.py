"""Syzygy chess tablebase probes, with the interface of `chess.syzygy`."""

from chess.syzygy import MissingTableError

from ._results import IllegalPositionError, Mainline, RankedMove, Step
from ._tablebase import Tablebase, open_tablebase

__all__ = [
    "IllegalPositionError",
    "Mainline",
    "MissingTableError",
    "RankedMove",
    "Step",
    "Tablebase",
    "open_tablebase",
]
