"""The messages of a conversation that its session shows."""

from collections.abc import Iterator, Sequence
from itertools import islice

from agents.memory.session_settings import SessionSettings, resolve_session_limit
from msgspec import Struct

from deedlog.conversations.conversation_writer import Scribe
from deedlog.events import message_input
from deedlog.events.bodies import Body, MessageAdded, StateMessageAdded
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.framework_events import Hiding, SessionCompacted, SessionTrimmed
from deedlog.events.limits import MAX_SEQ
from deedlog.events.messages import Message, answered_ids, calls
from deedlog.events.ports import PAGE_EVENTS
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import retrying


class Shown(Struct, frozen=True, gc=False):
    seq: int
    message: Message
    link: bytes = b""


def limit_of(given: int | None, settings: SessionSettings | None) -> int | None:
    """A negative limit is none, as in the SDK's own session."""
    if (limit := resolve_session_limit(given, settings)) is not None and type(limit) is not int:
        raise InvalidInput(f"A session's limit is a whole number or None, not {limit!r:.40}.")
    return None if limit is None or limit < 0 else limit


def newest_first(lineage: Lineage, expecting: int = PAGE_EVENTS) -> Iterator[Shown]:
    """What is hidden is jumped over, not read."""
    events = lineage.newest_first(expecting)
    while (event := next(events, None)) is not None:
        if type(body := event.body) is MessageAdded:
            yield Shown(event.seq, (body if body.sealed is None else lineage.reader.unseal(body)).message, event.link)
        elif isinstance(body, Hiding):
            if (start := lineage.place(body.after)) is None:
                return
            events = lineage.newest_first(expecting, start)


def newest(lineage: Lineage, limit: int | None = None) -> list[Shown]:
    """Oldest first."""
    count = MAX_SEQ if limit is None else min(max(limit, 0), MAX_SEQ)
    return list(islice(newest_first(lineage, count), count))[::-1]


def for_model(lineage: Lineage, limit: int | None) -> list[Shown]:
    watched = Lineage(lineage.reader, lineage.name)
    found = newest(watched, limit)
    return without_orphans(found) if watched.skipped else found


def without_orphans(found: Sequence[Shown]) -> list[Shown]:
    """A model's API refuses an output whose call has been erased, and would refuse it on every later turn."""
    made = {call.id for each in found for call in calls(each.message)}
    return [each for each in found if made.issuperset(answered_ids(each.message))]


def added(scribe: Scribe, messages: Sequence[Message], metadata: dict[str, str] | None = None) -> list[Body]:
    names = scribe.names()
    return [
        StateMessageAdded(**names, message=message_input.check_object(each, f"items[{i}]"), metadata=metadata)
        for i, each in enumerate(messages)
    ]


def pop(scribe: Scribe) -> Message | None:
    def once() -> Message | None:
        expected = standing(scribe)
        if not (last := newest(scribe.readable(), 2)):
            return None
        # It points at the item that is left, so that a read needs one jump however many pops there were.
        _trim(scribe, last[0].seq if len(last) == 2 else 0, expected)
        return last[-1].message

    return retrying(once)


def clear(scribe: Scribe) -> None:
    def once() -> None:
        expected = standing(scribe)
        if newest(scribe.readable(), 1):
            _trim(scribe, 0, expected)

    retrying(once)


def replace(
    scribe: Scribe, tail: Sequence[Shown] | None, replacement: Sequence[Message], erasures: int | None = None
) -> bool:
    """In one commit. False if the session no longer ends with `tail`; None stands for whatever it holds."""

    def once() -> bool:
        reader, after = scribe.lineage.reader, 0
        expected = standing(scribe) | {reader.erased_stream: reader.erasures()}
        if tail is not None:
            now = newest(scribe.readable(), len(tail) + 1)
            if [each.seq for each in now[-len(tail) :]] != [each.seq for each in tail]:
                return False
            after = now[0].seq if len(now) > len(tail) else 0
        elif erasures not in (None, expected[reader.erased_stream]) and next(scribe.lineage.erased(), None):
            raise Erased(
                f"The compaction of {scribe.lineage.name!r} may have been made from a message that has been erased. "
                "Nothing was written; compact it again."
            )
        marker = SessionCompacted(**scribe.names(), after=after)
        scribe.writer().append([marker, *added(scribe, replacement)], expected=expected)
        return True

    return retrying(once)


def standing(scribe: Scribe) -> dict[bytes, int]:
    return {scribe.lineage.stream: scribe.lineage.reader.version(scribe.lineage.stream)}


def _trim(scribe: Scribe, after: int, expected: dict[bytes, int]) -> None:
    trimmed = SessionTrimmed(**scribe.names(), after=after)
    scribe.writer().append([trimmed], expected=expected)
