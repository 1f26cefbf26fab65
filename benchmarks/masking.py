"""What masking catches, changes and costs. DEEDLOG_BENCH_DATA names a folder with tau-bench/ and locomo/."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import deedlog
from benchmarks import masking_code
from benchmarks.measuring import Result, Settings, in_turns, seconds_each, time_ratio
from deedlog.events import values
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Action, Secrets
from deedlog.transcripts.importer import import_paths
from tests.storage.masking import card_examples, examples, later_examples, worst_cases
from tests.storage.masking.blind import held_out, ordinary_held_out, tuning
from tests.storage.masking.blind.generators import drawn

MASKER = Masker(Secrets())


def run(settings: Settings) -> Iterator[Result]:
    seen = (examples.FORMS, later_examples.SECOND, later_examples.THIRD)
    draws = (*(partial(examples.cases, forms=forms) for forms in seen), partial(drawn, forms=tuning.FORMS))
    yield _caught("the forms that the rules were written with", *draws)
    yield _caught("held-out forms", partial(drawn, forms=held_out.FORMS))
    changed = sum(bool(MASKER.mask(text)[1]) for text in ordinary_held_out.TEXTS)
    yield Result(
        "Leave held-out look-alikes alone", f"{len(ordinary_held_out.TEXTS)} texts", "", f"{changed} changed", "", None
    )
    yield _caught("cards' numbers and codes", card_examples.cards)
    numbers = [value for seed in range(100, 150) for value in card_examples.other_numbers(seed)]
    changed = sum(bool(MASKER.mask(value)[1]) for value in numbers)
    work = "Leave other numbers that pass a card's check alone"
    yield Result(work, f"{len(numbers):,} numbers", "", f"{changed} changed", "none", not changed)
    yield from masking_code.run(MASKER)
    if folder := os.environ.get("DEEDLOG_BENCH_DATA"):
        for source, messages in (
            ("tau-bench", list(_tau_bench(Path(folder)))),
            ("LoCoMo", list(_locomo(Path(folder)))),
        ):
            yield from _ordinary(source, messages, settings.rounds)
            yield _import_share(source, messages, settings)
    yield from _growth()


def _caught(which: str, *draws: Callable[[int], Iterator[examples.Case]]) -> Result:
    cases = [case for seed in range(100, 150) for draw in draws for case in draw(seed)]
    share = sum(not examples.shows(case.secret, MASKER.mask(case.value)[0]) for case in cases) / len(cases)
    return Result(f"Catch {which}", f"{len(cases):,} secrets", "", f"{share:.1%}", "at least 95%", share >= 0.95)


def _ordinary(source: str, messages: list[Any], rounds: int) -> Iterator[Result]:
    changed = sum(MASKER.mask(message)[0] is not message for message in messages)
    yield Result(f"Leave {source} alone", f"{len(messages):,} messages", "", f"{changed} changed", "none", not changed)
    bodies = [values.encode({"salt": os.urandom(16).hex(), "conversation": "c-1", "message": m}) for m in messages]

    def secret_filter() -> None:
        for body in bodies:
            if MASKER.suspects(body):
                MASKER.mask(values.decode(body))

    seconds = sorted(in_turns(rounds, partial(seconds_each, secret_filter, 1))[0])[rounds // 2]
    micros, alarms = seconds * 1e6 * 400 / sum(map(len, bodies)), sum(map(MASKER.suspects, bodies)) / len(bodies)
    figure = f"{micros:.1f} us per 400 bytes"
    yield Result(f"Screen {source}", f"{alarms:.1%} false alarms", "", figure, "", None)


def _import_share(source: str, messages: list[Any], settings: Settings) -> Result:
    path, stores = settings.folder / "chats.jsonl", count()
    with path.open("w") as file:
        for number in range(1000):
            start = number * 30 % (len(messages) - 30)
            print(json.dumps({"id": f"chat-{number}", "messages": messages[start : start + 30]}), file=file)

    def seconds(policy: Action) -> float:
        with deedlog.open(store := settings.folder / f"{source}-{next(stores)}", secrets=policy) as mem:
            start = time.process_time()  # Waiting for the disk would hide what masking costs.
            import_paths([path], lambda: mem)
            each = (time.process_time() - start) / mem.head
        shutil.rmtree(store)
        return each

    masked, plain = in_turns(min(settings.rounds, 9), partial(seconds, "mask"), partial(seconds, "off"))
    return time_ratio(f"Import 30,000 messages of {source}, masking / not, in CPU time", masked, plain, 1.2)


def _growth() -> Iterator[Result]:
    def timings(unit: str) -> list[list[float]]:
        works = (partial(MASKER.mask, worst_cases.worst_case(unit, length)) for length in (400_000, 100_000))
        return in_turns(3, *(partial(seconds_each, work, 1) for work in works))

    measured = {unit: timings(unit) for unit in worst_cases.UNITS}
    steepest = max(measured, key=lambda unit: min(measured[unit][0]) / min(measured[unit][1]))
    slowest = max(measured, key=lambda unit: min(measured[unit][0]))
    for which, unit in (("steepest", steepest), ("slowest", slowest)):
        long, short = measured[unit]
        yield time_ratio(f"Mask 400 kB against 100 kB of hostile text, the {which} ({unit!r:.20})", long, short, 6)


def _tau_bench(folder: Path) -> Iterator[Any]:
    for line in (folder / "tau-bench" / "airline.jsonl").read_bytes().splitlines():
        yield from json.loads(line)["traj"]


def _locomo(folder: Path) -> Iterator[Any]:
    for sample in json.loads((folder / "locomo" / "tuning.json").read_bytes()):
        for sitting in sample["conversation"].values():
            if isinstance(sitting, list):
                yield from ({"role": "user", "content": turn.pop("text"), **turn} for turn in sitting)
