"""What all of a gateway's sessions share: the store, the rules, and which server it stands in front of."""

import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from deedlog.adapters.call_turns import CallTurns
from deedlog.adapters.gateway.jsonrpc import Connect
from deedlog.adapters.gateway.protected_tool import ProtectedTool
from deedlog.adapters.gateway.rules_file import Rules
from deedlog.adapters.gateway.server_mark import ServerMark
from deedlog.adapters.gateway.server_tools import ServerDescription, ServerTool
from deedlog.decisions.call_rules import TOOL_CHANGED
from deedlog.events.errors import Erased, NotFound
from deedlog.events.limits import check_name, check_optional_name
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of

_MOST_CALLS_AT_ONCE = 256


class Gateway:
    """The gateway to one server. `rules` have been checked against `server`.

    Calls are recorded in `conversation`, or else in one for each user. That is the same after a restart, and so are the
    keys that are made from it.
    """

    def __init__(
        self, mem: Memory, rules: Rules, connect: Connect, server: ServerDescription, conversation: str | None = None
    ) -> None:
        self.mem, self.rules, self.connect = mem, rules, connect
        self.name = check_name(server.name, "server's name")
        self.turns = CallTurns(runtime_of(mem))
        self.digest = runtime_of(mem).reader.log.identity.value_digest
        self._conversation = check_optional_name(conversation, "conversation's id")
        self.mark = ServerMark(self.digest, self.name, server.address)
        self._lock = threading.Lock()
        self._protected: dict[str, ProtectedTool] = {}
        self._noted: dict[str, ServerTool] | None = None
        self.note_tools(server.tools)
        self.workers = ThreadPoolExecutor(_MOST_CALLS_AT_ONCE, "deedlog-gateway")

    def close(self) -> None:
        self.workers.shutdown()

    def conversation_of(self, user: str | None) -> str:
        return self._conversation or ":".join(filter(None, ("mcp", self.name, user)))

    def is_protected(self, tool: ServerTool) -> bool:
        """The server's word that a tool only reads counts only where the rules say nothing."""
        rule = self.rules.tools.get(tool.name)
        return not (rule.is_read_only if rule else tool.is_read_only)

    def protected(self, tool: ServerTool) -> ProtectedTool:
        """Raises InvalidInput if the tool has changed so that its rule no longer fits."""
        if (known := self._protected.get(tool.name)) is None or known.described != tool:
            options = self.rules.tools.get(tool.name, self.rules.default)
            self._protected[tool.name] = known = ProtectedTool(self.mem, tool, options, self.mark.digest_of(tool))
        return known

    def note_tools(self, tools: dict[str, ServerTool]) -> None:
        """Withdraw the unused approvals of this server's tools that have changed or gone.

        Such an approval could not be used anyway. This keeps people from being shown it.
        """
        with self._lock:
            if tools == self._noted:
                return
            unused = [
                (effect, effect.approval.rule.tool_digest or "")
                for effect in self.mem.effects(["awaiting_approval", "approved", "held"])
                if effect.approval
            ]
            outdated = self.mark.outdated((digest for _, digest in unused), tools.values())
            for effect, digest in unused:
                if effect.run and digest in outdated:
                    with suppress(Erased, NotFound):
                        self.mem.run(effect.run).withdraw(effect.key, reason=TOOL_CHANGED)
            self._noted = tools

    def how_to_settle(self, key: str) -> str:
        """What a person does about an unknown outcome. They may not know which store the gateway uses."""
        runtime = runtime_of(self.mem)
        place = shlex.join(["--store", runtime.store.label, "--tenant", runtime.reader.log.tenant])
        return (
            "Check whether it happened. If it did not, this command frees the tool; if it did, write --performed:\n"
            f"deedlog settle {place} --not-performed --reason 'What I checked' -- {shlex.quote(key)}"
        )
