"""Taking a request to forget: what it names, whether a hold forbids it, and recording it once."""

import re
from datetime import timedelta

from deedlog.archives.holds import Holds
from deedlog.erasure.eraser import Eraser, ErasureReceipt
from deedlog.erasure.selector_factory import SelectorFactory
from deedlog.events import codec
from deedlog.events.clock import check_span, earlier, to_us
from deedlog.events.envelope import Entry
from deedlog.events.errors import InvalidInput, NotFound, UnderHold
from deedlog.events.limits import MAX_SEQ, check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.log_events import KEEPING_EFFECTS
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import Erasure
from deedlog.recovery.witness import ErasureSubject
from deedlog.replay import lineage
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Progress, Reader
from deedlog.storage.writer import retrying


class ErasureRequest:
    """A checked request to forget a user, a conversation, one event or what is old. Making one writes nothing."""

    def __init__(
        self,
        selectors: SelectorFactory,
        *,
        user: str | None,
        conversation: str | None,
        seq: int | None,
        older_than: timedelta | None,
        keep_effects: bool | None,
        by: str | None,
        reason: str | None,
        override_hold: bool,
    ) -> None:
        self._selectors, self._reader, self._retention_index = selectors, selectors.reader, selectors.retention_index
        if [user, conversation, seq, older_than].count(None) != 3:
            raise InvalidInput("forget takes one of user=, conversation=, seq= and older_than=. Nothing was erased.")
        if not isinstance(keep_effects, bool | None):
            raise InvalidInput(f"keep_effects is True or False, not {keep_effects!r:.40}. Nothing was erased.")
        self.is_by_age, self._override_hold = older_than is not None, override_hold
        if self.is_by_age and override_hold:
            raise InvalidInput("Forgetting by age always spares what a hold keeps. Nothing was erased; lift the hold.")
        keeps = KEEPING_EFFECTS * (self.is_by_age if keep_effects is None else keep_effects)
        self._event = None if seq is None else _erasable(self._reader, seq)
        if self._event is not None:
            self._subject = ErasureSubject("event", self._event.body_digest.hex())
        elif older_than is not None:
            cutoff = earlier(self._reader.now(), check_span(older_than, "older_than"))
            self._subject = ErasureSubject("age" + keeps, to_us(cutoff).to_bytes(8, signed=True).hex())
        else:
            kind, name = ("conversation", conversation) if user is None else ("user", user)
            # A keyed digest finds the name's events without holding the name.
            self._subject = ErasureSubject(kind + keeps, self._reader.stream_id(kind, check_name(name, kind)).hex())
        self._by, self._reason = check_optional_name(by, "person's name"), check_optional_note(reason, "reason")
        if user is not None and any(re.search(rf"(?<!\w){re.escape(user)}(?!\w)", each or "") for each in (by, reason)):
            raise InvalidInput(
                "`by` and `reason` are kept for good, so they cannot hold the user's id. Nothing was erased."
            )

    @property
    def erasure(self) -> Erasure:
        """The erasure as it would be, if it were asked for after everything else."""
        about, seq = self._subject, self._event.seq if self._event else None
        return Erasure(id="", scope=about.scope, subject=about.subject, seq=MAX_SEQ, event=seq)

    def preview(self, progress: Progress | None) -> ErasureReceipt:
        """What the erasure would take from the log. Raises UnderHold as the erasure would."""
        return retrying(lambda: self._preview(Holds(self._reader), progress))

    def record(self, eraser: Eraser, key: str | None, progress: Progress | None) -> str:
        """Record the request, and give the erasure's id. A retry under the same `key` gives the same erasure."""
        name = None
        if key is not None:
            name = f"er-{self._reader.log.identity.value_digest(['erasure', check_name(key, 'key')])[:16]}"

        def request() -> str:
            # A hold that is placed after the request comes too late, so one that is placed meanwhile has to stop it.
            holds, first = Holds(self._reader), self._retention_index.read().retention.erasures.get(name or "")
            if holds.in_force and not (self._override_hold or self.is_by_age or first):
                self._preview(holds, progress)
            about, event = self._subject, (first or self.erasure).event
            if first and self.is_by_age and first.scope == about.scope:
                about = ErasureSubject(first.scope, first.subject)  # The cutoff has moved on since the first try.
            return eraser.request(about, self._by, self._reason, name, event=event, key=key, expected=holds.versions)

        return retrying(request)

    def _preview(self, holds: Holds, progress: Progress | None) -> ErasureReceipt:
        selector = self._selectors.selector([self.erasure], Ranges(), progress)
        taken = (found := selector.scan(progress)).ranges
        if not self._override_hold:
            self._refuse_if_held(holds, taken)
        pending = list(filter(None, [selector.fetcher.unreadable]))
        return ErasureReceipt(
            id=None,
            complete=False,
            events=len(taken),
            removed=dict(found.types),
            ranges=taken.pairs,
            pending=pending,
            unfinished_effects=len(found.unfinished),
        )

    def _refuse_if_held(self, holds: Holds, taken: Ranges) -> None:
        # A conversation that goes whole takes its own hold along.
        names = {name for name, hold in holds.in_force.items() if hold.seq in taken}
        names.update(name for entry in entries_in(self._reader.bare, taken) for name in holds.on(entry))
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


def _erasable(reader: Reader, seq: int) -> Entry:
    """The event to erase for `seq`: the one that it repeats, if any, since repeats go with their original."""
    if (entry := reader.envelope(check_count(seq, "seq"))) is None:
        raise NotFound(f"There is no event {seq}. Nothing was erased.")
    if codec.retention_of(entry).erased != "alone":
        raise InvalidInput(
            f"Event {seq} is of type {entry.type}, which cannot be erased alone. Nothing was erased; "
            "forget its conversation or its user."
        )
    return lineage.original_of(reader, entry)
