"""What one pass leaves for the next: how far it got, what is still open, and its report.

It is kept in notes beside the views, for each set of providers, mirrors and views that is reconciled. If a note is
lost, the next pass is a full one. If it goes back in time, the next pass checks more. Either way nothing is left out.
"""

import logging
from collections.abc import Callable
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.envelope import Head
from deedlog.events.errors import DeedlogError, ReadOnly, StoreError
from deedlog.events.ports import ViewStore
from deedlog.reconciler.findings import Finding, Report, outline, with_acknowledgement, with_findings
from deedlog.replay.notes import Notes
from deedlog.replay.reader import Reader

_MOST_SETS = 8

_logger = logging.getLogger("deedlog")


class ListingPosition(Struct, frozen=True, kw_only=True):
    """Where a provider's listing goes on. A pass that repairs starts further back, at the first unrecorded receipt."""

    since: datetime
    repair_since: datetime
    whole_at: datetime  # When it was last read from its start.


class Rotation(Struct, frozen=True, kw_only=True):
    """A round through the log, from its start to where it ended when the round `began`. It has reached `after`."""

    began: datetime
    until: int
    after: int = 0


class SavedPass(Struct, frozen=True, kw_only=True):
    """The note of one pass. It holds no content: subjects are named by the ids of their streams, in hexadecimal.

    `against` names what was reconciled. `watched` are the subjects that are open, have a finding or went unchecked.
    The last round that was finished began at `round_began` and ended at `round_ended`. `report` has only outlines.
    """

    against: list[str]
    head: Head
    watched: list[str]
    is_backlogged: bool
    rotation: Rotation | None
    round_began: datetime
    round_ended: datetime
    listings: dict[str, ListingPosition]
    needs_full: bool
    report: Report


class SavedPasses:
    """The saved passes of one tenant, as they were when this was made."""

    def __init__(self, reader: Reader, store: ViewStore) -> None:
        self._reader, self._notes = reader, Notes(reader, store, "reconciler", SavedPass)
        self._erasures = reader.erasures()
        try:
            self._saved = self._notes.read()
        except (StoreError, ReadOnly):
            self._saved = {}

    def of(self, against: list[str]) -> SavedPass | None:
        """The last pass against the same things, if it was of this history."""
        saved = self._saved.get(_key(against))
        return saved if saved and self._is_of_this_history(saved) else None

    def found_since(self, last: SavedPass) -> list[str]:
        """The causes that passes against other things have found since, which may concern this one too."""
        newer = (each for each in self._saved.values() if each is not last and _age(each) >= _age(last))
        return [finding.cause for saved in newer for finding in saved.report.findings if finding.is_open]

    def newest(self, against: list[str]) -> SavedPass | None:
        """The newest pass against at least these things."""
        fitting = (each for each in self._saved.values() if {*against} <= {*each.against})
        return max(filter(self._is_of_this_history, fitting), key=_age, default=None)

    def report(self, saved: SavedPass) -> Report:
        """A pass's report, with the acknowledgements as they are now. After an erasure, it has only outlines."""
        report = saved.report
        try:
            quoted = self._notes.read_quote(_key(saved.against), Report)
            report = quoted if quoted and quoted.time == report.time else report
        except (StoreError, ReadOnly):
            pass
        return with_findings(report, [with_acknowledgement(self._reader, each) for each in report.findings])

    def save(self, saved: SavedPass, quotable: Callable[[Finding], Finding], masked: Callable[[Any], Any]) -> None:
        """Keep a pass whose report is still whole. `quotable` gives what may be stored of a finding."""
        key = _key(saved.against)
        try:
            with self._notes.editing() as session:
                stored = self._notes.read(session)
                if (rival := stored.get(key)) and rival != self._saved.get(key) and self._is_of_this_history(rival):
                    saved = _with_rival(saved, rival, self._saved.get(key))
                report = saved.report
                quote = masked(msgspec.to_builtins(replace(report, findings=list(map(quotable, report.findings)))))
                stored[key] = replace(saved, report=replace(report, findings=list(map(outline, report.findings))))
                self._notes.put(session, key, stored[key])
                self._notes.put_quote(session, key, quote, self._erasures)
                others = sorted(stored.keys() - {key}, key=lambda each: _age(stored[each]), reverse=True)
                self._notes.remove(session, others[_MOST_SETS - 1 :])
        except DeedlogError as error:
            _logger.warning("The reconciler's progress could not be saved, so its next pass takes longer. %s", error)

    def _is_of_this_history(self, saved: SavedPass) -> bool:
        return saved.head.epoch == self._reader.head().epoch and self._reader.has_link(saved.head.seq, saved.head.link)


def _with_rival(ours: SavedPass, rival: SavedPass, start: SavedPass | None) -> SavedPass:
    """Our pass, with what another that ran at the same time has newly found."""
    known = {(each.cause, each.kind) for saved in (ours, start) if saved for each in saved.report.findings}
    new = [each for each in rival.report.findings if (each.cause, each.kind) not in known and each.is_open]
    listings = {
        name: replace(own, since=min(own.since, other.since), repair_since=min(own.repair_since, other.repair_since))
        for name, own in ours.listings.items()
        for other in [rival.listings.get(name, own)]
    }
    return replace(
        ours,
        watched=list(dict.fromkeys([*ours.watched, *rival.watched])),
        listings=listings,
        needs_full=ours.needs_full or rival.needs_full,
        report=with_findings(ours.report, [*ours.report.findings, *new]),
    )


def _key(against: list[str]) -> str:
    return sha256(values.encode(against)).hexdigest()[:32]


def _age(saved: SavedPass) -> tuple[datetime, int]:
    return saved.report.time or saved.round_ended, saved.head.seq
