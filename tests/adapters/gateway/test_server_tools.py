from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.server_tools import describe_server


class EnvelopeServer:
    """It knows no handshake, and lists one name twice."""

    def __init__(self, on_message, _on_end):
        self.say = on_message

    def send(self, request):
        results = {
            "server/discover": {"_meta": {"io.modelcontextprotocol/serverInfo": {"name": "new"}}},
            "tools/list": {"tools": [{"name": "pay"}, {"name": "pay", "annotations": {"readOnlyHint": True}}, 7]},
        }
        is_known = jsonrpc.envelope_of(request["params"])
        body = {"result": results[request["method"]]} if is_known else jsonrpc.failure(-32022, "Unsupported version")
        self.say(jsonrpc.response(request["id"], body))

    def close(self):
        pass


def test_a_server_that_makes_no_handshake_is_described_too():
    server = describe_server(EnvelopeServer)
    assert (server.name, list(server.tools), server.tools["pay"].is_read_only) == ("new", ["pay"], False)
