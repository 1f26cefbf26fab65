"""The time that `deedlog gateway` adds to a tool call over stdio, beside its syncs.

The store is on a RAM disk, where a sync costs nothing. The host and the server do as little as they can, and the host
makes one call at a time, with a short pause, as a model's calls come.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.measuring import Result, Settings, in_turns
from tests.adapters.gateway import line_server

_CALLS_A_ROUND = 10
_PAUSE_S = 0.003
_RULES = """
[tools.refund]
key = "order-{order}"

[tools.mail]
"""
_CALLS = {
    "A read-only call": ("look_up", lambda number: {"order": number}),
    "A protected call with a key": ("refund", lambda number: {"order": number, "cents": 4800}),
    "A protected call without a key": ("mail", lambda number: {"to": f"{number}@example.com"}),
}


def run(settings: Settings) -> Iterator[Result]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None))
        (rules := settings.folder / "rules.toml").write_text(_RULES)
        server = [sys.executable, "-S", line_server.__file__, os.devnull]
        gateway = [
            sys.executable,
            "-m",
            "deedlog",
            "gateway",
            "--rules",
            str(rules),
            "--store",
            f"{folder}/store",
            "--",
        ]
        environment = os.environ | {"XDG_STATE_HOME": f"{folder}/state"}
        hosts = [stack.enter_context(_host(each, environment)) for each in ([*gateway, *server], server)]
        for work, (tool, arguments) in _CALLS.items():
            sides = (lambda each=each, t=tool, a=arguments: _median_seconds(each, t, a) for each in hosts)
            through, direct = in_turns(settings.rounds, *sides)
            low, added, high = statistics.quantiles([(a - b) * 1000 for a, b in zip(through, direct, strict=True)], n=4)
            yield Result(
                f"{work} through the gateway / directly",
                *(f"{statistics.median(each) * 1e6:,.0f} µs" for each in (through, direct)),
                f"{added:.2f} ms more ({low:.2f} to {high:.2f})",
                "under 2 ms",
                added < 2,
            )


_numbers = itertools.count()


def _median_seconds(request: Callable[[str, dict], dict], tool: str, arguments: Callable[[int], dict]) -> float:
    timings = []
    for number in itertools.islice(_numbers, _CALLS_A_ROUND):
        time.sleep(_PAUSE_S)
        start = time.perf_counter()
        result = request("tools/call", {"name": tool, "arguments": arguments(number)})
        timings.append(time.perf_counter() - start)
        if result["content"] != [{"type": "text", "text": "done"}]:
            raise RuntimeError(f"The call was not performed: {result}")
    return statistics.median(timings)


@contextmanager
def _host(command: list[str], environment: dict[str, str]) -> Iterator[Callable[[str, dict], dict]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:

        def request(method: str, params: dict) -> dict:
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=process.stdin,
                flush=True,
            )
            return json.loads(next(line for line in process.stdout if line.startswith("{")))["result"]

        request("initialize", {"protocolVersion": "2024-11-05"})
        yield request
