"""Taking a request to forget: what it names, whether a hold forbids it, and recording it once."""

import re

from deedlog.archives.holds import Holds
from deedlog.erasure.eraser import Eraser, ErasureReceipt
from deedlog.erasure.selection import Selector, subject_digest
from deedlog.events import codec
from deedlog.events.errors import InvalidInput, NotFound, UnderHold
from deedlog.events.limits import MAX_SEQ, check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import Erasure
from deedlog.recovery.witness import ErasureSubject
from deedlog.replay import lineage, verification
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import Fetch, RetentionIndex
from deedlog.storage.writer import retrying


class ErasureRequest:
    """A checked request to forget a user, a conversation or one event. Making one writes nothing."""

    def __init__(
        self,
        reader: Reader,
        retention_index: RetentionIndex,
        fetch: Fetch,
        *,
        user: str | None,
        conversation: str | None,
        seq: int | None,
        by: str | None,
        reason: str | None,
        override_hold: bool,
    ) -> None:
        self._reader, self._retention_index, self._fetch = reader, retention_index, fetch
        self._subject, self._override_hold = _subject(reader, user, conversation, seq), override_hold
        self._by, self._reason = check_optional_name(by, "person's name"), check_optional_note(reason, "reason")
        if user is not None and any(re.search(rf"(?<!\w){re.escape(user)}(?!\w)", each or "") for each in (by, reason)):
            raise InvalidInput(
                "`by` and `reason` are kept for good, so they cannot hold the user's id. Nothing was erased."
            )

    def preview(self, progress: Progress | None) -> ErasureReceipt:
        """What the erasure would take. Raises UnderHold as the erasure would."""
        return retrying(lambda: self._preview(Holds(self._reader), progress))

    def record(self, eraser: Eraser, key: str | None, progress: Progress | None) -> str:
        """Record the request, and give the erasure's id. A retry under the same `key` gives the same erasure."""
        name = None
        if key is not None:
            name = f"er-{self._reader.log.identity.value_digest(['erasure', check_name(key, 'key')])[:16]}"

        def request() -> str:
            # A hold that is placed after the request comes too late, so one that is placed meanwhile has to stop it.
            holds = Holds(self._reader)
            if (
                holds.in_force
                and not self._override_hold
                and name not in self._retention_index.read().retention.erasures
            ):
                self._preview(holds, progress)
            return eraser.request(self._subject, self._by, self._reason, name, key=key, expected=holds.versions)

        return retrying(request)

    def _preview(self, holds: Holds, progress: Progress | None) -> ErasureReceipt:
        wanted = [Erasure(id="", scope=self._subject.scope, subject=self._subject.subject, seq=MAX_SEQ)]
        selector = Selector(self._reader, self._retention_index, self._fetch, wanted, Ranges())
        taken = Ranges.of((found := selector.scan(progress)).seqs)
        if not self._override_hold:
            self._refuse_if_held(holds, taken)
        pending = [selector.unreadable] if selector.unreadable else []
        return ErasureReceipt(
            id=None, complete=False, events=len(taken), removed=dict(found.types), ranges=taken.pairs, pending=pending
        )

    def _refuse_if_held(self, holds: Holds, taken: Ranges) -> None:
        # A conversation that goes whole takes its own hold along.
        names = {name for name, hold in holds.in_force.items() if hold.seq in taken}
        names.update(name for entry in verification.entries_in(self._reader.bare, taken) for name in holds.on(entry))
        if names:
            held = "; ".join(
                f"{hold.conversation!r}, placed by {hold.by!r} on {hold.time:%Y-%m-%d}"
                + f" ({hold.reason!r})" * bool(hold.reason)
                for hold in (holds.in_force[name] for name in sorted(names)[:20])
            )
            raise UnderHold(
                f"The erasure would take events that are under a hold: {held}. Nothing was erased; lift the hold, "
                "or say override_hold=True (--override-hold).",
                conversations=sorted(names),
            )


def _subject(reader: Reader, user: str | None, conversation: str | None, seq: int | None) -> ErasureSubject:
    if [user, conversation, seq].count(None) != 2:
        raise InvalidInput("forget takes one of user=, conversation= and seq=. Nothing was erased.")
    if seq is None:
        scope, name = ("conversation", conversation) if user is None else ("user", user)
        return ErasureSubject(scope, subject_digest(reader.log.identity, scope, check_name(name, scope)))
    if (entry := reader.envelope(check_count(seq, "seq"))) is None:
        raise NotFound(f"There is no event {seq}. Nothing was erased.")
    if codec.retention_of(entry).erased != "alone":
        raise InvalidInput(
            f"Event {seq} is of type {entry.type}, which cannot be erased alone. Nothing was erased; "
            "forget its conversation or its user."
        )
    return ErasureSubject("event", lineage.original_of(reader, entry).body_digest.hex())  # Its repeats go with it.
