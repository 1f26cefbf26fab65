"""Refusing an erasure that would take what a hold keeps."""

from deedlog.archives.choosing import Holds
from deedlog.events.errors import UnderHold
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges
from deedlog.replay import carrying


def refuse_if_held(holds: Holds, log: Log, taken: Ranges) -> None:
    """`taken` is what the erasure would take, which includes the holds of any conversation that goes whole."""
    names = {name for name, hold in holds.standing.items() if hold.seq in taken}
    names.update(name for entry in carrying.entries_in(log, taken) for name in holds.on(entry))
    if names:
        held = "; ".join(
            f"{hold.conversation!r}, placed by {hold.by!r} on {hold.time:%Y-%m-%d}"
            + f" ({hold.reason!r})" * bool(hold.reason)
            for hold in (holds.standing[name] for name in sorted(names)[:20])
        )
        raise UnderHold(
            f"This would erase events that are under a hold: {held}. Nothing was erased; lift the hold, or say "
            "override_hold=True (--override-hold).",
            conversations=sorted(names),
        )
