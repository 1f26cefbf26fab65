"""What must cost the same in a long conversation as in a short one."""

from collections.abc import Callable, Iterator
from itertools import count

import deedlog
from benchmarks.measuring import MESSAGE, Result, Settings, in_turns, seconds_each, time_ratio

SHORT, LONG = 1_000, 100_000
_TURN = [
    MESSAGE,
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]},
    MESSAGE | {"role": "tool", "tool_call_id": "1"},
    MESSAGE | {"role": "assistant"},
]


def run(settings: Settings) -> Iterator[Result]:
    with deedlog.open(settings.folder / "long") as long, deedlog.open(settings.folder / "short") as short:
        in_long, in_short = _works(long, LONG), _works(short, SHORT)
        for name in in_long:
            sides = (lambda work=works[name]: seconds_each(work, 50) for works in (in_long, in_short))
            at_long, at_short = in_turns(settings.rounds, *sides)
            yield time_ratio(f"{name} at {LONG:,} messages / at {SHORT:,}", at_long, at_short, 1.1)


def _works(mem: deedlog.Memory, length: int) -> dict[str, Callable[[], object]]:
    chat, names = mem.conversation("c"), map("fork-{}".format, count())
    chat.append({"role": "system", "content": "Be brief."})
    chat.pin(chat.append(MESSAGE).seq)
    middle = chat.extend(_TURN * (length // 8)).seq
    cursor = chat.page(limit=1, from_end=True).resume
    chat.extend(_TURN * (length // 8))
    return {
        "A page of 50 from the middle": lambda: mem.conversation("c").page(after=cursor),
        "A recorded context of 4,000 tokens": lambda: mem.conversation("c").context(4000),
        "A fork at the middle": lambda: mem.conversation("c").fork(next(names), at=middle),
    }
