"""Against a mock on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import deedlog
from tests.support.recall import Model, say, seqs

KEY = "made-up-key-123"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], request["model"]))
        data = [{"index": n, "embedding": vector} for n, vector in enumerate(Model().embed(request["input"]))]
        status, body = self.server.answer or (200, {"data": data[::-1]})
        if status is None:
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], None
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, {"error": {"message": f"The key {KEY} is restricted"}}), "403 (The key *** is restricted)"),
        ((307, {}), "answered 307"),
        ((200, "<html>"), "did not answer with a list"),
        ((200, {"data": []}), "too few"),
        ((None, None), "cannot be reached"),
    ],
)
def test_a_failing_endpoint_loses_nothing(endpoint, answer, cause):
    embedder = deedlog.OpenAIEmbedder(f"http://127.0.0.1:{endpoint.server_port}/v1/", "small", api_key=KEY)
    endpoint.answer = answer
    with deedlog.open(":memory:", recall=deedlog.Recall(embedder=embedder, background=False)) as mem:
        car, doctor = say(mem, "my automobile", "my physician")
        found = mem.recall("automobile", user="u")
        assert seqs(found) == [car] and cause in found.degraded
        assert KEY not in repr((mem.doctor(probe=True), embedder))
        endpoint.answer = None
        assert mem.index().backlog == 0 and seqs(mem.recall("doctor", user="u")) == [doctor]
    assert set(endpoint.requests) == {("/v1/embeddings", f"Bearer {KEY}", "small")}


def test_no_proxy_is_used_and_a_key_in_the_query_is_not_logged(endpoint, monkeypatch, caplog):
    address = f"http://127.0.0.1:{endpoint.server_port}"
    # The mock is also the proxy, which would be sent the whole URL as the path.
    monkeypatch.setenv("http_proxy", address)
    monkeypatch.setenv("no_proxy", "")
    caplog.set_level("DEBUG")
    assert len(deedlog.OpenAIEmbedder(f"{address}/v1?key={KEY}", "small").embed(["my automobile"])) == 1
    assert endpoint.requests == [(f"/v1/embeddings?key={KEY}", None, "small")]
    assert KEY not in caplog.text


@pytest.mark.parametrize("url", ["", "localhost:1", "file:///x", "http://me:secret@127.0.0.1/", "http://[", None])
def test_an_unusable_url_is_refused_and_not_shown(url):
    with pytest.raises(deedlog.InvalidInput) as refusal:
        deedlog.OpenAIEmbedder(url, "small")
    assert "secret" not in str(refusal.value)
