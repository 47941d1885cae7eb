"""Starts the binary that SYZRING names."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

QUEEN = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1"


@contextmanager
def serve(*flags: str, env: dict[str, str] | None = None) -> Iterator[str]:
    """Gives the server's URL."""
    command = [os.environ["SYZRING"], "--bind=127.0.0.1:0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env or {}) as process:
        try:
            assert process.stderr
            log = ""
            while "listening on " not in log:
                line = process.stderr.readline()
                assert line, f"the server ended:\n{log}"
                log += line
            yield log.split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="session")
def url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A server with the 3-piece tables, which it generates."""
    with serve(env={"XDG_DATA_HOME": str(tmp_path_factory.mktemp("data"))}) as address:
        yield address
