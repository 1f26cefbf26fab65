"""Time and chance, as the seed decides them."""

import itertools
import os
import random
import secrets
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from deedlog.events import codec
from deedlog.memory import runtime
from deedlog.recovery.heartbeat import Heartbeat
from deedlog.storage import liveness

_START = datetime(2026, 3, 1, 9, tzinfo=UTC)
# A loop that polls would otherwise go round thousands of times before it gives up.
_LEAST_NAP_S = 4.0


class Clock:
    """`true_s` is the time that providers live by. deedlog's clock is `skew_s` away from it."""

    def __init__(self, *, is_frozen):
        self.true_s = self.skew_s = self._monotonic_s = 0.0
        self.jumps = []
        self._tick_s = 0 if is_frozen else 0.001

    def __call__(self):
        return _START + timedelta(seconds=self.true_s + self.skew_s)

    def tick(self):
        self.true_s += self._tick_s

    def jump(self, seconds):
        self.skew_s += seconds
        self.jumps.append(seconds)

    # These two stand in for the `time` module.
    def monotonic(self):
        return self._monotonic_s

    def sleep(self, seconds):
        self.true_s += seconds
        self._monotonic_s += max(seconds, _LEAST_NAP_S)


class _SteppedHeartbeat(Heartbeat):
    """Without its thread: a beat is an operation like any other."""

    def __init__(self, beat):
        self._beat, self._last_complaint = beat, ""

    def stop(self):
        self.beat()


@cache
def _users_of_time():
    """All are imported now, or one that deedlog imports late would go by the real time for a seed."""
    packages = ("archives", "effects", "erasure", "memory", "recall", "recovery", "storage.sqlite")
    names = (
        found.name
        for package in map(import_module, (f"deedlog.{name}" for name in packages))
        for found in iter_modules(package.__path__, f"{package.__name__}.")
    )
    return [
        module for module in map(import_module, (*names, "deedlog.storage.files")) if vars(module).get("time") is time
    ]


def make_random_bytes_repeat(patch, seed):
    rng = random.Random(f"bytes {seed}")
    patch.setattr(os, "urandom", rng.randbytes)
    patch.setattr(secrets, "token_hex", lambda size: rng.randbytes(size).hex())
    patch.setattr(codec, "_salts", [])


def make_deterministic(patch, seed, clock):
    make_random_bytes_repeat(patch, seed)
    patch.setattr(runtime, "Heartbeat", _SteppedHeartbeat)
    for module in _users_of_time():
        patch.setattr(module, "time", clock)
    # A token holds its file's inode and time. Numbering them keeps the same files the same, and others apart.
    token, tokens, numbers = liveness._token, {}, itertools.count(1)

    def numbered(name, descriptor):
        if (real := token(name, descriptor)) not in tokens:
            tokens[real] = f"{name}:{next(numbers)}:0"
        return tokens[real]

    patch.setattr(liveness, "_token", numbered)
