"""The drill of a user's own workflow."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from deedlog.events.callbacks import resolve
from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput
from deedlog.events.provider import Provider
from deedlog.projections.effect_state import Approval
from deedlog.projections.projection import View
from deedlog.reconciler.mirror import Mirror
from deedlog.recovery.signatures import FilePath, PrivateKey
from deedlog.testing import boundaries, engine
from deedlog.testing.evidence import Evidence
from deedlog.testing.plan import Scenario, Trial
from deedlog.testing.result import DrillFailed, DrillResult
from deedlog.testing.running import Runner

_UNTRIED = {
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

    `mocks` lists the objects that stand for the outside world, whose state has to outlive a kill. `reset` empties
    mocks that live in files or servers. `approve` decides each approval, and `expect` checks the business outcome.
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
    def stage(trial: Trial, folder: Path) -> Iterator[Scenario]:
        if reset:
            resolve(reset())
        yield scenario

    def plan(clean: Evidence) -> list[Trial]:
        return [replace(trial, has_witness=witness) for trial in boundaries.trials(clean)]

    paper = engine.Paperwork(
        name=getattr(workflow, "__name__", "workflow").strip("<>"),
        out=out,
        key=key,
        owner=owner,
        versions=versions or {},
        untried=_UNTRIED,
        require=require,
    )
    result = engine.run(Runner(stage, store, timeout.total_seconds()), plan, paper)
    if not result.ok:
        raise DrillFailed(f"The drill's decision is hold.\n\n{result}", result=result)
    return result
