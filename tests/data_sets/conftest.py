import functools
import http.server
import threading

import pytest

from crosstrain import datasets


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees this machine's data, or knows a real mirror."""
    monkeypatch.delenv("CROSSTRAIN_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    for module in (getattr(datasets, name) for name in datasets.__all__):
        for name in {"_SOURCE", "_WORDS"} & set(vars(module)):
            monkeypatch.setattr(module, name, getattr(module, name)._replace(mirrors=()))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path.rpartition("/")[2])
        behaviour = self.path.split("/")[1]
        is_first = len(self.server.requests) == 1
        if content is None or behaviour == "missing" or (behaviour == "flaky" and is_first):
            self.send_error(404)
            return
        if behaviour == "portal":
            content = b"<html>Please sign in</html>"
        self.send_response(200)
        if behaviour != "unsized":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:20] if behaviour in ("cut", "silent") else content)
        if behaviour == "silent":
            self.server.finished.wait(10)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """Serves `files` on the loopback address. The first folder of a URL chooses how well."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.finished = {}, [], threading.Event()
        server.mirror = lambda behaviour: f"http://127.0.0.1:{server.server_port}/{behaviour}/"
        thread = threading.Thread(target=functools.partial(server.serve_forever, 0.01))
        thread.start()
        yield server
        server.finished.set()
        server.shutdown()
        thread.join()
