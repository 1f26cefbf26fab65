"""Whose data a call is about."""

from collections.abc import Callable

from langchain_core.runnables import RunnableConfig

from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_optional_name

User = str | Callable[[RunnableConfig], str | None] | None


def user_of(user: User, config: RunnableConfig) -> str | None:
    """None leaves it to the thread, whose owner is that of its first checkpoint."""
    try:
        return check_optional_name(user(config) if callable(user) else user, "user")
    except KeyError as missing:
        given = config.get("configurable", {})
        # The configs that LangGraph makes for a checkpoint or a subgraph have none of the run's own keys.
        if "checkpoint_id" in given or given.get("checkpoint_ns"):
            return None
        raise InvalidInput(
            f"The function that names the user needs {missing} in the config. Nothing was read or written."
        ) from missing
