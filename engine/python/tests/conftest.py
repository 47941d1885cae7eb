"""The tables, and a mirror that stands in for a slow disk.

GENERATED_TABLES must name a folder of the 3-piece tables. SYZRING_TABLES may name official ones, and
VARIANT_TABLES a folder that has `atomic` and `antichess`.
"""

import os
import sys
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import syzring


def folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"needs {variable}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """The engine remembers checksums there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def generated():
    return Path(os.environ["GENERATED_TABLES"])


@pytest.fixture(scope="session")
def official():
    return folder_from("SYZRING_TABLES")


@pytest.fixture(scope="session")
def variants():
    return folder_from("VARIANT_TABLES")


@pytest.fixture
def tablebase(generated):
    with syzring.open_tablebase(generated) as tablebase:
        yield tablebase


class Ranges(SimpleHTTPRequestHandler):
    def do_GET(self):
        if "Range" not in self.headers:
            return super().do_GET()
        self.server.reads.append((self.path, self.headers["Range"]))
        self.server.asked.set()
        self.server.gate.wait()
        data = Path(self.translate_path(self.path)).read_bytes()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = data[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(part)

    def list_directory(self, path):
        self.server.listings += 1
        return super().list_directory(path)

    def log_message(self, *arguments):
        pass


class Mirror(ThreadingHTTPServer):
    """Serves ranges while its gate is open. It needs the GIL to do so."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(Ranges, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.gate, self.asked = threading.Event(), threading.Event()
        self.listings, self.reads = 0, []
        self.gate.set()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


@pytest.fixture
def mirror(generated, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Mirror(generated) as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.01]).start()
        yield mirror
        mirror.gate.set()
        mirror.shutdown()
