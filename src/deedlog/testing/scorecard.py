"""One case's scorecard, as plain data, from the evidence of its trials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import msgspec

from deedlog.testing import boundaries, gates
from deedlog.testing.evidence import Evidence
from deedlog.testing.gates import Objection
from deedlog.testing.plan import CASES

LIFETIME = timedelta(days=30)
SCOPE = "The decision covers the trials on this card. It says nothing of what is listed under not_tried."
_EXECUTION = ("run.", "step.", "effect.", "approval.", "attempt.", "receipt.")


@dataclass(frozen=True)
class Judged:
    evidence: Evidence
    objections: dict[str, list[Objection]]
    file: str
    raw: bytes

    @property
    def result(self) -> gates.Result:
        return gates.worst(each for found in self.objections.values() for each in found)


@dataclass(frozen=True)
class Heading:
    """What all the cards of one drill share."""

    experiment: str
    run_at: datetime
    owner: str
    versions: Mapping[str, str]
    untried: Mapping[str, str]
    required: frozenset[str]


def card(case: str, trials: Sequence[Judged], cleans: Sequence[Judged], heading: Heading) -> dict[str, Any]:
    """The clean runs count on every card, since each trial is measured against them."""
    everything = [*cleans, *trials]
    # The headline figures are one trial's, and never an average: the worst one's.
    shown = min(trials, key=lambda each: ("fail", "unknown", "pass").index(each.result))
    evidence, clean = shown.evidence, cleans[0].evidence
    results = {name: _gate(name, everything) for name in gates.GATES}
    is_complete = all(each.evidence.was_killed and not each.evidence.aborted for each in trials)
    passes = all(gate["result"] == "pass" for gate in results.values()) and not heading.required
    fields = {
        "experiment_id": f"{heading.experiment}-{case}",
        "status": "completed" if is_complete else "incomplete",
        "run_at": heading.run_at,
        "versions": _versions(clean, heading),
        "identities": _identities(evidence),
        "interruption": {"case": case, "description": CASES[case], **_injected(evidence, clean)},
        "restore": _restore(evidence),
        "observed": {"trial": evidence.trial.name, **_observed(evidence)},
        "gates": results,
        "decision": "pass" if passes else "hold",
        "owner": heading.owner,
        "expires_at": heading.run_at + LIFETIME,
        "scope": SCOPE,
        "not_tried": [
            {"item": item, "result": "unknown", "required": item in heading.required, "description": text}
            for item, text in heading.untried.items()
        ],
        "guards_fired": dict(sorted(sum((Counter(each.evidence.guards) for each in trials), Counter()).items())),
        "clean_run": {"trace": clean.trace, "evidence": {each.file: sha256(each.raw).hexdigest() for each in cleans}},
        "trials": [_trial(each) for each in trials],
    }
    return dict(msgspec.to_builtins(fields))


def _gate(name: str, trials: Sequence[Judged]) -> dict[str, Any]:
    objecting = [each for each in trials if each.objections[name]]
    objections = [(each, objection) for each in objecting for objection in each.objections[name]]
    objections.sort(key=lambda pair: pair[1][0] != "fail")
    return {
        "result": gates.worst(objection for _, objection in objections),
        "reasons": [f"{each.evidence.trial.name}: {reason}" for each, (_, reason) in objections],
        "evidence": [each.file for each in objecting or trials],
    }


def _versions(clean: Evidence, heading: Heading) -> dict[str, str]:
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
        **heading.versions,
    }


def _identities(evidence: Evidence) -> dict[str, str | None]:
    effects = sorted(evidence.effects, key=lambda each: (each.status != "succeeded", each.seqs))
    effect = effects[0] if effects else None
    approvals = (each.approval.id for each in evidence.decisions if effect and each.approval.key == effect.key)
    return {
        "conversation": next(iter(evidence.conversations), None),
        "execution": next(iter(evidence.runs), None),
        "business_record": effect.record if effect else None,
        "approval": next(approvals, None),
        "idempotency_key": effect.key if effect else None,
    }


def _injected(evidence: Evidence, clean: Evidence) -> dict[str, str | None]:
    """From where the worker really died. What it would have done next is known from the clean run."""
    kill = evidence.trial.kill
    if kill is None or not evidence.was_killed:
        return {"injected_after": None, "injected_before": None}
    passed = [mark.boundary for mark in evidence.marks]
    done = [each.what for each in passed[: passed.index(kill) + 1] if each.side == "after"]
    ahead = kill if kill.side == "before" else boundaries.following(clean, kill)
    return {"injected_after": done[-1] if done else "the start", "injected_before": ahead.what if ahead else "the end"}


def _restore(evidence: Evidence) -> dict[str, Any]:
    restore = evidence.restore
    restored = restore.restored if restore else None
    return {
        "backup_time": restored.backup_time if restored else None,
        "log_offset": restored.offset if restored else None,
        "application_restore_point": restored.restore_point if restored else None,
        "procedure": "; ".join(restore.procedure) if restore else "none: the workflow is started again",
        "artifacts_present": restore.artifacts if restore else [],
    }


def _observed(evidence: Evidence) -> dict[str, Any]:
    verification, report, books = evidence.verification, evidence.report, evidence.world.receipts
    types = [event["type"] for event in evidence.events]
    return {
        "conversation_events": sum(kind.startswith(("message.", "conversation.")) for kind in types),
        "execution_transitions": sum(kind.startswith(_EXECUTION) for kind in types),
        "billing_attempts": evidence.attempts,
        "billing_effects": sum(map(len, books.values())) if books else None,
        "integrity_check": "unknown" if verification is None else "ok" if verification.ok else "failed",
        "reconciliation_result": report.status if report else "unknown",
    }


def _trial(judged: Judged) -> dict[str, Any]:
    evidence, restore = judged.evidence, judged.evidence.restore
    repairs = [each for each in (restore.backfill if restore else None, evidence.repair) if each]
    standing = evidence.report.findings if evidence.report else []
    details = {
        "restore": _restore(evidence) if restore else None,
        "repaired": [f"{f.kind} {f.subject}" for report in repairs for f in report.findings if f.repaired],
        "standing_findings": [f"{each.kind}: {each.message}" for each in standing if each.is_open],
        "errors": [start.ending.detail for start in evidence.starts if start.ending.outcome == "raised"],
        "operator_actions": evidence.operator,
        "guards_fired": evidence.guards,
    }
    return {
        "name": evidence.trial.name,
        "result": judged.result,
        "killed": str(evidence.trial.kill) if evidence.was_killed else None,
        **_observed(evidence),
        **{name: value for name, value in details.items() if value},
        "evidence": judged.file,
        "sha256": sha256(judged.raw).hexdigest(),
    }
