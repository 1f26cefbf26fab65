"""The drill: runs a workflow twice undisturbed and then once for each trial, and scores how it recovered.

The undisturbed runs are the clean runs. A trial kills the workflow at a state boundary, which is one side of a commit
or of an effect's call, and may then restore a backup. `drill` is for a user's own workflow, and shares `run_drill` with
the built-in scenario in `northstar`.
"""

import getpass
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from deedlog.events.callbacks import resolve
from deedlog.events.clock import check_span
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.limits import check_name
from deedlog.events.provider import Provider
from deedlog.memory import memory
from deedlog.projections.effect_state import Approval
from deedlog.projections.projection import View
from deedlog.reconciler.mirror import Mirror
from deedlog.recovery.signatures import FilePath, PrivateKey, load_private_key
from deedlog.replay.reader import Progress
from deedlog.testing import gates, scorecard, scorecard_files, trial_record
from deedlog.testing.gates import Baseline
from deedlog.testing.scenario import CASES, Scenario, Trial
from deedlog.testing.scorecard import DrillFailed, DrillResult, JudgedTrial, ScorecardHeader
from deedlog.testing.trial_pool import TrialPool
from deedlog.testing.trial_record import TrialRecord

_NEVER_TRIED = {
    "host_restart": "Processes were killed; the host stayed up.",
    "power_loss": "Nothing showed whether the disk keeps what it was told to sync.",
    "disk_full": "The store always had room.",
    "database_failover": "No database server was restarted, cut off or replaced.",
    "silent_rollback": "No machine was put back from a snapshot, along with its default witness.",
    "real_provider": "The providers were mocks.",
}

_NOT_TRIED_ON_WORKFLOWS = {
    "two_workers": "One worker ran at a time.",
    "provider_timeout": "The drill made no call to a provider fail or time out.",
    "application_restore": "Only the log was restored; the application's own data stayed as it was.",
    "kill_between_boundaries": "No kill fell inside an effect's function, a step or a commit.",
}


def drill(
    workflow: Callable[[Any], object],
    *against: Provider | Mirror | View,
    mocks: list[Any] | tuple[Any, ...] = (),
    reset: Callable[[], object] | None = None,
    approve: Callable[[Approval], object] = lambda _: True,
    expect: Callable[[], object] | None = None,
    store: str | None = None,
    witness: bool = False,
    timeout: timedelta = timedelta(seconds=30),
    require: Iterable[str] = (),
    out: FilePath | None = None,
    key: "PrivateKey | None" = None,
    owner: str | None = None,
    versions: Mapping[str, str] | None = None,
) -> DrillResult:
    """Kill `workflow(mem)` at each of its state boundaries, and restore a backup from each. Raises DrillFailed on hold.

    A boundary is either side of a commit or of an effect's call. That makes about three trials for each commit, one
    after another. They are filed under cases B to E by where they stand in an effect's life, and under A before that; a
    case with no trial has no card. Trials are compared with the clean run as exactly as the two clean runs agree.

    - `workflow` takes the open memory, which is async for an `async def`. Writing to any other store is refused. Your
      providers, mirrors and views follow it. Business correctness is read from a provider's `listing`, or else its
      `lookup`. With neither, it needs an `expect` that fails before the workflow has run, and reconciliation stays
      unknown.
    - `mocks` are the objects that stand for the outside world; do not list the workflow's own state. Each trial begins
      with a copy of them, and of all that they refer to. The drill refuses a provider or mirror that forgets what the
      workflow did, a provider with receipts before a trial, and a mock that gains what cannot be pickled, as a
      MagicMock does. `reset()` is called before each trial, to empty mocks that live in files or servers.
    - `approve(approval)` gives True or False. `expect()` checks the outcome after reconciling, and fails by raising or
      by giving a false value other than None.
    - `timeout` is for one start of the workflow. Passing it fails the trial, and leaves the remaining ones unknown.
    - `witness=True` names a witness for each trial, which otherwise has a default one of its own.
    - `versions` fills in `app_commit`, `agent_framework` and `model`. `store`, `require`, `out`, `owner` and the
      signing `key` are as for `deedlog drill`. Without `out`, no file is kept.

    A trial ends when the workflow returns or raises Denied. After OutcomeUnknown or LeaseHeld the clock is moved on; if
    that fails twice, the outcome is settled and listed under `operator_actions`. After any other error the workflow is
    started again. A third such error fails the trial, as does exiting the process. A workflow that does not finish in
    the clean run raises a DeedlogError with the cause.
    """
    __tracebackhide__ = True  # pytest then shows the scorecard, and not this function.
    providers = [each for each in against if isinstance(each, Provider)]
    mirrors = [each for each in against if isinstance(each, Mirror)]
    views = [each for each in against if isinstance(each, View)]
    if not providers or len({each.name for each in providers}) + len(mirrors) + len(views) != len(against):
        raise InvalidInput(
            "After the workflow, drill takes each deedlog.Provider once, and any deedlog.Mirror or deedlog.View. "
            "The objects behind them go in mocks=[...]."
        )
    for name, function in {"workflow": workflow, "approve": approve, "reset": reset, "expect": expect}.items():
        if not callable(function) and (function is not None or name in ("workflow", "approve")):
            raise InvalidInput(f"{name} must be a function, not {type(function).__name__}.")
    if not isinstance(mocks, list | tuple):
        raise InvalidInput("mocks is a list of the objects that hold state, such as mocks=[billing, tickets].")
    if not check_span(timeout, "timeout"):
        raise InvalidInput("timeout must be more than zero.")
    scenario = Scenario(
        workflow=workflow,
        providers=providers,
        mirrors=mirrors,
        views=views,
        mocks=mocks,
        approve=approve,
        expect=expect,
    )

    @contextmanager
    def fixture(trial: Trial, folder: Path) -> Iterator[Scenario]:
        if reset:
            resolve(reset())
        yield scenario

    def plan(clean: TrialRecord) -> list[Trial]:
        return [replace(trial, has_witness=witness) for trial in trial_record.trials_at_boundaries(clean)]

    options = ScorecardOptions(
        name=getattr(workflow, "__name__", "workflow").strip("<>"),
        out=out,
        key=key,
        owner=owner,
        versions=versions or {},
        untried=_NOT_TRIED_ON_WORKFLOWS,
        require=require,
    )
    result = run_drill(TrialPool(fixture, store, timeout.total_seconds()), plan, options)
    if not result.ok:
        raise DrillFailed(f"The drill's decision is hold.\n\n{result}", result=result)
    return result


