"""Scorecards: one for each case, built from the judged trials, and their summary as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from deedlog.events.errors import DeedlogError
from deedlog.testing import gates, trial_record
from deedlog.testing.gates import Objection
from deedlog.testing.scenario import CASES
from deedlog.testing.trial_record import TrialRecord

_REASONS_SHOWN = 2

LIFETIME = timedelta(days=30)
SCOPE = "The decision covers the trials on this card. It says nothing of what is listed under not_tried."
_EXECUTION = ("run.", "step.", "effect.", "approval.", "attempt.", "receipt.")


@dataclass(frozen=True, repr=False)
class DrillResult:
    """The outcome of a drill: its scorecards, and whether all of them pass.

    `folder` is where they were written. `cards` holds each case's scorecard by its letter, with the fields of its YAML:

    - `experiment_id`, `run_at`, `owner` and `expires_at`, in real time and not that of the drill's clock.
    - `status`: `completed`, or `incomplete` if a trial did not go as planned.
    - `versions`: `app_commit` (for Northstar a digest of its source), `agent_framework`, `model`, `database_library`,
      `journal_mode` and `deedlog`.
    - `identities`: `conversation`, `execution`, `business_record`, `approval` and `idempotency_key`.
    - `interruption`: `case`, `injected_after` and `injected_before`.
    - `restore`: `backup_time`, `log_offset`, `application_restore_point`, `procedure` and `artifacts_present`.
    - `observed`: `conversation_events`, `execution_transitions`, `billing_attempts`, `billing_effects`,
      `integrity_check` and `reconciliation_result`. This and the three before it are those of the worst trial, or of
      the first.
    - `gates`: for each its `result`, `reasons` and `evidence` files. Such a file has every start of a trial with its
      exit status and boundaries, the provider's requests, the log's events and the reconciler's reports.
    - `decision`, `scope`, `not_tried`, `guards_fired`, the `clean_run`, and the figures, repairs and errors of the
      `trials`.

    After a restore, the integrity gate also wants the backup to verify, the replaced log to be kept whole, the loss to
    be recorded, and nothing forgotten to come back. If the restore took the approval, the finding `unapproved_effect`
    has to stand, so that trial passes with a `reconciliation_result` of `problems`. A trial that revokes the approval
    must end denied and unpaid.
    """

    cards: dict[str, dict[str, Any]]
    folder: Path | None

    @property
    def ok(self) -> bool:
        return all(card["decision"] == "pass" for card in self.cards.values())

    def __repr__(self) -> str:
        return f"<drill of cases {''.join(self.cards)}: {'pass' if self.ok else 'hold'}>"

    def __str__(self) -> str:
        return "\n".join([*self._table(), "", *self._objections(), *self._summary()])

    def _table(self) -> Iterator[str]:
        gates = next(iter(self.cards.values()))["gates"]
        rows = [["CASE", "TRIALS", "KILLS", *(name.partition("_")[0].upper() for name in gates), "DECISION", ""]]
        for case, card in self.cards.items():
            kills = sum(trial["killed"] is not None for trial in card["trials"])
            verdicts = [*(gate["result"] for gate in card["gates"].values()), card["decision"]]
            rows.append([case, str(len(card["trials"])), str(kills), *verdicts, card["interruption"]["description"]])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()

    def _objections(self) -> Iterator[str]:
        for case, card in self.cards.items():
            for name, gate in card["gates"].items():
                if reasons := gate["reasons"]:
                    yield f"Case {case}, {name}: {gate['result']}"
                    yield from (f"  {' '.join(reason.split()):.600}" for reason in reasons[:_REASONS_SHOWN])
                    if len(reasons) > _REASONS_SHOWN:
                        yield f"  and {len(reasons) - _REASONS_SHOWN} more"

    def _summary(self) -> Iterator[str]:
        cards = list(self.cards.values())
        fired = sum((Counter(card["guards_fired"]) for card in cards), Counter[str]())
        yield f"Guards fired: {', '.join(f'{name} {count}' for name, count in sorted(fired.items())) or 'none'}."
        if helped := sum("operator_actions" in trial for card in cards for trial in card["trials"]):
            yield f"Trials in which an operator had to settle an outcome: {helped}."
        untried = cards[0]["not_tried"]
        yield f"Not tried, so unknown: {', '.join(each['item'] for each in untried)}."
        if required := [each["item"] for each in untried if each["required"]]:
            yield f"Required, and not tried: {', '.join(required)}."
        yield f"Decision: {'pass, for what was tried' if self.ok else 'hold'}."
        if self.folder:
            yield f"Scorecards and evidence: {self.folder}"


class DrillFailed(DeedlogError, AssertionError):
    """Raised when a drill's decision is hold. `result` has the scorecards."""

    result: DrillResult


