"""deedlog under LangChain's `create_agent`: one middleware that protects its tools and keeps its history."""

from deedlog.events.errors import MissingExtra

try:
    from deedlog.adapters.langchain.agent_middleware import DeedlogMiddleware
except (ModuleNotFoundError, MissingExtra) as error:
    raise MissingExtra(
        f"The LangChain adapter needs the 'langchain' extra ({error.__cause__ or error}). "
        "In a clone: pip install '.[langchain]'"
    ) from error

__all__ = ["DeedlogMiddleware"]
