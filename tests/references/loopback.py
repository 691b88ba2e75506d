"""A loopback file server that stands in for the real download hosts."""

import contextlib
import functools
import http.server
import threading

import pooch


@contextlib.contextmanager
def serve_directory(directory, monkeypatch):
    """Yields the URL of `directory` and a list of the requests. It also holds the cache."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: directory / "cache")
    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()
