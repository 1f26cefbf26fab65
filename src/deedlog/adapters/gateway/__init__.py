"""`deedlog gateway`: a proxy between any MCP host and any MCP server, which protects and records the tool calls.

It relays JSON-RPC messages, and reads only those about tools. So each host agrees on a protocol version with the server
itself, and whatever else the two can do passes through. A call goes `host_session`, `call_handler`, `server_call`.
"""

from importlib.util import find_spec as _find_spec

from deedlog.events.errors import MissingExtra as _MissingExtra

# They are looked for, not imported: a host waits for the start, and most gateways never need the MCP package.
if _missing := [name for name in ("cel_expr_python", "jsonschema", "mcp") if _find_spec(name) is None]:
    raise _MissingExtra(
        f"The gateway needs the 'gateway' extra (no module named {_missing[0]!r}). In a clone: pip install '.[gateway]'"
    )
