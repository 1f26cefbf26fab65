"""A whole drill: clean runs, trials, judgement, scorecards."""

import getpass
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

import msgspec

from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.limits import check_name
from deedlog.memory import memory
from deedlog.recovery.signatures import FilePath, PrivateKey, load_private_key
from deedlog.replay.reader import Progress
from deedlog.testing import boundaries, filing, gates, scorecard
from deedlog.testing.comparing import Baseline
from deedlog.testing.evidence import Evidence
from deedlog.testing.plan import CASES, Trial
from deedlog.testing.result import DrillResult
from deedlog.testing.running import Runner
from deedlog.testing.scorecard import Heading, Judged

UNTRIED = {
    "host_restart": "Processes were killed; the host stayed up.",
    "power_loss": "Nothing showed whether the disk keeps what it was told to sync.",
    "disk_full": "The store always had room.",
    "database_failover": "No database server was restarted, cut off or replaced.",
    "silent_rollback": "No machine was put back from a snapshot, along with its default witness.",
    "real_provider": "The providers were mocks.",
}


@dataclass(frozen=True, kw_only=True)
class Paperwork:
    """`untried` adds to what no drill tries. A card is held if `require` names any of it."""

    name: str
    out: FilePath | None = None
    key: "PrivateKey | None" = None
    owner: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    untried: Mapping[str, str] = field(default_factory=dict)
    require: Iterable[str] = ()


def run(
    runner: Runner, plan: Callable[[Evidence], Iterable[Trial]], paper: Paperwork, progress: Progress | None = None
) -> DrillResult:
    """`plan` makes the trials from the clean run."""
    heading = _heading(paper)
    _check_store(runner.postgres)
    if paper.key is not None and paper.out is None:
        raise InvalidInput("A key signs the written scorecards. Give out= too.")
    key = None if paper.key is None else load_private_key(paper.key)
    folder = None if paper.out is None else filing.prepare(paper.out)

    clean = _clean_run(runner, "clean run", [])
    keys = [effect.key for effect in clean.effects]
    baseline = Baseline(clean, _clean_run(runner, "second clean run", keys))
    trials, done = list(plan(clean)), count(1)
    found = runner.run(trials, keys, lambda: progress(next(done), len(trials)) if progress else None)

    cleans, judged = _judge([clean, baseline.again], baseline), _judge(found, baseline)
    by_case = {case: [each for each in judged if each.evidence.trial.case == case] for case in CASES}
    cards = {case: scorecard.card(case, own, cleans, heading) for case, own in by_case.items() if own}
    if folder:
        filing.write(folder, cards, {each.file: each.raw for each in (*cleans, *judged)}, key)
    return DrillResult(cards, folder)


def _heading(paper: Paperwork) -> Heading:
    untried, now = UNTRIED | dict(paper.untried), datetime.now(UTC).replace(microsecond=0)
    required = frozenset([paper.require] if isinstance(paper.require, str) else paper.require)
    if strange := sorted(required - untried.keys()):
        raise InvalidInput(f"{strange[0]!r:.60} cannot be required. What is not tried is: {', '.join(untried)}.")
    owner = _login() if paper.owner is None else check_name(paper.owner, "owner")
    experiment = f"{paper.name}-{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    versions = {str(name): str(value) for name, value in paper.versions.items()}
    return Heading(experiment, now, owner, versions, untried, required)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def _check_store(store: object) -> None:
    if store is not None and not (isinstance(store, str) and store.startswith(("postgresql://", "postgres://"))):
        raise InvalidInput("A drill makes its own SQLite stores. Leave the store out, or give a postgresql:// URL.")
    if store is not None:
        memory.tenants(store)  # Fails now if the server is not there, and imports the driver once for all forks.


def _clean_run(runner: Runner, name: str, keys: Sequence[str]) -> Evidence:
    (evidence,) = runner.run([Trial(case="clean", name=name)], keys)
    ending = evidence.starts[-1].ending if evidence.starts else None
    if ending and ending.outcome not in ("returned", "denied") and not evidence.aborted:
        raise DeedlogError(
            f"The workflow does not finish even without a kill: {ending.detail}\n{ending.traceback}".strip()
        )
    if evidence.aborted:
        cause = ending.detail if ending and ending.outcome == "raised" else evidence.aborted
        raise DeedlogError(f"The {name} failed, so nothing was drilled. {cause}")
    if not boundaries.of(evidence):
        raise InvalidInput(
            "The workflow wrote nothing to the memory that it was given, so it has no boundary to drill."
        )
    return evidence


def _judge(found: Sequence[Evidence], baseline: Baseline) -> list[Judged]:
    numbers, judged = Counter[str](), []
    for evidence in found:
        numbers[case := evidence.trial.case] += 1
        raw = msgspec.json.format(msgspec.json.encode(evidence), indent=1) + b"\n"
        file = f"{filing.EVIDENCE}/{case}-{numbers[case]:02}.json"
        judged.append(Judged(evidence, gates.judge(evidence, baseline), file, raw))
    return judged