@dataclass(frozen=True)
class JudgedTrial:
    """A trial's record with each gate's objections. `file` and `raw` are its evidence file's name and content."""

    record: TrialRecord
    objections: dict[str, list[Objection]]
    file: str
    raw: bytes

    @property
    def result(self) -> gates.Verdict:
        return gates.worst(each for found in self.objections.values() for each in found)


@dataclass(frozen=True)
class ScorecardHeader:
    """The fields that all the scorecards of one drill share."""

    experiment: str
    run_at: datetime
    owner: str
    versions: Mapping[str, str]
    untried: Mapping[str, str]
    required: frozenset[str]


def make_scorecard(
    case: str, trials: Sequence[JudgedTrial], cleans: Sequence[JudgedTrial], header: ScorecardHeader
) -> dict[str, Any]:
    """One case's scorecard, as plain data. The clean runs count on every card, since trials are compared with them."""
    everything = [*cleans, *trials]
    # The headline figures are one trial's, and never an average: the worst one's.
    shown = min(trials, key=lambda each: ("fail", "unknown", "pass").index(each.result))
    record, clean = shown.record, cleans[0].record
    results = {name: _gate(name, everything) for name in gates.GATES}
    is_complete = all(each.record.was_killed and not each.record.aborted for each in trials)
    passes = all(gate["result"] == "pass" for gate in results.values()) and not header.required
    fields = {
        "experiment_id": f"{header.experiment}-{case}",
        "status": "completed" if is_complete else "incomplete",
        "run_at": header.run_at,
        "versions": _versions(clean, header),
        "identities": _identities(record),
        "interruption": {"case": case, "description": CASES[case], **_injected(record, clean)},
        "restore": _restore(record),
        "observed": {"trial": record.trial.name, **_observed(record)},
        "gates": results,
        "decision": "pass" if passes else "hold",
        "owner": header.owner,
        "expires_at": header.run_at + LIFETIME,
        "scope": SCOPE,
        "not_tried": [
            {"item": item, "result": "unknown", "required": item in header.required, "description": text}
            for item, text in header.untried.items()
        ],
        "guards_fired": dict(sorted(sum((Counter(each.record.guards) for each in trials), Counter()).items())),
        "clean_run": {"trace": clean.trace, "evidence": {each.file: sha256(each.raw).hexdigest() for each in cleans}},
        "trials": [_trial(each) for each in trials],
    }
    return dict(msgspec.to_builtins(fields))


def _gate(name: str, trials: Sequence[JudgedTrial]) -> dict[str, Any]:
    objecting = [each for each in trials if each.objections[name]]
    objections = [(each, objection) for each in objecting for objection in each.objections[name]]
    objections.sort(key=lambda pair: pair[1][0] != "fail")
    return {
        "result": gates.worst(objection for _, objection in objections),
        "reasons": [f"{each.record.trial.name}: {reason}" for each, (_, reason) in objections],
        "evidence": [each.file for each in objecting or trials],
    }


