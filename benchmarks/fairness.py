"""How long one tenant's burst of heavy requests keeps another tenant, and the health checks, waiting."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import httpx

from benchmarks.growth import dataset
from benchmarks.measuring import MESSAGE, Result, Settings
from benchmarks.service import serving
from tests.support.service import issue

BURST = 40
_LONGEST_WAIT_S = 0.5
_FOLDED_EVENTS = 10_000


def run(settings: Settings) -> Iterator[Result]:
    data = dataset.build(str(settings.folder / "store"), settings.large // 10)
    theirs = {"authorization": f"Bearer {issue(data.location, 'agent', tenant=dataset.OTHER_TENANT)}"}
    with (
        serving(settings.folder / "store") as (port, token),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as http,
    ):
        ours, offset = {"authorization": f"Bearer {token}"}, min(_FOLDED_EVENTS, data.events // 2)
        probes = {
            "/healthz": partial(http.get, "/healthz"),
            "/readyz": partial(http.get, "/readyz"),
            "another tenant's list": partial(http.get, "/v1/conversations", headers=theirs),
            "another tenant's append": partial(
                http.post, "/v1/conversations/c/messages", headers=theirs, json={"messages": [MESSAGE]}
            ),
        }
        bursts = {
            f"first searches in {data.events:,} events": lambda number: http.post(
                "/v1/recall", headers=ours, json={"query": "order", "user": f"user-{number}"}
            ),
            f"folds of {offset:,} events": lambda _: http.get("/v1/digests", headers=ours, params={"at": offset}),
        }
        for name, request in bursts.items():
            for who, longest in _longest_waits(request, probes).items():
                work, is_met = f"{BURST} {name} at once, longest wait of {who}", longest <= _LONGEST_WAIT_S
                yield Result(work, "", "", f"{longest:.2f} s", f"{_LONGEST_WAIT_S} s", is_met)


def _longest_waits(
    request: Callable[[int], httpx.Response], probes: dict[str, Callable[[], httpx.Response]]
) -> dict[str, float]:
    for probe in probes.values():
        probe()
    longest = dict.fromkeys(probes, 0.0)
    with ThreadPoolExecutor(BURST) as pool:
        answers, is_running = [pool.submit(request, number) for number in range(BURST)], True
        while is_running:
            for who, probe in probes.items():
                start = time.perf_counter()
                probe().raise_for_status()
                longest[who] = max(longest[who], time.perf_counter() - start)
            is_running = bool(wait(answers, timeout=0.02).not_done)
    for answer in answers:
        answer.result().raise_for_status()
    return longest
