"""Steps: work that is safe to repeat but not worth repeating, such as a search or a model call."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from deedlog.effects.journal import Journal
from deedlog.encryption.seals import LOST
from deedlog.events import codec, values
from deedlog.events.awaiting import resolve
from deedlog.events.bodies import StepCompleted, StepFailed
from deedlog.events.errors import ApprovalRequired, DeedlogError, Erased, KeyConflict
from deedlog.events.guards import Guard
from deedlog.events.salvage import describe
from deedlog.writer.writer import retrying


def step(
    journal: Journal, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    values.check(inputs := {"args": args, "kwargs": kwargs}, "step")
    digest = journal.reader.log.identity.value_digest(inputs)
    journal.start()
    # A result whose secret was destroyed cannot be gone on from, so the step is run again, and the first record stands.
    if (recorded := _recorded(journal, name, digest)) and not recorded.masked:
        return recorded.result
    if refusal := journal.standing().refusal:
        raise refusal
    try:
        result = values.snapshot(resolve(function(*args, **kwargs)), f"The result of step {name!r}")
    except ApprovalRequired:
        raise
    except Exception as error:
        with suppress(DeedlogError):  # The step's own error is the one that the caller needs.
            journal.write(StepFailed, step=name, error=describe(error))
        raise

    def record() -> Any:
        standing = journal.standing()
        if standing.refusal:
            raise standing.refusal
        body = StepCompleted(run=journal.name, user=standing.user, step=name, digest=digest, result=result)
        journal.writer.append([body], key=name, expected=standing.expected)
        return result

    try:
        return result if recorded else retrying(record)
    except KeyConflict:
        # Another worker finished the step first. Both must go on from the same result.
        if recorded := _recorded(journal, name, digest):
            return result if recorded.masked else recorded.result
        raise


def _recorded(journal: Journal, name: str, digest: str) -> StepCompleted | None:
    log, stream = journal.reader.log, journal.folded.stream
    if (entry := log.find_key(stream, log.identity.key_digest(stream, name))) is None:
        return None
    if not isinstance(body := codec.decode(entry).body, StepCompleted):
        raise Erased(f"The step {name!r} was done, and its result is gone. Nothing was run.")
    if body.digest != digest:
        raise KeyConflict(
            f"The step {name!r} of the run {journal.name!r} was done with other arguments. "
            "Nothing was run; give each step a name of its own.",
            key=name,
            seq=entry.seq,
        )
    if not (body := journal.reader.unseal(body) if body.sealed != LOST else body).masked:
        journal.writer.count(Guard.STEP_REUSED, entry.seq)
    return body
