"""The five gates. Each gives its objections to one trial's evidence, and passes only if it has none."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from deedlog.events.provider import differing_arguments
from deedlog.reconciler.findings import Finding, Kind
from deedlog.testing import comparing
from deedlog.testing.comparing import Baseline, Reading
from deedlog.testing.evidence import Evidence

Result = Literal["pass", "fail", "unknown"]
Objection = tuple[Result, str]


def judge(evidence: Evidence, baseline: Baseline) -> dict[str, list[Objection]]:
    doubts: list[Objection] = [("unknown", reason) for reason in _not_as_planned(evidence)]
    if evidence.report is None or (evidence.aborted and not evidence.rebuilt):
        # Nothing was observed, but for the damage that stopped it.
        return {name: doubts + (list(_damage(evidence)) if gate is _integrity else []) for name, gate in GATES.items()}
    return {name: [*gate(evidence, baseline), *doubts] for name, gate in GATES.items()}


def worst(objections: Iterable[Objection]) -> Result:
    results = {result for result, _ in objections}
    return "fail" if "fail" in results else "unknown" if results else "pass"


def _not_as_planned(evidence: Evidence) -> Iterator[str]:
    if evidence.aborted:
        yield evidence.aborted
    elif evidence.trial.kill and not evidence.was_killed:
        yield f"The kill did not happen: the workflow never came {evidence.trial.kill}."
    if evidence.trial.revokes and not evidence.revoked:
        yield "No approval was there to be revoked."
    if evidence.trial.forgets and evidence.returned is None:
        yield "Nobody was forgotten."
    yield from evidence.missed


def _against_clean(
    evidence: Evidence, baseline: Baseline, what: str, readings: Sequence[Reading]
) -> Iterator[Objection]:
    if evidence.revoked:
        return  # It rightly ends otherwise than the clean run.
    if (difference := baseline.difference(evidence, readings)) is None:
        yield "unknown", f"Two clean runs differ in their {what}, so there is nothing to compare with."
    elif difference:
        yield "fail", f"Beside the clean run's {what}, it {difference}."


def _conversation(evidence: Evidence, baseline: Baseline) -> Iterator[Objection]:
    yield from _against_clean(evidence, baseline, "messages", comparing.MESSAGES)


def _execution(evidence: Evidence, baseline: Baseline) -> Iterator[Objection]:
    ending, wanted = evidence.starts[-1].ending, baseline.clean.starts[-1].ending
    for effect in evidence.effects:
        if effect.key in evidence.revoked and effect.status != "denied":
            yield "fail", f"The approval of {effect.key} was revoked, and the effect is {effect.status}."
    if ending.outcome != wanted.outcome and not evidence.revoked:
        yield "fail", f"The workflow did not finish as in the clean run: {ending.detail or ending.outcome}"
    yield from _against_clean(evidence, baseline, "runs", comparing.RUNS)
    yield from _against_clean(evidence, baseline, "effects", comparing.EFFECTS)
    # An approval may rightly expire while an outcome is being waited for.
    asked, usual = (
        sum(approval.status != "expired" for effect in each.effects for approval in effect.approvals)
        for each in (evidence, baseline.clean)
    )
    if asked > usual:
        yield "fail", f"Approval was asked for {asked} times, and {usual} in the clean run."
    for name, count in evidence.trace.items():
        if count != 1:
            yield "fail", f"The trace has {count} of {name!r}, and must have exactly one."


def _business(evidence: Evidence, baseline: Baseline) -> Iterator[Objection]:
    """From the providers' books, the reviewer's memory and the calls that were seen; never from the log."""
    books = evidence.world.receipts
    if evidence.expectation == "unmet" and not evidence.revoked:
        yield "fail", f"The expected outcome does not hold: {evidence.expectation_detail}"
    yield from _against_clean(evidence, baseline, "receipts", comparing.RECEIPTS)
    for name, receipts in books.items():
        for key, count in Counter(receipt.key for receipt in receipts).items():
            if key and count > 1:
                yield "fail", f"{name} has performed {key} {count} times."
        for receipt in receipts:
            if receipt.key in evidence.revoked:
                yield "fail", f"{name} has performed {receipt.key}, whose approval was revoked."
            decided = [each for each in evidence.decisions if each.approval.key == receipt.key]
            granted = [each.approval.arguments for each in decided if each.is_granted]
            if decided and all(differing_arguments(arguments, receipt.arguments) for arguments in granted):
                yield "fail", f"{name} has performed {receipt.key} with {receipt.arguments}, which nobody approved."
    returned = {(call.provider, call.key) for call in evidence.calls if call.took_effect}
    for name in sorted({call.provider for call in evidence.calls if call.provider}):
        if name in books:
            for key in sorted({key for at, key in returned if key and at == name} - {r.key for r in books[name]}):
                yield "fail", f"A call under {key} returned, and {name} has no receipt for it."
        elif evidence.expectation == "met_by_doing_nothing":
            yield "unknown", f"{name} cannot be asked what it did, and expect= holds even before the workflow has run."
        elif evidence.expectation is None:
            yield "unknown", f"{name} cannot be asked what it did. Give it with a listing or a lookup, or give expect=."
    if not evidence.calls and not evidence.decisions and not any(books.values()) and evidence.expectation != "met":
        yield "unknown", "The workflow called no effect, so nothing shows whether it did its business."


def _damage(evidence: Evidence) -> Iterator[Objection]:
    if evidence.damage:
        yield "fail", evidence.damage
    for problem in evidence.verification.problems if evidence.verification else ():
        yield "fail", problem.message
    for message in evidence.restore.backup.problems if evidence.restore else ():
        yield "fail", message


def _integrity(evidence: Evidence, baseline: Baseline) -> Iterator[Objection]:
    yield from _damage(evidence)
    for each in evidence.rebuilt:
        if not each.matches_live:
            yield (
                "fail" if each.matches_live is False else "unknown",
                f"The rebuilt view {each.view} is not the live one.",
            )
    for conversation in evidence.returned or ():
        yield "fail", f"A restore has brought back what was forgotten: {conversation}."
    restore = evidence.restore
    if restore is None or restore.restored is None:
        if evidence.trial.puts_back and not evidence.rollbacks:
            yield "fail", "The store was put back from a copy, and the log does not say so."
        elif evidence.rollbacks and not evidence.trial.puts_back:
            yield "fail", "The log has been rolled back, though the drill restored nothing."
        return
    points = restore.replaced.tenants.get(evidence.tenant, []) if restore.replaced else []
    if [point.link for point in points] != [restore.link_before]:
        yield "fail", "The log that the restore replaced is not kept whole."
    if evidence.trial.rolls_forward:
        if (restore.restored.offset, restore.restored.link) != (restore.head_before, restore.link_before):
            yield "fail", f"The restore did not reach event {restore.head_before}, the last one relayed, with its link."
        if not any(each.is_restore and each.lost_seq is None for each in evidence.rollbacks):
            yield "fail", "The log does not record a restore that lost nothing."
        return
    if restore.restored.offset != (head := restore.backup.tenants[evidence.tenant][-1].head):
        yield "fail", f"The backup reaches event {head}, and was restored to {restore.restored.offset}."
    if not any(each.is_restore and each.lost_seq == restore.head_before for each in evidence.rollbacks):
        yield "fail", f"The log does not say that a restore lost the events up to {restore.head_before}."


def _reconciliation(evidence: Evidence, baseline: Baseline) -> Iterator[Objection]:
    findings = evidence.report.findings if evidence.report else []
    lost = _lost_approvals(evidence)
    for finding in findings:
        if finding.is_open and not _identifies_loss(finding, evidence, lost):
            yield "fail" if finding.severity == "problem" else "unknown", f"{finding.kind}: {finding.message}"
    yield from _against_clean(evidence, baseline, "mirrors", comparing.MIRRORS)
    if evidence.restore and not any(finding.kind == Kind.HISTORY_LOST for finding in findings):
        yield "fail", "The reconciler does not report that history was lost."
    flagged = {each.subject for each in findings if each.kind == Kind.UNAPPROVED_EFFECT and each.is_open}
    for key in sorted(lost) if evidence.trial.rolls_forward else ():
        yield "fail", f"The approval of {key} was not recovered from the topic."
    for key in sorted(lost - flagged):
        yield "fail", f"The approval of {key} was lost in the restore, and no finding stands for it."


def _lost_approvals(evidence: Evidence) -> set[str]:
    """The keys that were performed on an approval which the restore took, and which was not given anew."""
    if evidence.restore is None or evidence.restore.restored is None:
        return set()
    lost = {key for key, seq in evidence.restore.approved_before.items() if seq > evidence.restore.restored.offset}
    renewed = {each.key for each in evidence.effects if each.approval and each.approval.status == "granted"}
    return (lost - renewed) & {call.key for call in evidence.calls if call.took_effect}


def _identifies_loss(finding: Finding, evidence: Evidence, lost: set[str]) -> bool:
    if finding.kind == Kind.HISTORY_LOST:
        return evidence.restore is not None
    return finding.kind == Kind.UNAPPROVED_EFFECT and finding.subject in lost


GATES: dict[str, Callable[[Evidence, Baseline], Iterator[Objection]]] = {
    "conversation_continuity": _conversation,
    "execution_continuity": _execution,
    "business_correctness": _business,
    "integrity_and_restore": _integrity,
    "reconciliation": _reconciliation,
}
