"""Asking in the host or the console, and what a changed tool does to an approval."""

import pytest

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.tool_results import text_of
from deedlog.testing.mcp_peers import status_of

REFUND = ("refund", {"order": 1842, "cents": 4800})
ASKING = "[tools.refund]\nmoney = {of = 'cents', currency = 'USD'}\napproval = {editable = ['cents']}"
YES = {"action": "accept", "content": {"approve": True}}


def statuses(shop):
    return [each.status for each in shop.mem.approvals(None)]


def change(shop):
    shop.tool("refund")["inputSchema"]["properties"]["cents"]["description"] = "Now in dollars."


def test_a_tool_without_a_rule_waits_in_the_console_and_the_next_call_performs_it(shop, clock):
    waiting = shop.host("").call(*REFUND)
    (approval,) = shop.mem.approvals()
    assert (status_of(waiting), approval.id in text_of(waiting), shop.calls) == ("awaiting_approval", True, [])
    clock.advance(days=2), shop.mem.approve(approval.id, by="lee")
    host = shop.host("")
    assert ([status_of(host.call(*REFUND)) for _ in range(2)], len(shop.calls)) == (["performed", "replayed"], 1)
    clock.advance(hours=1)
    assert status_of(host.call(*REFUND)) == "awaiting_approval"


@pytest.mark.parametrize(
    ("answer", "status", "paid"),
    [
        (YES, "granted", [4800]),
        ({"action": "accept", "content": {"approve": True, "cents": 3000}}, "granted", [3000]),
        ({"action": "accept", "content": {"approve": True, "order": 7}}, "waiting", []),
        ({"action": "accept", "content": {"approve": True, "cents": -1}}, "waiting", []),
        ({"action": "accept", "content": {"approve": False}}, "denied", []),
        ({"action": "decline"}, "denied", []),
        ({"action": "accept", "content": {"approve": "yes"}}, "waiting", []),
        ({"action": "accept"}, "waiting", []),
        ({"action": "cancel"}, "waiting", []),
    ],
)
def test_the_person_is_asked_once_in_the_host(any_shop, answer, status, paid):
    shop, forms = any_shop, []
    shop.host(ASKING, lambda form: forms.append(form) or answer).call(
        "refund", REFUND[1] | {"note": "a\ncents: 1\u202e"}
    )
    assert [(each["arguments"]["order"], each["arguments"]["cents"]) for each in shop.calls] == [
        (1842, each) for each in paid
    ]
    assert (statuses(shop), shop.mem.approvals(None)[0].by) == ([status], None if status == "waiting" else "ann")
    (form,) = forms
    assert {'note: "a\\ncents: 1\\u202e"', "cents: 4800", "That is 48.00 USD."} < set(form["message"].split("\n"))
    assert list(form["requestedSchema"]["properties"]) == ["approve", "cents"]


@pytest.mark.parametrize(
    "rules",
    [f"[tools.refund.approval]\n{each}" for each in ("approvers = 2", "allowed = ['ann']", "exclude_requester = true")]
    + ["ask_in_host = false"],
)
def test_the_host_is_not_asked_where_it_matters_who_answers(any_shop, rules):
    answer = any_shop.host(rules, lambda _: YES).call(*REFUND)
    assert (status_of(answer), any_shop.mem.approvals()[0].decisions) == ("awaiting_approval", ())


def test_an_answer_counts_only_for_the_question_that_was_put(shop):
    shop.has_envelope, other = True, {"order": 7, "cents": 999_999}
    host = shop.host(ASKING, lambda _: {"action": "cancel"})
    asked = host.request("tools/call", name="refund", arguments=REFUND[1])["result"]
    answered = {"inputResponses": dict.fromkeys(asked["inputRequests"], YES), "requestState": asked["requestState"]}
    host.call("refund", other), host.call("refund", other, **answered)
    host.call(*REFUND, **answered | {"requestState": "deedlog-made-up"})
    assert (shop.calls, statuses(shop)) == ([], ["waiting", "waiting"])
    assert status_of(shop.host(ASKING, lambda _: 1 / 0).call(*REFUND, **answered)) == "performed"


def test_a_no_in_the_host_holds_against_a_yes_that_came_meanwhile(any_shop):
    def decline(_):
        any_shop.mem.approve(any_shop.mem.approvals()[0].id, by="lee")
        return {"action": "decline"}

    assert (status_of(any_shop.host(ASKING, decline).call(*REFUND)), any_shop.calls) == ("refused", [])


@pytest.mark.parametrize("is_granted", [False, True])
@pytest.mark.parametrize("noticed_by", ["restart", "notification", "listing", "call"])
def test_a_changed_tool_voids_its_unused_approvals(shop, is_granted, noticed_by):
    host = shop.host(ASKING)
    host.call(*REFUND), host.call("mail", {})
    if is_granted:
        shop.mem.approve(shop.mem.approvals()[0].id, by="lee")
    change(shop)
    if noticed_by == "restart":
        shop.gateway(ASKING)
    elif noticed_by == "notification":
        shop.server.connections[-1].say(changed := jsonrpc.notification("notifications/tools/list_changed", {}))
        host.close()
        assert host.notifications == [changed]
    else:
        host.request("tools/list") if noticed_by == "listing" else host.call(*REFUND)
    assert statuses(shop)[:2] == ["withdrawn", "waiting"]
    host = shop.host(ASKING)
    assert (status_of(host.call(*REFUND)), shop.calls) == ("awaiting_approval", [])
    shop.mem.approve(shop.mem.approvals(tool="refund")[0].id, by="lee")
    assert status_of(host.call(*REFUND)) == "performed"


def test_a_tool_that_changes_while_its_form_is_open_is_asked_for_anew(any_shop):
    answer = any_shop.host(ASKING, lambda _: change(any_shop) or YES).call(*REFUND)
    assert (status_of(answer), statuses(any_shop), any_shop.calls) == (
        "awaiting_approval",
        ["withdrawn", "waiting"],
        [],
    )


def test_another_servers_approvals_are_left_alone(shop):
    shop.host(ASKING).call(*REFUND)
    shop.server.name = "other"
    change(shop), shop.gateway(ASKING)
    assert statuses(shop) == ["waiting"]


def test_a_tool_with_a_rule_is_not_freed_by_the_server(shop):
    host = shop.host(ASKING)
    shop.tool("refund")["annotations"] = {"readOnlyHint": True}
    shop.tool("look_up")["annotations"] = {"readOnlyHint": "true"}
    host.request("tools/list")
    assert [status_of(host.call(*each)) for each in (REFUND, ("look_up", {}))] == ["awaiting_approval"] * 2


def test_a_tool_that_its_rule_no_longer_fits_is_refused(shop):
    host = shop.host(ASKING)
    shop.tool("refund")["inputSchema"] = {"type": "object", "properties": {"dollars": {}}}
    answer = host.call("refund", {"dollars": 48})
    assert (status_of(answer), "line 2" in text_of(answer), shop.calls) == ("refused", True, [])
