"""The same calls under the same names, for asyncio."""

from deedlog.aio.handles import Conversation, Run
from deedlog.aio.memory import Memory, open

__all__ = ["Conversation", "Memory", "Run", "open"]
