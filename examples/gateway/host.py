"""An MCP host that asks for one refund twice, with the gateway in front of shop.py. It needs no model.

Run it with: python examples/gateway/host.py
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters, types

HERE = Path(__file__).parent


async def ask_the_person(_context, form):
    print(form.message, "> yes", sep="\n")
    return types.ElicitResult(action="accept", content={"approve": True})


async def main(store: str) -> None:
    gateway = ["-m", "deedlog", "gateway", "--rules", str(HERE / "rules.toml"), "--store", store, "--"]
    shop = [sys.executable, str(HERE / "shop.py")]
    server = StdioServerParameters(command=sys.executable, args=[*gateway, *shop], env=dict(os.environ))
    async with Client(server, elicitation_callback=ask_the_person) as client:
        for _ in range(2):
            result = await client.call_tool("refund", {"order": 1842, "cents": 4800})
            print("", *(block.text for block in result.content), sep="\n")


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder))
