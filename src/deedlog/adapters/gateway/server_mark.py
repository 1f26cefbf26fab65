"""Telling apart the servers that share a store."""

from collections.abc import Callable, Iterable

from deedlog.adapters.gateway.server_tools import ServerTool
from deedlog.projections.effect_state import EffectState


class ServerMark:
    """Digests of a server's name and address, which its approvals and attempts carry.

    A name alone would not do: staging and production give the same, and so do servers that keep a default name.
    `address` is None if the user has named the server, and so vouches that the name means one server.
    """

    def __init__(self, digest: Callable[[object], str], name: str, address: object) -> None:
        self._digest, self._name = digest, digest(["server", name])[:16]
        self._whole = f"{self._name}.{digest(['address', address])[:12]}"
        self._own = self._name if address is None else self._whole

    def origin_of(self, call_id: str) -> str:
        return f"{self._whole}:{call_id}"

    def has_another_performed(self, state: EffectState) -> bool:
        """Whether the effect's newest attempt was made at a server that may not be this one."""
        origin = (state.attempts[-1].origin if state.attempts else None) or ""
        return ":" in origin and not origin.startswith(self._own)

    def digest_of(self, tool: ServerTool) -> str:
        """What an approval holds for."""
        # Not the output schema, which a server words differently for each version of the protocol.
        described = self._digest([tool.description, tool.schema, tool.is_read_only])[:32]
        return f"{self._whole}.{self._digest(['tool', tool.name])[:12]}.{described}"

    def outdated(self, digests: Iterable[str], tools: Iterable[ServerTool]) -> set[str]:
        """Those of the digests whose tool has changed or gone. At another address, a tool that is not here is left."""
        current = dict(self.digest_of(tool).split(".")[2:] for tool in tools)
        found = set()
        for digest in digests:
            if digest.startswith(self._name):
                tool, described = digest.split(".")[2:]
                if current.get(tool) != described and (tool in current or digest.startswith(self._own)):
                    found.add(digest)
        return found
