"""The same agent, written on each framework."""

import importlib
from importlib.metadata import version

from deedlog.events.errors import InvalidInput
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.fixture import Agent

FRAMEWORKS = ("none", "langgraph", "openai-agents")


def agent_on(framework: str) -> tuple[Agent, str]:
    """With the framework's name and version, for the scorecards."""
    if framework not in FRAMEWORKS:
        raise InvalidInput(f"There is no framework {framework!r:.40}. Use one of: {', '.join(FRAMEWORKS)}.")
    if framework == "none":
        return agent.cancel_order, framework
    module = framework.replace("-", "_")
    importlib.import_module(f"deedlog.adapters.{module}")  # It names the extra, if that is missing.
    return importlib.import_module(
        f"deedlog.testing.northstar.{module}"
    ).cancel_order, f"{framework} {version(framework)}"
