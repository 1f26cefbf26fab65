"""Running the Northstar Desk drill, with its agent in plain Python or on a framework."""

import importlib
import os
from collections.abc import Iterable
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from deedlog.events.errors import InvalidInput, MissingExtra
from deedlog.recovery.signatures import FilePath, PrivateKey
from deedlog.relay import clients
from deedlog.relay.topic import address_of
from deedlog.replay.reader import Progress
from deedlog.testing import engine
from deedlog.testing.northstar import agent, cases, fixture
from deedlog.testing.northstar.comparison import Unprotected
from deedlog.testing.northstar.fixture import Agent
from deedlog.testing.northstar.tool_desk import ToolApplication
from deedlog.testing.scenario import CASES, Trial
from deedlog.testing.scorecard import DrillResult
from deedlog.testing.trial_pool import TrialPool
from deedlog.testing.trial_record import TrialRecord

# For each name: the agent's module in this package, its adapter, and the package whose version the scorecards give.
FRAMEWORKS = {
    "none": ("agent", None, None),
    "worker": ("worker_agent", None, None),
    "langgraph": ("langgraph", "langgraph", "langgraph"),
    "langchain": ("langchain", "langchain", "langchain"),
    "openai-agents": ("openai_agents", "openai_agents", "openai-agents"),
    "openai-agents-session": ("agents_session", "openai_agents", "openai-agents"),
    "pydantic-ai": ("pydantic_ai", "pydantic_ai", "pydantic-ai-slim"),
    "gateway": ("gateway", "gateway", "deedlog"),
}
MOST_REPEATS = 100
_MOST_JOBS = 4


def agent_on(framework: str) -> tuple[Agent, str]:
    """The agent's workflow on a framework, and the framework's name and version for the scorecards."""
    module, package = _module_of(framework), FRAMEWORKS[framework][2]
    workflow = ToolApplication(module.run_protected) if hasattr(module, "run_protected") else module.cancel_order
    return workflow, f"{package} {version(package)}" if package else framework


def unprotected_agent_on(framework: str) -> Unprotected:
    """The same agent without deedlog. Raises if the framework has none, or it needs a package that is missing."""
    if not hasattr(module := _module_of(framework), "run_unprotected"):
        raise InvalidInput(f"Only an agent with plain tools can run without deedlog, and {framework!r} has none.")
    if needs := getattr(module, "UNPROTECTED_NEEDS", None):
        try:
            importlib.import_module(needs[1])
        except ModuleNotFoundError as error:
            raise MissingExtra(f"The agent without deedlog needs its own storage: pip install {needs[0]}") from error
    agent: Unprotected = module.run_unprotected
    return agent


def _module_of(framework: str) -> ModuleType:
    if framework not in FRAMEWORKS:
        raise InvalidInput(f"There is no framework {framework!r:.40}. Use one of: {', '.join(FRAMEWORKS)}.")
    module, adapter, _ = FRAMEWORKS[framework]
    if adapter:
        importlib.import_module(f"deedlog.adapters.{adapter}")  # If the extra is missing, this import's error names it.
    return importlib.import_module(f"deedlog.testing.northstar.{module}")


def run(
    out: FilePath | None,
    *,
    only: Iterable[str] = (),
    repeat: int = 3,
    store: str | None = None,
    topic: str | None = None,
    key: "PrivateKey | None" = None,
    owner: str | None = None,
    require: Iterable[str] = (),
    workflow: fixture.Agent = agent.cancel_order,
    framework: str = "none",
    progress: Progress | None = None,
) -> DrillResult:
    """Run the drill, for the cases in `only` or else for all.

    Another `workflow` must keep the agent's names for its effects and its step, because the kills are placed by those
    names.
    """
    chosen = sorted({case.upper() for case in only}) or list(CASES)
    if strange := [case for case in chosen if case not in CASES]:
        raise InvalidInput(f"There is no case {strange[0]!r:.40}. The cases are {', '.join(CASES)}.")
    if not 1 <= repeat <= MOST_REPEATS:
        raise InvalidInput(f"repeat must be from 1 to {MOST_REPEATS}.")
    if topic is not None:
        with clients.admin(address_of(topic)):
            pass  # Fails now if no broker lets us in.
    # A framework keeps a call's arguments itself, so it never reads the form again.
    left_out = {fixture.EDITED} if isinstance(workflow, ToolApplication) else set()
    options = engine.ScorecardOptions(
        name="northstar",
        out=out,
        key=key,
        owner=owner,
        versions={"app_commit": _source_digest(), "agent_framework": framework, "model": "none (scripted replies)"},
        untried={"real_model": "The agent's replies were scripted."}
        | ({} if topic else {"roll_forward": "No restore went on from a Kafka topic, since none was named."})
        | dict.fromkeys(left_out, "The amount was not edited after the approval.")
        | {f"case_{case}": f"Left out of this drill: {CASES[case]}." for case in CASES if case not in chosen},
        require=require,
    )
    jobs = min((os.cpu_count() or 1) + 1, _MOST_JOBS)  # One more than the cores, since trials wait for the disk.
    runner = TrialPool(partial(fixture.set_up_desk, workflow), store, jobs=jobs, topic=topic)

    def plan(clean: TrialRecord) -> Iterable[Trial]:
        trials = cases.trials(chosen, repeat, clean, topic is not None, store is None)
        return (each for each in trials if not each.conditions & left_out)

    return engine.run_drill(runner, plan, options, progress)


def _source_digest() -> str:
    """A digest of the scenario's source, which stands in for a commit.

    An installed package has no commit, and the working directory's commit would be another program's.
    """
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return f"source-sha256:{sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()[:16]}"
