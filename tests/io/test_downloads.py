import http.server
import threading

import pytest

from situated_jax import InputError
from situated_jax.io import downloads


class NotFoundHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)


def test_download_error_names_root_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), NotFoundHandler) as server:
        url = f"http://127.0.0.1:{server.server_port}/a.zip"
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(InputError, match=r"failed \(404 Client Error: Not Found\); try again"):
            downloads.fetch_file(url, None, "try again")
    with pytest.raises(InputError, match=r"failed \(Connection refused\)"):
        downloads.fetch_file(url, None, "try again")
