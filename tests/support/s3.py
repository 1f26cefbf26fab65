"""A real S3 server, SeaweedFS, on loopback in a temporary folder."""

import http.client
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

BUCKET = "archives"
KEY_ID, SECRET = "id-" + secrets.token_hex(8), "secret-" + secrets.token_hex(16)
_LISTENERS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def require():
    if not (weed := shutil.which(os.environ.get("DEEDLOG_TEST_WEED") or "weed")):
        message = "NOT TESTED: SeaweedFS is not installed (put `weed` on the PATH, or name it in DEEDLOG_TEST_WEED)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    return os.path.abspath(weed)


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3Server:
    def __init__(self, weed):
        self.weed = weed

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="deedlog-test-"))
        self.ports = dict(zip(_LISTENERS, free_ports(len(_LISTENERS)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        # Not an administrator, for whom SeaweedFS would create a missing bucket.
        user = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}
        user["actions"] = ["Read", "Write", "List"]
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [
            self.weed, "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
            "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256",
            "-volume.max=32", "-volume.minFreeSpace=0", "-filer", f"-filer.localSocket={self.folder}/filer.sock",
            "-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", f"-s3.config={self.folder}/s3.json",
            f"-s3.localSocket={self.folder}/s3.sock", *(f"-{name}={port}" for name, port in self.ports.items()),
        ]  # fmt: skip
        with open(self.folder / "output", "w") as output:
            own = {"HOME": str(self.folder), "TMPDIR": str(self.folder)}
            self.process = subprocess.Popen(command, cwd=self.folder, env=own, stdout=output, stderr=output)
        try:
            self._wait_for("filer.port", "POST", f"/buckets/{BUCKET}/", 201)
            self._wait_for("s3.port", "GET", "/status", 200)
            self._warm_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
        # It also makes a socket for each gRPC port, in a place that cannot be chosen.
        for name, port in self.ports.items():
            if name.endswith(".grpc"):
                Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    def _warm_up(self):
        """A new server holds one of its first writes for 13 seconds. A child waits, to leave us free to fork."""
        code = f"from obstore.store import S3Store\nfor _ in range(10): S3Store({BUCKET!r}).put('ready', b'ready')"
        settings = {"ENDPOINT_URL": self.endpoint, "ALLOW_HTTP": "true", "TIMEOUT": "60s"}
        settings |= {"ACCESS_KEY_ID": KEY_ID, "SECRET_ACCESS_KEY": SECRET}
        own = {f"AWS_{name}": value for name, value in settings.items()}
        subprocess.run([sys.executable, "-c", code], env=own, check=True, timeout=90)

    def _wait_for(self, listener, method, path, status):
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            connection = http.client.HTTPConnection("127.0.0.1", self.ports[listener], timeout=20)
            with suppress(OSError, http.client.HTTPException), closing(connection):
                connection.request(method, path)
                with connection.getresponse() as response:
                    if response.status == status:
                        return
            time.sleep(0.1)
        raise RuntimeError(f"No {status} for {path}:\n{(self.folder / 'output').read_text()[-4000:]}")


def use_endpoint(monkeypatch, endpoint):
    """Whatever the developer's own settings are, requests go to this endpoint and nowhere else."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "DEEDLOG_S3_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


@pytest.fixture(scope="session")
def s3_server():
    with S3Server(require()) as server:
        yield server


@pytest.fixture
def s3_target(s3_server, monkeypatch):
    """A location that holds nothing yet, with the environment set to reach it."""
    use_endpoint(monkeypatch, s3_server.endpoint)
    return f"s3://{BUCKET}/{secrets.token_hex(8)}"
