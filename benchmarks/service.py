"""`deedlog serve` in a process of its own, loaded over loopback."""

import asyncio
import http.client
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import deedlog
from benchmarks.measuring import MESSAGE, Result, Settings, in_turns, rate_ratio, seconds_each, time_ratio

CLIENTS, REQUESTS_EACH = 64, 40


@contextmanager
def serving(store: Path | str, log_file: Path | None = None) -> Iterator[tuple[int, str]]:
    """Gives the port, and a token unless the store has one already."""
    words = [
        sys.executable,
        "-m",
        "deedlog",
        "serve",
        "--store",
        str(store),
        "--port",
        "0",
        "--rate",
        "1000000",
        "--json",
    ]
    with (
        (log_file or Path(store).with_suffix(".log")).open("w") as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            address, link = json.loads(server.stdout.readline()).values()
            yield int(address.rpartition(":")[2]), (link or "").partition("=")[2]
        finally:
            server.terminate()


class Caller(asyncio.Protocol):
    """One request after another on one connection. It is kept lean, so that the server is what limits the rate."""

    def connection_made(self, transport: Any) -> None:
        self.transport, self.received = transport, b""

    def begin(self, request: Callable[[], bytes]) -> asyncio.Future[None]:
        self.request, self.left, self.done = request, REQUESTS_EACH, asyncio.get_running_loop().create_future()
        self.transport.write(request())
        return self.done

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b"}"):
            answer, self.received, self.left = self.received, b"", self.left - 1
            if not answer.startswith(b"HTTP/1.1 200"):
                self.done.set_exception(RuntimeError(answer))
            elif self.left:
                self.transport.write(self.request())
            else:
                self.done.set_result(None)


def run(settings: Settings) -> Iterator[Result]:
    import uvloop

    store, keys, body = settings.folder / "served", itertools.count(), json.dumps({"messages": [MESSAGE]})
    with serving(store) as (port, token), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        head = f"host: localhost\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n"

        def append(number: int) -> bytes:
            line = f"POST /v1/conversations/c{number}/messages HTTP/1.1\r\n"
            return f"{line}{head}idempotency-key: k{next(keys)}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()

        async def one_round(request: Callable[[int], bytes]) -> float:
            loop = asyncio.get_running_loop()
            callers = [(await loop.create_connection(Caller, "127.0.0.1", port))[1] for _ in range(CLIENTS)]
            start = time.perf_counter()
            await asyncio.gather(*(each.begin(lambda n=number: request(n)) for number, each in enumerate(callers)))
            seconds = time.perf_counter() - start
            for each in callers:
                each.transport.close()
            return seconds / (CLIENTS * REQUESTS_EACH)

        ours, empty = in_turns(
            settings.rounds,
            lambda: runner.run(one_round(append)),
            lambda: runner.run(one_round(lambda _: b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")),
        )
    yield rate_ratio(f"Durable appends with keys from {CLIENTS} clients / an empty route", ours, empty, 0.5)
    yield _client_cpu(settings, body)
    with deedlog.open(store) as mem:
        sent, kept = next(keys), sum(each.messages for each in mem.conversations())
        yield Result(
            "Of those, in the log", f"{kept:,}", f"{sent:,} answered", "", "all", kept == sent and mem.verify().ok
        )


def _client_cpu(settings: Settings, body: str) -> Result:
    """The caller's processor time for one append, beside the same request on one connection of `http.client`."""
    from deedlog.client import Client

    def cpu_seconds_each(work: Callable[[], object]) -> float:
        start = time.process_time()
        seconds_each(work, REQUESTS_EACH)
        return (time.process_time() - start) / REQUESTS_EACH

    with (
        serving(settings.folder / "for-the-client") as (port, token),
        closing(Client(f"http://127.0.0.1:{port}", token)) as client,
        closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        chat, headers = client.conversation("c"), {"authorization": f"Bearer {token}"}

        def post() -> None:
            connection.request("POST", "/v1/conversations/c/messages", body.encode(), headers)
            if (answer := connection.getresponse()).status != 200 or not answer.read():
                raise RuntimeError(f"An append gave {answer.status}")

        sides = (partial(cpu_seconds_each, each) for each in (lambda: chat.append(MESSAGE), post))
        return time_ratio("The client's CPU for an append / http.client", *in_turns(settings.rounds, *sides), None)
