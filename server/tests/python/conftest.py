"""Starts the binary that SYZRING names."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

TABLES = Path(__file__).resolve().parents[4] / "shared" / "tables"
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
def url() -> Iterator[str]:
    """A server with the tables of all three variants."""
    if os.environ.get("SYZRING_NO_SHARED"):
        pytest.skip("needs ../shared")
    with serve(*(f"--{it}={TABLES / it}" for it in ["standard", "atomic", "antichess"])) as address:
        yield address
