"""Which tables a tablebase has, and the engine that this process runs on them.

Only the list of sources outlives a pickle or a fork. The rest is made again when a probe needs it.
"""

from __future__ import annotations

import functools
import os
import threading
import uuid
import weakref
from typing import Any, NamedTuple

from ._native import Catalog, Prober


class Settings(NamedTuple):
    uci_variant: str
    max_fds: int | None
    cache_bytes: int | None
    trust: bool = False


class Source(NamedTuple):
    """A URL, or the absolute path of a folder or a file."""

    place: str
    is_folder: bool
    load_wdl: bool
    load_dtz: bool

    def add_to(self, catalog: Catalog) -> int:
        if is_url(self.place):
            return catalog.add_url(self.place, self.load_wdl, self.load_dtz)
        paths = [self.place]
        if self.is_folder:
            paths = [os.path.join(self.place, name) for name in sorted(os.listdir(self.place))]
        return catalog.add_files(paths, self.load_wdl, self.load_dtz)


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://", "s3://"))


class Tables:
    prober: Prober | None
    """The engine, if it is running."""
    _catalog: Catalog | None

    def __init__(
        self, settings: Settings, sources: tuple[Source, ...] = (), version: str | None = None
    ) -> None:
        self._settings = settings
        self._sources = sources
        # Copies that have the same version may share one engine.
        self._version = version or uuid.uuid4().hex
        self._is_copy = version is not None
        self.leave_engine()
        _all.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tables, (self._settings, self._sources, self._version)

    def add(self, source: Source) -> int:
        with self._lock:
            self._catalog = self._catalog or _list(self._settings, self._sources)
            count = source.add_to(self._catalog)
            self._change_to((*self._sources, source))
            return count

    def clear(self) -> None:
        with self._lock:
            self._catalog = None
            self._change_to(())

    def start(self) -> Prober:
        with self._lock:
            if self.prober is None and self._is_copy:
                self.prober = _start_for_copies(self._settings, self._sources, self._version)
            elif self.prober is None:
                self._catalog = self._catalog or _list(self._settings, self._sources)
                self.prober = _start(self._settings, self._catalog)
            return self.prober

    def leave_engine(self) -> None:
        """Forgets all that depends on this process's threads."""
        self._lock = threading.Lock()
        self._catalog = None
        self.prober = None

    def _change_to(self, sources: tuple[Source, ...]) -> None:
        self._sources, self._version, self._is_copy = sources, uuid.uuid4().hex, False
        self.prober = None


def _list(settings: Settings, sources: tuple[Source, ...]) -> Catalog:
    catalog = Catalog(settings.uci_variant)
    for source in sources:
        source.add_to(catalog)
    return catalog


def _start(settings: Settings, catalog: Catalog) -> Prober:
    return catalog.start(settings.max_fds, settings.cache_bytes, settings.trust)


@functools.lru_cache(maxsize=4)
def _start_for_copies(settings: Settings, sources: tuple[Source, ...], version: str) -> Prober:
    """A pool sends its worker a new copy with each task, and that should not start cold."""
    return _start(settings, _list(settings, sources))


def _after_fork() -> None:
    _start_for_copies.cache_clear()
    for tables in _all:
        tables.leave_engine()


_all: weakref.WeakSet[Tables] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
