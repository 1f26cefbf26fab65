"""An MCP server of the oldest protocol version, which starts quickly. It writes each call to a file."""

import json
import os
import signal
import sys

REFUND = {"order": {"type": "integer"}, "cents": {"type": "integer"}, "note": {"type": "string", "default": None}}
TOOLS = [
    {"name": "refund", "inputSchema": {"type": "object", "properties": REFUND, "required": ["order", "cents"]}},
    {"name": "mail", "inputSchema": {"type": "object", "properties": {"to": {"type": "string"}, "cc": {}}}},
    {"name": "look_up", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]


def result_of(method, params):
    if method == "initialize":
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop"}}
    if method == "tools/list":
        return {"tools": TOOLS[1:]} if params.get("cursor") else {"tools": TOOLS[:1], "nextCursor": "more"}
    if method != "tools/call":
        return {"echo": params}
    with open(sys.argv[1], "a") as calls:
        print(json.dumps(params["arguments"]), file=calls)
    if (note := params["arguments"].get("note")) == "kill the gateway":
        os.kill(os.getppid(), signal.SIGKILL)
    if note in ("exit", "kill the gateway"):
        sys.exit(3)
    return {"content": [{"type": "text", "text": json.dumps(dict(os.environ)) if note == "environment" else "done"}]}


if __name__ == "__main__":
    print("A banner, which is no message.", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
