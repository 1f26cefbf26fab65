"""deedlog under the OpenAI Agents SDK."""

from deedlog.events.errors import MissingExtra as _MissingExtra

try:
    from agents.memory import await_session_mutation as _  # noqa: F401  # Older versions lack it.
except ImportError as error:
    raise _MissingExtra(
        f"This adapter needs the 'openai-agents' extra ({error}). In a clone: pip install '.[openai-agents]'"
    ) from error

from deedlog.adapters.openai_agents.agent_session import DeedlogSession
from deedlog.adapters.openai_agents.agent_workflow import as_workflow
from deedlog.adapters.openai_agents.protected_agent import protect
from deedlog.adapters.openai_agents.tools import effect_tool

__all__ = ["DeedlogSession", "as_workflow", "effect_tool", "protect"]
