"""Relay marks: how far a store has been relayed to each topic. Part of the stored format: see docs/reference/format.md.

A mark is a row among the guards' counts. Those are durable, go along in backups and copies, and are outside the log, so
a relay that notes its progress makes no event that it would have to relay.
"""

from deedlog.events.ports import Log

# In place of a sequence number.
RETIRED, STOPPED = -1, -2

_PREFIX = "relay:"


def note(log: Log, topic: str, seq: int) -> None:
    log.count_guard(f"{_PREFIX}{topic}", seq)


def read(log: Log) -> dict[str, int]:
    """For each topic that is not retired, the last event that is known to be there, or STOPPED."""
    marks = {
        each.guard.removeprefix(_PREFIX): each.last_seq or 0
        for each in log.guard_counts()
        if each.guard.startswith(_PREFIX)
    }
    return {topic: seq for topic, seq in sorted(marks.items()) if seq != RETIRED}