@dataclass(frozen=True, kw_only=True)
class ScorecardOptions:
    """Where a drill's scorecards are written, how they are signed, and what they say of the drill.

    `untried` describes failures that this drill leaves out, beyond those that no drill tries. If `require` names one
    that is left out, every card's decision is hold.
    """

    name: str
    out: FilePath | None = None
    key: "PrivateKey | None" = None
    owner: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    untried: Mapping[str, str] = field(default_factory=dict)
    require: Iterable[str] = ()


def run_drill(
    runner: TrialPool,
    plan: Callable[[TrialRecord], Iterable[Trial]],
    options: ScorecardOptions,
    progress: Progress | None = None,
) -> DrillResult:
    """Run the clean runs and the trials, judge them, and write the scorecards.

    `plan` makes the trials from the clean run.
    """
    header = _header(options)
    _check_store(runner.postgres)
    if options.key is not None and options.out is None:
        raise InvalidInput(
            "key= signs the scorecards that are written to a folder. Nothing was drilled; give out= too."
        )
    key = None if options.key is None else load_private_key(options.key)
    folder = None if options.out is None else scorecard_files.prepare_folder(options.out)

    clean = _clean_run(runner, "clean run", [])
    keys = [effect.key for effect in clean.effects]
    baseline = Baseline(clean, _clean_run(runner, "second clean run", keys))
    trials, done = list(plan(clean)), count(1)
    found = runner.run(trials, keys, lambda: progress(next(done), len(trials)) if progress else None)

    cleans, judged = _judge([clean, baseline.again], baseline), _judge(found, baseline)
    by_case = {case: [each for each in judged if each.record.trial.case == case] for case in CASES}
    cards = {case: scorecard.make_scorecard(case, own, cleans, header) for case, own in by_case.items() if own}
    if folder:
        scorecard_files.write_scorecards(folder, cards, {each.file: each.raw for each in (*cleans, *judged)}, key)
    return DrillResult(cards, folder)


def _header(options: ScorecardOptions) -> ScorecardHeader:
    untried, now = _NEVER_TRIED | dict(options.untried), datetime.now(UTC).replace(microsecond=0)
    required = frozenset([options.require] if isinstance(options.require, str) else options.require)
    if strange := sorted(required - untried.keys()):
        raise InvalidInput(f"{strange[0]!r:.60} cannot be required. require= takes any of: {', '.join(untried)}.")
    owner = _login() if options.owner is None else check_name(options.owner, "owner")
    experiment = f"{options.name}-{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    versions = {str(name): str(value) for name, value in options.versions.items()}
    return ScorecardHeader(experiment, now, owner, versions, untried, required)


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


def _clean_run(runner: TrialPool, name: str, keys: Sequence[str]) -> TrialRecord:
    (record,) = runner.run([Trial(case="clean", name=name)], keys)
    ending = record.starts[-1].ending if record.starts else None
    if ending and ending.outcome not in ("returned", "denied") and not record.aborted:
        raise DeedlogError(
            f"The workflow does not finish even without a kill: {ending.detail}\n{ending.traceback}".strip()
        )
    if record.aborted:
        cause = ending.detail if ending and ending.outcome == "raised" else record.aborted
        raise DeedlogError(f"The {name} failed, so nothing was drilled. {cause}")
    if not trial_record.boundaries_of(record):
        raise InvalidInput(
            "The workflow wrote nothing to the memory that it was given, so it has no boundary to drill."
        )
    return record


def _judge(found: Sequence[TrialRecord], baseline: Baseline) -> list[JudgedTrial]:
    numbers, judged = Counter[str](), []
    for record in found:
        numbers[case := record.trial.case] += 1
        raw = msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
        file = f"{scorecard_files.EVIDENCE}/{case}-{numbers[case]:02}.json"
        judged.append(JudgedTrial(record, gates.judge(record, baseline), file, raw))
    return judged
