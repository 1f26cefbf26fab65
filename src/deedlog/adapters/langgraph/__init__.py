"""deedlog under LangGraph: a checkpointer, a store, and effects as tools."""

from deedlog.events.errors import MissingExtra

try:
    from deedlog.adapters.langgraph.graph_workflow import as_workflow
    from deedlog.adapters.langgraph.item_store import DeedlogStore
    from deedlog.adapters.langgraph.saver import DeedlogSaver
    from deedlog.adapters.langgraph.tools import as_tool, finish_open_calls
except ModuleNotFoundError as error:
    raise MissingExtra(
        f"The LangGraph adapter needs the 'langgraph' extra ({error}). In a clone: pip install '.[langgraph]'"
    ) from error

__all__ = ["DeedlogSaver", "DeedlogStore", "as_tool", "as_workflow", "finish_open_calls"]
