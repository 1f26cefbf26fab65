from collections.abc import Callable
from dataclasses import dataclass

OPERATIONS = {}


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str
    run: Callable
    theme: str = "world"
    promise: int | None = None  # The one that is broken if it raises without cause.
    weight: float = 1
    points: int = 4  # About how many fault points it passes, so that faults spread over all of them.
    fragility: float = 1  # How much more often than others it meets faults and rivals.
    refusals: tuple[type, ...] = ()  # The errors that are answers, and need no fault.
    yields_at: str | None = None
    rivals: tuple[str, ...] = ()  # The operations that are likelier to cut in on it.
    sequels: tuple[str, ...] = ()  # Those that are likelier to come next, and to be about the same thing.
    is_possible: Callable = lambda book: True
    is_staple: bool = False  # No seed with its theme leaves it out.
    may_yield: bool = True
    stops_workers: bool = False
    needs_folder: bool = False


def operation(theme, **traits):
    def register(run):
        OPERATIONS[run.__name__] = Operation(name=run.__name__, run=run, theme=theme, **traits)
        return run

    return register


def has_messages(book):
    return any(row.type == "message.added" and row.seq not in book.log.erased for row in book.log.rows)


def has_events(book):
    return bool(book.log.rows)


def choose_message(step):
    """One that is not erased, if possible of the step's conversation, which becomes that of the message."""
    log = step.log
    rows = log.messages(step.chat) or [row for row in log.of_type("message.added") if row.seq not in log.erased]
    row = step.rng.choice(rows)
    if row not in log.messages(step.chat):
        step.chat = log.fields(row)["conversation"]
    return row
