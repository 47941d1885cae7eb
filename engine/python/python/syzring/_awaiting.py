"""Waits for an answer on an asyncio event loop, with no thread in between."""

from __future__ import annotations

import asyncio
import copy
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._native import Prober, Question
from ._tables import Tables

T = TypeVar("T")

# How many of one loop's questions wait for one engine's disks at once. That keeps the disks busy,
# and each takes a descriptor.
MAX_WAITING = 100

_rooms: weakref.WeakValueDictionary[object, asyncio.Semaphore] = weakref.WeakValueDictionary()


def ask(
    tables: Tables, question: Question, board: object, convert: Callable[[Any], T]
) -> Coroutine[Any, Any, T]:
    # A caller who gathers probes goes on changing the board before any of them runs.
    board = copy.copy(board)

    async def probe() -> T:
        # After a fork or a pickle, starting lists the folders and URLs again.
        prober = tables.prober or await asyncio.to_thread(tables.start)
        try:
            return convert(prober.ask(question, board, 0, wish=False))
        except TimeoutError:
            pass
        return convert(await _wait(prober, question, board))

    return probe()


async def _wait(prober: Prober, question: Question, board: object) -> Any:
    loop = asyncio.get_running_loop()
    async with _rooms.setdefault((loop, prober), asyncio.Semaphore(MAX_WAITING)):
        pending, has_rung = prober.begin(question, board), asyncio.Event()
        loop.add_reader(pending.fileno(), has_rung.set)
        try:
            while (answer := pending.poll()) is None:
                await has_rung.wait()
                has_rung.clear()
            return answer
        finally:
            loop.remove_reader(pending.fileno())
            # A traceback would keep it, with its descriptor and its place in the disks' queue.
            del pending
