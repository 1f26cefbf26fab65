"""The five gates: the checks that every trial must pass.

A gate gives its objections to a trial's record, and passes only if it has none. Most gates compare the trial with the
clean run, as exactly as two clean runs agree with each other. So if a workflow's replies or ids vary, their number and
kind are still checked.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from deedlog.events.messages import role
from deedlog.events.provider import differing_arguments
from deedlog.reconciler.findings import Finding, Kind
from deedlog.testing.trial_record import TrialRecord

# Lists one aspect of a trial, such as its messages, as lines that can be compared.
Description = Callable[[TrialRecord], list[str]]

Verdict = Literal["pass", "fail", "unknown"]
Objection = tuple[Verdict, str]


@dataclass(frozen=True)
class Baseline:
    """The two clean runs that trials are compared with."""

    clean: TrialRecord
    again: TrialRecord

    def difference(self, record: TrialRecord, descriptions: Sequence[Description]) -> str | None:
        """How a trial differs from the clean run: empty if it does not, and None if the clean runs disagree.

        `descriptions` go from the most exact to the least. The first on which both clean runs agree is used.
        """
        for read in descriptions:
            if (wanted := Counter(read(self.clean))) == Counter(read(self.again)):
                found = Counter(read(record))
                sides = (("has in excess", found - wanted), ("lacks", wanted - found))
                return "; ".join(f"{verb} {_listed(items)}" for verb, items in sides if items)
        return None


def judge(record: TrialRecord, baseline: Baseline) -> dict[str, list[Objection]]:
    """Each gate's objections to one trial, by the gate's name."""
    unknowns: list[Objection] = [("unknown", reason) for reason in _not_as_planned(record)]
    if record.report is None or (record.aborted and not record.rebuilt):
        # Nothing was observed, apart from any damage that stopped the trial.
        return {name: unknowns + (list(_damage(record)) if gate is _integrity else []) for name, gate in GATES.items()}
    return {name: [*gate(record, baseline), *unknowns] for name, gate in GATES.items()}


def worst(objections: Iterable[Objection]) -> Verdict:
    results = {result for result, _ in objections}
    return "fail" if "fail" in results else "unknown" if results else "pass"


def _listed(items: Counter[str]) -> str:
    shown = [f"{item:.200}{f' ({count} times)' * (count > 1)}" for item, count in list(items.items())[:3]]
    return ", ".join(shown) + f" and {len(items) - 3} more" * (len(items) > 3)


def _as_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _message_description(show: Callable[[str, int, dict[str, object]], str]) -> Description:
    return lambda record: [
        show(name, number, message)
        for name, messages in record.conversations.items()
        for number, message in enumerate(messages, 1)
    ]


# Each aspect's descriptions, from the most exact to the least.
_MESSAGES: Sequence[Description] = (
    _message_description(lambda name, number, message: f"message {number} of {name}: {_as_json(message)}"),
    _message_description(lambda _, number, message: f"message {number} from {role(message)}"),
    _message_description(lambda _, __, message: f"a message from {role(message)}"),
)
_RUNS: Sequence[Description] = (
    lambda e: [f"run {name}, {run['status']}, with steps {run['steps']}" for name, run in e.runs.items()],
    lambda e: [f"a run, {run['status']}, with {len(run['steps'])} steps" for run in e.runs.values()],
)
_EFFECTS: Sequence[Description] = (
    lambda e: [f"{effect.key}, {effect.status}" for effect in e.effects],
    lambda e: [f"a {effect.tool}, {effect.status}" for effect in e.effects],
)
_RECEIPTS: Sequence[Description] = (
    lambda e: [f"{r.key} {_as_json(r.arguments)} at {name}" for name, found in e.world.receipts.items() for r in found],
    lambda e: [f"{_as_json(r.arguments)} at {name}" for name, found in e.world.receipts.items() for r in found],
    lambda e: [f"a receipt at {name}" for name, found in e.world.receipts.items() for _ in found],
)
_MIRRORS: Sequence[Description] = (
    lambda e: [
        f"{name}[{key}] = {_as_json(v)}" for name, values in e.world.mirrors.items() for key, v in values.items()
    ],
    lambda e: [f"{name}: {_as_json(value)}" for name, values in e.world.mirrors.items() for value in values.values()],
    lambda e: [
        f"a value in {name}" for name, values in e.world.mirrors.items() for v in values.values() if v is not None
    ],
)


def _not_as_planned(record: TrialRecord) -> Iterator[str]:
    if record.aborted:
        yield record.aborted
    elif record.trial.kill and not record.was_killed:
        yield f"The kill did not happen: the workflow never came {record.trial.kill}."
    if record.trial.revokes and not record.revoked:
        yield "No approval was there to be revoked."
    if record.trial.forgets and record.returned is None:
        yield "Nobody was forgotten."
    yield from record.missed


def _against_clean(
    record: TrialRecord, baseline: Baseline, what: str, descriptions: Sequence[Description]
) -> Iterator[Objection]:
    if record.revoked:
        return  # A trial whose approval was revoked is meant to end differently.
    if (difference := baseline.difference(record, descriptions)) is None:
        yield "unknown", f"Two clean runs differ in their {what}, so there is nothing to compare with."
    elif difference:
        yield "fail", f"Beside the clean run's {what}, it {difference}."


def _conversation(record: TrialRecord, baseline: Baseline) -> Iterator[Objection]:
    yield from _against_clean(record, baseline, "messages", _MESSAGES)


def _execution(record: TrialRecord, baseline: Baseline) -> Iterator[Objection]:
    ending, wanted = record.starts[-1].ending, baseline.clean.starts[-1].ending
    for effect in record.effects:
        if effect.key in record.revoked and effect.status != "denied":
            yield "fail", f"The approval of {effect.key} was revoked, and the effect is {effect.status}."
    if ending.outcome != wanted.outcome and not record.revoked:
        yield "fail", f"The workflow did not finish as in the clean run: {ending.detail or ending.outcome}"
    yield from _against_clean(record, baseline, "runs", _RUNS)
    yield from _against_clean(record, baseline, "effects", _EFFECTS)
    # An approval may rightly expire while an outcome is being waited for.
    asked, usual = (
        sum(approval.status != "expired" for effect in each.effects for approval in effect.approvals)
        for each in (record, baseline.clean)
    )
    if asked > usual:
        yield "fail", f"Approval was asked for {asked} times, and {usual} in the clean run."
    for name, count in record.trace.items():
        if count != 1:
            yield "fail", f"The trace has {count} of {name!r}, and must have exactly one."


def _business(record: TrialRecord, baseline: Baseline) -> Iterator[Objection]:
    """Judges by the providers' records, the reviewer's decisions and the observed calls, and never by the log."""
    by_provider = record.world.receipts
    if record.expectation == "unmet" and not record.revoked:
        yield "fail", f"The expected outcome does not hold: {record.expectation_detail}"
    yield from _against_clean(record, baseline, "receipts", _RECEIPTS)
    for name, receipts in by_provider.items():
        for key, count in Counter(receipt.key for receipt in receipts).items():
            if key and count > 1:
                yield "fail", f"{name} has performed {key} {count} times."
        for receipt in receipts:
            if receipt.key in record.revoked:
                yield "fail", f"{name} has performed {receipt.key}, whose approval was revoked."
            decided = [each for each in record.decisions if each.approval.key == receipt.key]
            granted = [each.approval.arguments for each in decided if each.is_granted]
            if decided and all(differing_arguments(arguments, receipt.arguments) for arguments in granted):
                yield "fail", f"{name} has performed {receipt.key} with {receipt.arguments}, which nobody approved."
    returned = {(call.provider, call.key) for call in record.calls if call.took_effect}
    for name in sorted({call.provider for call in record.calls if call.provider}):
        if name in by_provider:
            for key in sorted({key for at, key in returned if key and at == name} - {r.key for r in by_provider[name]}):
                yield "fail", f"A call under {key} returned, and {name} has no receipt for it."
        elif record.expectation == "met_by_doing_nothing":
            yield "unknown", f"{name} cannot be asked what it did, and expect= holds even before the workflow has run."
        elif record.expectation is None:
            yield "unknown", f"{name} cannot be asked what it did. Give it with a listing or a lookup, or give expect=."
    if not record.calls and not record.decisions and not any(by_provider.values()) and record.expectation != "met":
        yield "unknown", "The workflow called no effect, so nothing shows whether it did its business."


def _damage(record: TrialRecord) -> Iterator[Objection]:
    if record.damage:
        yield "fail", record.damage
    for problem in record.verification.problems if record.verification else ():
        yield "fail", problem.message
    for message in record.restore.backup.problems if record.restore else ():
        yield "fail", message


def _integrity(record: TrialRecord, baseline: Baseline) -> Iterator[Objection]:
    yield from _damage(record)
    for each in record.rebuilt:
        if not each.matches_live:
            yield (
                "fail" if each.matches_live is False else "unknown",
                f"The rebuilt view {each.view} is not the live one.",
            )
    for conversation in record.returned or ():
        yield "fail", f"A restore has brought back what was forgotten: {conversation}."
    restore = record.restore
    if restore is None or restore.restored is None:
        if record.trial.puts_back and not record.rollbacks:
            yield "fail", "The store was put back from a copy, and the log does not say so."
        elif record.rollbacks and not record.trial.puts_back:
            yield "fail", "The log has been rolled back, though the drill restored nothing."
        return
    points = restore.replaced.tenants.get(record.tenant, []) if restore.replaced else []
    if [point.link for point in points] != [restore.link_before]:
        yield "fail", "The log that the restore replaced is not kept whole."
    if record.trial.rolls_forward:
        if (restore.restored.offset, restore.restored.link) != (restore.head_before, restore.link_before):
            yield "fail", f"The restore did not reach event {restore.head_before}, the last one relayed, with its link."
        if not any(each.is_restore and each.lost_seq is None for each in record.rollbacks):
            yield "fail", "The log does not record a restore that lost nothing."
        return
    if restore.restored.offset != (head := restore.backup.tenants[record.tenant][-1].head):
        yield "fail", f"The backup reaches event {head}, and was restored to {restore.restored.offset}."
    if not any(each.is_restore and each.lost_seq == restore.head_before for each in record.rollbacks):
        yield "fail", f"The log does not say that a restore lost the events up to {restore.head_before}."


def _reconciliation(record: TrialRecord, baseline: Baseline) -> Iterator[Objection]:
    findings = record.report.findings if record.report else []
    lost = _lost_approvals(record)
    for finding in findings:
        if finding.is_open and not _identifies_loss(finding, record, lost):
            yield "fail" if finding.severity == "problem" else "unknown", f"{finding.kind}: {finding.message}"
    yield from _against_clean(record, baseline, "mirrors", _MIRRORS)
    if record.restore and not any(finding.kind == Kind.HISTORY_LOST for finding in findings):
        yield "fail", "The reconciler does not report that history was lost."
    flagged = {each.subject for each in findings if each.kind == Kind.UNAPPROVED_EFFECT and each.is_open}
    for key in sorted(lost) if record.trial.rolls_forward else ():
        yield "fail", f"The approval of {key} was not recovered from the topic."
    for key in sorted(lost - flagged):
        yield "fail", f"The approval of {key} was lost in the restore, and no finding stands for it."


def _lost_approvals(record: TrialRecord) -> set[str]:
    """The keys of effects that were performed on an approval which the restore lost, and nobody gave again."""
    if record.restore is None or record.restore.restored is None:
        return set()
    lost = {key for key, seq in record.restore.approved_before.items() if seq > record.restore.restored.offset}
    renewed = {each.key for each in record.effects if each.approval and each.approval.status == "granted"}
    return (lost - renewed) & {call.key for call in record.calls if call.took_effect}


def _identifies_loss(finding: Finding, record: TrialRecord, lost: set[str]) -> bool:
    if finding.kind == Kind.HISTORY_LOST:
        return record.restore is not None
    return finding.kind == Kind.UNAPPROVED_EFFECT and finding.subject in lost


GATES: dict[str, Callable[[TrialRecord, Baseline], Iterator[Objection]]] = {
    "conversation_continuity": _conversation,
    "execution_continuity": _execution,
    "business_correctness": _business,
    "integrity_and_restore": _integrity,
    "reconciliation": _reconciliation,
}
