"""An https Op1 endpoint is used only if its certificate is trusted and has the right name."""

import ssl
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


@pytest.mark.parametrize(
    ("name", "is_trusted", "status"),
    [("127.0.0.1", True, 200), ("127.0.0.1", False, 500), ("other.test", True, 500)],
)
def test_certificates(tmp_path: Path, name: str, is_trusted: bool, status: int) -> None:
    authority = trustme.CA()
    roots = str(tmp_path / "roots.pem")
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(roots)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)

    with HTTPServer(("127.0.0.1", 0), Op1) as mock:
        mock.socket = tls.wrap_socket(mock.socket, server_side=True)
        Thread(target=mock.handle_request, daemon=True).start()
        flag = f"--op1-endpoint=https://127.0.0.1:{mock.server_port}/"
        with serve(flag, env={"SSL_CERT_FILE": roots}) as url:
            reply = requests.get(f"{url}/standard", {"fen": QUEEN, "dtc": "always"})

    assert reply.status_code == status
    assert ('"dtc":5' if status == 200 else "cannot be reached") in reply.text