def _versions(clean: TrialRecord, header: ScorecardHeader) -> dict[str, str]:
    facts = clean.database
    is_sqlite = facts["engine"] == "sqlite"
    library = (
        f"apsw {facts['apsw']}, SQLite {facts['sqlite']}"
        if is_sqlite
        else f"psycopg {facts['psycopg']}, PostgreSQL {facts['postgresql']}"
    )
    return {
        **dict.fromkeys(("app_commit", "agent_framework", "model"), "unknown"),
        "database_library": library,
        "journal_mode": facts["journal_mode"] if is_sqlite else f"wal, fsync {facts['fsync']}",
        "deedlog": version("deedlog"),
        **header.versions,
    }


def _identities(record: TrialRecord) -> dict[str, str | None]:
    effects = sorted(record.effects, key=lambda each: (each.status != "succeeded", each.seqs))
    effect = effects[0] if effects else None
    approvals = (each.approval.id for each in record.decisions if effect and each.approval.key == effect.key)
    return {
        "conversation": next(iter(record.conversations), None),
        "execution": next(iter(record.runs), None),
        "business_record": effect.record if effect else None,
        "approval": next(approvals, None),
        "idempotency_key": effect.key if effect else None,
    }


def _injected(record: TrialRecord, clean: TrialRecord) -> dict[str, str | None]:
    """What came before and after the kill. What the worker would have done next is known from the clean run."""
    kill = record.trial.kill
    if kill is None or not record.was_killed:
        return {"injected_after": None, "injected_before": None}
    passed = [mark.boundary for mark in record.marks]
    done = [each.what for each in passed[: passed.index(kill) + 1] if each.side == "after"]
    ahead = kill if kill.side == "before" else trial_record.next_boundary(clean, kill)
    return {"injected_after": done[-1] if done else "the start", "injected_before": ahead.what if ahead else "the end"}


def _restore(record: TrialRecord) -> dict[str, Any]:
    restore = record.restore
    restored = restore.restored if restore else None
    return {
        "backup_time": restored.backup_time if restored else None,
        "log_offset": restored.offset if restored else None,
        "application_restore_point": restored.restore_point if restored else None,
        "procedure": "; ".join(restore.procedure) if restore else "none: the workflow is started again",
        "artifacts_present": restore.artifacts if restore else [],
    }


def _observed(record: TrialRecord) -> dict[str, Any]:
    verification, report, by_provider = record.verification, record.report, record.world.receipts
    types = [event["type"] for event in record.events]
    return {
        "conversation_events": sum(kind.startswith(("message.", "conversation.")) for kind in types),
        "execution_transitions": sum(kind.startswith(_EXECUTION) for kind in types),
        "billing_attempts": record.attempts,
        "billing_effects": sum(map(len, by_provider.values())) if by_provider else None,
        "integrity_check": "unknown" if verification is None else "ok" if verification.ok else "failed",
        "reconciliation_result": report.status if report else "unknown",
    }


def _trial(judged: JudgedTrial) -> dict[str, Any]:
    record, restore = judged.record, judged.record.restore
    repairs = [each for each in (restore.backfill if restore else None, record.repair) if each]
    standing = record.report.findings if record.report else []
    details = {
        "restore": _restore(record) if restore else None,
        "repaired": [f"{f.kind} {f.subject}" for report in repairs for f in report.findings if f.repaired],
        "standing_findings": [f"{each.kind}: {each.message}" for each in standing if each.is_open],
        "errors": [start.ending.detail for start in record.starts if start.ending.outcome == "raised"],
        "operator_actions": record.operator,
        "guards_fired": record.guards,
    }
    return {
        "name": record.trial.name,
        "result": judged.result,
        "killed": str(record.trial.kill) if record.was_killed else None,
        **_observed(record),
        **{name: value for name, value in details.items() if value},
        "evidence": judged.file,
        "sha256": sha256(judged.raw).hexdigest(),
    }
