"""The tools of one connection to the server, kept up to date."""

import threading
import time

from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.jsonrpc import Json, OwnRequests
from deedlog.adapters.gateway.server_tools import ServerTool, list_tools

_MOST_AGE_S = 60  # Not every server says when its tools change.


class ToolCatalog:
    """Asks the server for its tools when they are first needed, and again whenever they may have changed."""

    def __init__(self, gateway: Gateway, server: OwnRequests) -> None:
        self._gateway, self._server = gateway, server
        self._lock = threading.Lock()
        self._tools: dict[str, ServerTool] = {}
        self._read_at = self._changed_at = -float("inf")

    def note_change(self) -> None:
        self._changed_at = time.monotonic()

    def note_listed(self, listed: list[ServerTool]) -> None:
        """Take note of what the server has told the host."""
        if any(self._tools.get(tool.name) != tool for tool in listed):
            self.note_change()

    def find(self, name: str, envelope: Json, *, is_fresh: bool = False) -> ServerTool | None:
        """With `is_fresh`, or for a name that is not known, the server is asked again."""
        return self.tools(envelope, is_fresh=is_fresh or name not in self._tools).get(name)

    def tools(self, envelope: Json, *, is_fresh: bool = False) -> dict[str, ServerTool]:
        """Raises ServerUnavailable."""
        now = time.monotonic()
        oldest = now if is_fresh else max(now - _MOST_AGE_S, self._changed_at)
        if self._read_at < oldest:
            with self._lock:
                if self._read_at < oldest:
                    began = time.monotonic()
                    self._gateway.note_tools(tools := list_tools(self._server, envelope))
                    self._tools, self._read_at = tools, began
        return self._tools
