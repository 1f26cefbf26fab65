"""An ordinary MCP server. It knows nothing of deedlog, and would pay as often as it is asked."""

from mcp.server.mcpserver import MCPServer

server, paid = MCPServer("shop"), []


@server.tool()
def refund(order: int, cents: int) -> str:
    """Refund an order."""
    paid.append(cents)
    return f"Refunded {cents} cents of order {order} as re_{len(paid)}."


server.run()
