"""Compares a trial with the clean run, as exactly as two clean runs agree with each other.

So a workflow whose replies or ids vary is still held to their number and kind.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from deedlog.events.messages import role
from deedlog.testing.evidence import Evidence

Reading = Callable[[Evidence], list[str]]


@dataclass(frozen=True)
class Baseline:
    clean: Evidence
    again: Evidence

    def difference(self, evidence: Evidence, readings: Sequence[Reading]) -> str | None:
        """Empty if there is none, and None if the clean runs agree on no reading. The most exact comes first."""
        for read in readings:
            if (wanted := Counter(read(self.clean))) == Counter(read(self.again)):
                found = Counter(read(evidence))
                sides = (("has in excess", found - wanted), ("lacks", wanted - found))
                return "; ".join(f"{verb} {_listed(items)}" for verb, items in sides if items)
        return None


def _listed(items: Counter[str]) -> str:
    shown = [f"{item:.200}{f' ({count} times)' * (count > 1)}" for item, count in list(items.items())[:3]]
    return ", ".join(shown) + f" and {len(items) - 3} more" * (len(items) > 3)


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _messages(show: Callable[[str, int, dict[str, object]], str]) -> Reading:
    return lambda evidence: [
        show(name, number, message)
        for name, messages in evidence.conversations.items()
        for number, message in enumerate(messages, 1)
    ]


MESSAGES: Sequence[Reading] = (
    _messages(lambda name, number, message: f"message {number} of {name}: {_text(message)}"),
    _messages(lambda _, number, message: f"message {number} from {role(message)}"),
    _messages(lambda _, __, message: f"a message from {role(message)}"),
)
RUNS: Sequence[Reading] = (
    lambda e: [f"run {name}, {run['status']}, with steps {run['steps']}" for name, run in e.runs.items()],
    lambda e: [f"a run, {run['status']}, with {len(run['steps'])} steps" for run in e.runs.values()],
)
EFFECTS: Sequence[Reading] = (
    lambda e: [f"{effect.key}, {effect.status}" for effect in e.effects],
    lambda e: [f"a {effect.tool}, {effect.status}" for effect in e.effects],
)
RECEIPTS: Sequence[Reading] = (
    lambda e: [f"{r.key} {_text(r.arguments)} at {name}" for name, found in e.world.receipts.items() for r in found],
    lambda e: [f"{_text(r.arguments)} at {name}" for name, found in e.world.receipts.items() for r in found],
    lambda e: [f"a receipt at {name}" for name, found in e.world.receipts.items() for _ in found],
)
MIRRORS: Sequence[Reading] = (
    lambda e: [f"{name}[{key}] = {_text(v)}" for name, held in e.world.mirrors.items() for key, v in held.items()],
    lambda e: [f"{name}: {_text(value)}" for name, held in e.world.mirrors.items() for value in held.values()],
    lambda e: [f"a value in {name}" for name, held in e.world.mirrors.items() for v in held.values() if v is not None],
)
