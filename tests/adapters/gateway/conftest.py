import copy
from contextlib import ExitStack, closing
from functools import partial

import pytest
from msgspec.structs import replace

from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.rules_file import read_rules
from deedlog.adapters.gateway.server_tools import describe_server
from deedlog.testing.mcp_peers import GatewayConnection, LocalHost, LocalServer, text_result
from tests.adapters.gateway.line_server import TOOLS


class Shop:
    """A server, and gateways in front of it. `answers` are given to the next calls in place of the usual."""

    def __init__(self, mem, folder, stack, has_envelope):
        self.mem, self._folder, self._stack, self.has_envelope = mem, folder, stack, has_envelope
        self.server = LocalServer(copy.deepcopy(TOOLS), self._call, "shop")
        self.calls, self.answers, self.address = [], [], None

    def gateway(self, rules="[tools.refund]"):
        (file := self._folder / "rules.toml").write_text(rules)
        read, described = read_rules(file), replace(describe_server(self.server.connect), address=self.address)
        read.check({name: tool.schema for name, tool in described.tools.items()})
        return self._stack.enter_context(closing(Gateway(self.mem, read, self.server.connect, described)))

    def host(self, rules="[tools.refund]", elicit=None, user="ann"):
        """A host with a gateway of its own, as after a restart."""
        connect = partial(GatewayConnection, self.gateway(rules), user)
        return self._stack.enter_context(closing(LocalHost(connect, elicit, has_envelope=self.has_envelope)))

    def tool(self, name):
        return next(each for each in self.server.tools if each["name"] == name)

    def _call(self, params):
        self.calls.append(params)
        answer = self.answers.pop(0) if self.answers else text_result(f"done {len(self.calls)}")
        return answer() if callable(answer) else answer


@pytest.fixture
def shop(in_memory, tmp_path):
    with ExitStack() as stack:
        yield Shop(in_memory, tmp_path, stack, False)


@pytest.fixture(params=["handshake", "envelope"])
def any_shop(shop, request):
    shop.has_envelope = request.param == "envelope"
    return shop


@pytest.fixture
def stored_shop(mem, tmp_path):
    with ExitStack() as stack:
        yield Shop(mem, tmp_path, stack, False)
