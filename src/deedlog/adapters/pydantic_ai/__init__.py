"""deedlog under Pydantic AI: a capability that protects an agent's tools, and a store for its conversations."""

from deedlog.events.errors import MissingExtra

try:
    from deedlog.adapters.pydantic_ai.capability import DeedlogCapability
    from deedlog.adapters.pydantic_ai.conversation_store import DeedlogStore
except ModuleNotFoundError as error:
    raise MissingExtra(
        f"The Pydantic AI adapter needs the 'pydantic-ai' extra ({error}). In a clone: pip install '.[pydantic-ai]'"
    ) from error

__all__ = ["DeedlogCapability", "DeedlogStore"]
