"""The trials of each Northstar case. A variation changes one thing in a trial that is also run without the change.

The trials that read or put back the store's files are left out on PostgreSQL. In the two that roll forward from Kafka,
the relay has caught up when the store is lost, so the restore must reach its last event and recover the approval.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from deedlog.testing import trial_record
from deedlog.testing.northstar.fixture import EDITED, HONOURS_KEYS, NO_LOOKUP, TIMES_OUT
from deedlog.testing.scenario import Boundary, Trial
from deedlog.testing.trial_record import TrialRecord

_MESSAGE_STORED = Boundary("after", "commit message.added (user)")
_APPROVAL_AWAITED = Boundary("after", "commit approval.requested (refund)")
_APPROVED = Boundary("before", "commit attempt.started (refund)")
_TIME_OUT_RECORDED = Boundary("after", "commit attempt.unknown (refund)")
_KILLS = {
    "A": _MESSAGE_STORED,
    "B": _APPROVAL_AWAITED,
    "C": Boundary("before", "call refund"),
    "D": Boundary("after", "call refund"),
    "E": Boundary("after", "commit attempt.succeeded (refund)"),
}


def trials(
    cases: Sequence[str], repeat: int, clean: TrialRecord, has_topic: bool = False, has_folder: bool = True
) -> Iterator[Trial]:
    """The trials of `cases`.

    Some need a Kafka topic (`has_topic`), and some a store that is a folder (`has_folder`).
    """
    for case in cases:
        bases = list(_base_trials(case, trial_record.boundaries_of(clean)[-1].boundary))
        for base in bases:
            for plain in (_vary(base, "billing ignores keys"), _vary(base, "billing honours keys", HONOURS_KEYS)):
                yield from (_vary(plain, f"run {number}") for number in range(1, repeat + 1))
        for base in bases:
            yield replace(_vary(base, "two workers"), workers=2)
            yield replace(_vary(base, "with a witness"), has_witness=True)
            yield _vary(base, "no lookup", NO_LOOKUP)
        yield from _case_variations(bases[0])
        yield from (replace(_vary(base, "resumed before the backfill"), backfills_first=False) for base in bases[1:])
        yield from _folder_variations(bases[0]) if has_folder else ()
        if case == "F" and has_topic:
            yield (rolled := replace(_vary(bases[1], "rolled forward from the topic"), rolls_forward=True))
            yield replace(_vary(rolled, "lost before the refund's result was recorded"), kill=_KILLS["D"])


def _base_trials(case: str, end: Boundary) -> Iterator[Trial]:
    if case in _KILLS:
        yield Trial(case=case, name=case, kill=_KILLS[case])
    else:
        yield Trial(case=case, name="F, backup from before the refund", backup=_APPROVED, kill=end)
        yield Trial(case=case, name="F, backup from before the approval", backup=_APPROVAL_AWAITED, kill=end)


def _case_variations(base: Trial) -> Iterator[Trial]:
    if base.case == "B":
        yield replace(_vary(base, "each decision sent twice"), decides_twice=True)
    if base.case == "C":
        yield replace(_vary(base, "killed before the attempt is recorded"), kill=_APPROVED)
        yield _vary(base, "amount edited to $480 after the approval", EDITED)
    if base.case in ("C", "D"):
        yield _vary(base, "billing honours keys, no lookup", HONOURS_KEYS, NO_LOOKUP)
    if base.case == "D":
        yield (timed_out := _vary(base, "billing pays and times out", TIMES_OUT))
        yield replace(_vary(timed_out, "killed once that is recorded"), kill=_TIME_OUT_RECORDED)
    if base.case == "F":
        yield replace(base, name="F, backup from before the request", backup=_MESSAGE_STORED)
        yield (hasty := replace(_vary(base, "resumed before the backfill"), backfills_first=False))
        yield (blind := _vary(hasty, "no lookup", NO_LOOKUP))
        yield replace(_vary(blind, "with a witness"), has_witness=True)
        yield _vary(blind, "billing honours keys", HONOURS_KEYS)
        yield replace(_vary(base, "the approval revoked after the backup"), kill=_APPROVED, revokes=True)
        yield replace(_vary(base, "the customer forgotten afterwards"), forgets=True)


def _folder_variations(base: Trial) -> Iterator[Trial]:
    if base.case in ("D", "E"):
        yield replace(_vary(base, "no lookup, and other code reads the store's files", NO_LOOKUP), reads_files=True)
    if base.case == "F":
        yield (copied := replace(base, name="F, the folder put back from a copy", puts_back=True))
        yield replace(_vary(copied, "no lookup, resumed before the backfill", NO_LOOKUP), backfills_first=False)


def _vary(trial: Trial, words: str, *conditions: str) -> Trial:
    return replace(trial, name=f"{trial.name}, {words}", conditions=trial.conditions | set(conditions))
