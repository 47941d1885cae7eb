"""What is asked for over HTTPS comes from a host with a trusted certificate, or not at all."""

import os
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
import requests
import trustme

from conftest import QUEEN, serve


class Op1(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = b'{"root": 5, "children": {}}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def mock(
    handler: type[BaseHTTPRequestHandler], certificate: trustme.LeafCert | None
) -> Iterator[str]:
    """Gives its URL."""
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(tls)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def trusting(authority: trustme.CA, folder: Path) -> dict[str, str]:
    """The environment in which it is the only authority."""
    roots = str(folder / "roots.pem")
    authority.cert_pem.write_to_path(roots)
    return {"SSL_CERT_FILE": roots}


@pytest.mark.parametrize(
    ("name", "is_trusted", "status"),
    [("127.0.0.1", True, 200), ("127.0.0.1", False, 500), ("other.test", True, 500)],
)
def test_op1_certificates(tmp_path: Path, name: str, is_trusted: bool, status: int) -> None:
    authority = trustme.CA()
    env = trusting(authority if is_trusted else trustme.CA(), tmp_path)
    with (
        mock(Op1, authority.issue_cert(name)) as endpoint,
        serve(f"--op1-endpoint={endpoint}", env=env) as url,
    ):
        reply = requests.get(f"{url}/standard", {"fen": QUEEN, "dtc": "always"})

    assert reply.status_code == status
    assert ('"dtc":5' if status == 200 else "cannot be reached") in reply.text


@pytest.mark.parametrize("words", ["download KRvK --out . --mirror", "probe --standard"])
def test_no_redirect_leads_to_plain_http(tmp_path: Path, words: str) -> None:
    asked = []

    class Plain(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    class Redirecting(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(302)
            self.send_header("Location", plain)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

    authority = trustme.CA()
    with mock(Plain, None) as plain, mock(Redirecting, authority.issue_cert("127.0.0.1")) as mirror:
        command = [os.path.abspath(os.environ["SYZRING"]), *words.split(), mirror]
        env = trusting(authority, tmp_path)
        run = subprocess.run(
            command, cwd=tmp_path, env=env, input="", capture_output=True, text=True, check=False
        )

    assert not asked
    assert "from HTTPS to HTTP" in run.stderr
