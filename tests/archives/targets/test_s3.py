import base64
import hashlib
import socket
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from deedlog.archives.targets.factory import open_target
from deedlog.events.errors import ArchiveError, MissingExtra
from tests.support import s3

TARGET = open_target("s3://bucket/prefix")


@pytest.fixture
def answers(monkeypatch):
    """A server that gives these statuses and bodies, one for each request."""
    queued = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = queued.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        s3.use_endpoint(monkeypatch, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield queued
        server.shutdown()


@pytest.mark.s3
def test_a_missing_bucket_is_not_an_empty_one(s3_target):
    target = open_target("s3://no-such-bucket/a")
    for operation in (target.get, target.delete, lambda name: target.put(name, b"data")):
        with pytest.raises(ArchiveError, match=r"bucket does not exist|AccessDenied"):
            operation("a")


@pytest.mark.s3
def test_prefixes_are_apart(s3_target):
    open_target(f"{s3_target}/one").put("a", b"data")
    assert (open_target(f"{s3_target}/two").get("a"), open_target(s3_target).get("one/a")) == (None, b"data")


@pytest.mark.s3
def test_a_wrong_secret(s3_target, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(ArchiveError, match="SignatureDoesNotMatch"):
        open_target(s3_target).get("a")


def test_a_server_that_demands_checksums_and_has_no_bulk_delete(monkeypatch):
    objects = {}

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            data = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["x-amz-checksum-sha256"] != base64.b64encode(hashlib.sha256(data).digest()).decode():
                return self.send_error(400)
            objects[self.path] = data
            return self.answer(200)

        def do_DELETE(self):
            objects.pop(self.path, None)
            self.answer(204)

        def answer(self, status):
            self.send_response(status)
            self.send_header("ETag", '"1"')
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        s3.use_endpoint(monkeypatch, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            TARGET.put("a", b"data")
            TARGET.put("b", b"more")
            TARGET.delete("a")
        finally:
            server.shutdown()
    assert objects == {"/bucket/prefix/b": b"more"}


def test_passing_failures_are_retried_within_bounds(answers):
    answers += [(503, ""), (200, "data"), *[(503, "")] * 5]
    assert TARGET.get("a") == b"data"
    with pytest.raises(ArchiveError, match="503"):
        TARGET.get("a")
    assert len(answers) == 1


def test_any_other_404_does_not_mean_that_the_object_is_gone(answers):
    answers.append((404, "<html>Not here</html>"))
    with pytest.raises(ArchiveError, match="404"):
        TARGET.get("a")


@pytest.mark.parametrize("form", ["{}", "<Code>InvalidAccessKeyId</Code><Message>{}</Message>"])
def test_credentials_that_a_server_repeats_are_hidden(answers, form):
    answers.append((403, form.format(f"{s3.KEY_ID} {s3.SECRET}")))
    with pytest.raises(ArchiveError, match=r"\*\*\* \*\*\*") as raised:
        TARGET.get("a")
    assert s3.KEY_ID not in "".join(traceback.format_exception(raised.value))


def test_a_server_that_is_silent_or_down(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEEDLOG_ARCHIVE_TIMEOUT", "0.5")
        for server, cause in ((silent, "TimedOut"), (down, "refused")):
            s3.use_endpoint(monkeypatch, f"http://127.0.0.1:{server.getsockname()[1]}")
            with pytest.raises(ArchiveError, match=cause):
                TARGET.get("a")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", "", "no credentials"),
        ("AWS_SECRET_ACCESS_KEY", "", "no credentials"),
        ("AWS_ACCESS_KEY_ID", "hunter2\n", "line break"),
        ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1", "without credentials"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:9000", "a URL like"),
    ],
)
def test_unusable_settings_never_reach_the_library(monkeypatch, variable, value, cause):
    s3.use_endpoint(monkeypatch, "http://127.0.0.1")
    monkeypatch.setenv(variable, value)
    monkeypatch.setattr("obstore.store.S3Store", lambda *_, **__: pytest.fail("A client was made."))
    with pytest.raises(ArchiveError, match=cause) as raised:
        TARGET.get("a")
    assert "hunter2" not in str(raised.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(MissingExtra, match="'s3' extra"):
        TARGET.get("a")
