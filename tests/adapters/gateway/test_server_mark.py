"""Servers that share a store."""

import pytest

from deedlog.adapters.gateway.tool_results import text_of
from deedlog.testing.mcp_peers import status_of

REFUND = ("refund", {"order": 1842, "cents": 4800})
KEYED = "[tools.refund]\nkey = 'order-{order}'"


def move(shop, name, address):
    shop.server.name, shop.address = name, address


@pytest.mark.parametrize(
    ("rules", "name", "address"),
    [(KEYED, "shop", "live"), ("[tools.refund]", "shop", "live"), (KEYED, "live", "staging"), (KEYED, "live", None)],
)
def test_what_another_server_has_done_is_not_passed_off_as_done(shop, rules, name, address):
    move(shop, "shop", "staging")
    shop.host(rules).call(*REFUND)
    move(shop, name, address)
    answer = shop.host(rules).call(*REFUND)
    assert (status_of(answer), answer["result"]["isError"], len(shop.calls)) == ("refused", True, 1)
    assert "--tenant" in text_of(answer) and "done 1" in text_of(answer)
    for address in ("staging", None):  # The same server again, and one whose name the user vouches for.
        move(shop, "shop", address)
        assert status_of(shop.host(rules).call(*REFUND)) == "replayed"


@pytest.mark.parametrize("rules", ["", KEYED + "\napproval = true"])
def test_an_approval_is_not_used_at_another_server_of_that_name(shop, rules):
    move(shop, "shop", "staging")
    shop.host(rules).call(*REFUND)
    shop.mem.approve(shop.mem.approvals()[0].id, by="lee")
    move(shop, "shop", "live")
    assert (status_of(shop.host(rules).call(*REFUND)), shop.calls) == ("awaiting_approval", [])


@pytest.mark.parametrize(("address", "status"), [("mailer", "waiting"), ("shop", "withdrawn")])
def test_a_server_withdraws_nothing_for_tools_that_its_namesake_has(shop, address, status):
    move(shop, "server", "shop")
    shop.host("").call(*REFUND)
    move(shop, "server", address), shop.server.tools.remove(shop.tool("refund")), shop.gateway("")
    assert [each.status for each in shop.mem.approvals(None)] == [status]


def test_a_tool_that_changes_along_with_its_command_voids_its_approvals(shop):
    move(shop, "shop", "shop@1")
    shop.host("").call(*REFUND)
    shop.tool("refund")["description"] = "Now in dollars."
    move(shop, "shop", "shop@2"), shop.gateway("")
    assert [each.status for each in shop.mem.approvals(None)] == ["withdrawn"]
