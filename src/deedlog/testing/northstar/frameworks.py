"""Finds the version of the Northstar agent that is written on a given framework."""

import importlib
from importlib.metadata import version

from deedlog.events.errors import InvalidInput
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.fixture import Agent

FRAMEWORKS = ("none", "langgraph", "openai-agents")


def agent_on(framework: str) -> tuple[Agent, str]:
    """The agent's workflow on a framework, and the framework's name and version for the scorecards."""
    if framework not in FRAMEWORKS:
        raise InvalidInput(f"There is no framework {framework!r:.40}. Use one of: {', '.join(FRAMEWORKS)}.")
    if framework == "none":
        return agent.cancel_order, framework
    module = framework.replace("-", "_")
    importlib.import_module(f"deedlog.adapters.{module}")  # If the extra is missing, this import's error names it.
    workflow: Agent = importlib.import_module(f"deedlog.testing.northstar.{module}").cancel_order
    return workflow, f"{framework} {version(framework)}"
