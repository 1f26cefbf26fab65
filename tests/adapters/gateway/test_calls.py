"""Which calls are the same, what counts as a success, and what is recorded."""

import threading
from hashlib import sha256

import pytest

import deedlog
from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.host_request import HostRequest
from deedlog.adapters.gateway.tool_results import text_of
from deedlog.storage.writer import Writer
from deedlog.testing.mcp_peers import status_of, text_result

REFUND = ("refund", {"order": 1842, "cents": 4800})
SECRET = "ghp_" + sha256(b"seed").hexdigest()[:36]
QUESTION = {"method": "elicitation/create", "params": {"message": "Which card?"}}
ASKS = {"result": {"resultType": "input_required", "inputRequests": {"card": QUESTION}, "requestState": "theirs"}}


def start_refund(host):
    return host.start("tools/call", name=REFUND[0], arguments=REFUND[1])


def hold_next_call(shop):
    """Gives an event that the call sets once it has begun, and one that lets it end."""
    begun, go_on = threading.Event(), threading.Event()
    shop.answers.append(lambda: (begun.set(), go_on.wait(30), text_result("late"))[2])
    return begun, go_on


def test_the_same_call_is_one_through_a_restart_and_a_new_one_after_the_window(stored_shop, clock):
    shop = stored_shop
    first = shop.host()
    assert status_of(first.call(*REFUND)) == "performed"
    first.close()
    clock.advance(minutes=9)
    host = shop.host()
    again = host.call("refund", {"cents": 4800.0, "order": 1842})
    assert (status_of(again), text_of(again).split("\n")[0], len(shop.calls)) == ("replayed", "done 1", 1)
    assert "was not done again" in text_of(again) and "from 2026-03-01 09:10:01 UTC" in text_of(again)
    clock.advance(minutes=1)
    assert [status_of(host.call(*REFUND)) for _ in range(2)] == ["performed", "replayed"]
    assert status_of(shop.host(user="bob").call(*REFUND)) == "performed"


def test_a_result_that_the_host_never_got_is_kept_for_it_however_late_it_asks(shop, clock):
    (begun, go_on), host = hold_next_call(shop), shop.host('[tools.refund]\nwait = "0s"')
    id, _ = start_refund(host)
    begun.wait(30)
    host.requests.cancel(id, "Timed out.")
    assert status_of(host.call(*REFUND)) == "in_progress"
    go_on.set(), host.close(), clock.advance(days=30)
    assert jsonrpc.CANCELLED not in [each.get("method") for each in shop.server.received]
    late = (host := shop.host()).call(*REFUND)
    assert (status_of(late), text_of(late)[:4], len(shop.calls)) == ("replayed", "late", 1)
    host.close(), clock.advance(minutes=10)
    assert status_of(shop.host().call(*REFUND)) == "performed"


@pytest.mark.parametrize(
    ("rules", "statuses"), [("[tools.refund]\nlease = '0s'", ["unknown"]), ("[tools.refund]\nread_only = true", [])]
)
def test_a_cancellation_reaches_the_server_once_the_outcome_is_given_up(shop, rules, statuses):
    (begun, go_on), host = hold_next_call(shop), shop.host(rules)
    id, _ = start_refund(host)
    begun.wait(30)
    host.requests.cancel(id, "Stop.")
    host.close(), go_on.set()
    call, cancelled = shop.server.received[-2:]
    assert (cancelled["method"], cancelled["params"]["requestId"]) == (jsonrpc.CANCELLED, call["id"])
    assert [each.status for each in shop.mem.effects()] == statuses


def test_without_a_window_each_answered_call_is_new_and_a_key_holds_all_the_same(shop):
    host = shop.host("same_call_within = '0s'\n[tools.mail]\n[tools.refund]\nkey = '{user}-{order}'")
    assert [status_of(host.call("mail", {"to": "a"})) for _ in range(20)] == ["performed"] * 20
    assert [status_of(host.call(*REFUND)) for _ in range(2)] == ["performed", "replayed"]
    assert shop.calls[-1]["_meta"] == {"deedlog/key": "ann-1842"}


def test_a_host_may_name_its_turns_and_conversations(shop):
    host = shop.host()
    named = [{"deedlog/turn": turn, "deedlog/conversation": chat} for turn, chat in ("1a", "1a", "2a", "1b")]
    assert [status_of(host.call(*REFUND, _meta=each))[0] for each in named] == ["p", "r", "p", "p"]
    assert status_of(shop.host(user="bob").call(*REFUND, _meta=named[0])) == "refused"
    assert [each.conversation for each in shop.mem.effects()] == ["a", "a", "b"]


@pytest.mark.parametrize(
    "answer",
    [
        text_result("Timed out", isError=True),
        jsonrpc.failure(-32603, "Timed out"),
        jsonrpc.failure(-32602, "Timed out"),
        text_result("Timed out", resultType="task"),
        {"result": None},
    ],
)
def test_what_is_no_success_is_unknown_until_a_person_settles_it(shop, clock, answer):
    shop.answers.append(answer)
    first = shop.host().call(*REFUND)
    assert "may or may not" in text_of(first) and "Do not retry" in text_of(first) and text_of(answer) in text_of(first)
    clock.advance(days=9)
    host = shop.host()
    later = [host.call(*REFUND), host.call("refund", {"order": 1842, "cents": 4799})]
    assert ([status_of(each) for each in (first, *later)], len(shop.calls)) == (["unknown", "unknown", "blocked"], 1)
    shop.mem.settle(first["result"]["_meta"]["deedlog/key"], performed=True, by="lee", reason="It was paid.")
    assert (text_of(host.call(*REFUND)).split("\n")[0], len(shop.calls)) == ("It was performed.", 1)


@pytest.mark.parametrize(("result", "structured"), [("re_1", {"result": "re_1"}), (None, None)])
def test_a_settled_result_is_given_in_a_form_that_the_host_accepts(shop, result, structured):
    shop.tool("refund")["outputSchema"] = {"properties": {"result": {"type": "string"}}, "required": ["result"]}
    shop.answers.append(text_result("Timed out", isError=True))
    (host := shop.host()).call(*REFUND)
    shop.mem.settle(shop.mem.effects()[0].key, performed=True, by="lee", reason="It was paid.", result=result)
    given = host.call(*REFUND)["result"]
    assert (given.get("structuredContent"), given.get("isError", False)) == (structured, structured is None)


@pytest.mark.parametrize(
    ("vouched", "answer", "status"),
    [
        ("['declined']", text_result("Card declined", isError=True), "failed"),
        ("['declined']", jsonrpc.failure(-32603, "Card declined"), "failed"),
        ("['declined']", text_result("Timed out", isError=True), "unknown"),
        ("['declined']", text_result("Nothing was declined"), "succeeded"),
        ("true", text_result("Anything", isError=True), "failed"),
        ("true", jsonrpc.failure(-32603, "Internal error"), "unknown"),
        ("['server']", jsonrpc.failure(jsonrpc.CONNECTION_CLOSED, "The server has exited"), "unknown"),
        ("false", jsonrpc.failure(-32042, "Sign in first"), "failed"),
    ],
)
def test_only_an_error_that_is_vouched_for_is_certain(shop, vouched, answer, status):
    shop.answers.append(answer)
    given = shop.host(f"[tools.refund]\nnot_performed = {vouched}").call(*REFUND)
    assert (shop.mem.effects()[0].status, text_of(answer) in text_of(given)) == (status, True)
    assert ("error" in given) == (vouched == "false")


@pytest.mark.parametrize(
    "arguments",
    [
        {"order": "1842 ", "cents": 1},
        {"order": 1, "cents": 1, "Cents": 9999},
        {"order": 1},
        {"order": 1, "cents": 2**70},
    ],
)
def test_arguments_that_the_rule_could_misjudge_never_reach_the_server(shop, arguments):
    answer = shop.host("[tools.refund]\napproval = 'cents > 5000'").call("refund", arguments)
    assert (status_of(answer), shop.calls, shop.mem.approvals()) == ("refused", [], [])


def test_a_condition_takes_a_whole_number_that_is_written_with_a_point(shop):
    host = shop.host("[tools.refund]\napproval = 'cents > 5000'")
    answers = [host.call("refund", {"order": 1, "cents": each}) for each in (5000.0, 5001.0)]
    assert list(map(status_of, answers)) == ["performed", "awaiting_approval"]


def test_a_host_waits_for_four_commits_and_the_calls_run_is_ended_after_that(shop, monkeypatch):
    commits, at_reply, commit, reply = [], [], Writer.commit, HostRequest.reply
    (host := shop.host()).call("refund", {"order": 1, "cents": 1}), host.close()
    host = shop.host()
    monkeypatch.setattr(Writer, "commit", lambda *given, **more: commits.append(1) or commit(*given, **more))
    monkeypatch.setattr(HostRequest, "reply", lambda *given: at_reply.append(len(commits)) or reply(*given))
    host.call(*REFUND), host.close()
    assert (at_reply, [each.status for each in shop.mem.runs()]) == ([4], ["completed"] * 2)


def test_a_condition_that_fails_lets_nothing_through(shop):
    host = shop.host("[tools.mail]\napproval = 'cc == \"boss\"'")
    assert "approval rule of mail failed" in text_of(host.call("mail", {"to": "a"}))
    assert (status_of(host.call("mail", {"cc": "me"})), len(shop.calls)) == ("performed", 1)


def test_a_call_that_the_gateway_cannot_place_is_not_passed_on(shop):
    host = shop.host()
    host.transport.send(jsonrpc.notification("tools/call", {"name": "refund", "arguments": REFUND[1]}))
    answers = [host.call("Refund", REFUND[1]), host.call("refund", [1]), host.call(None, {})]
    assert ([each["error"]["code"] for each in answers], shop.calls) == ([jsonrpc.INVALID_PARAMS] * 3, [])


def test_the_servers_own_questions_are_part_of_one_attempt(shop):
    shop.has_envelope = True
    shop.answers += [ASKS, ASKS]
    answer = shop.host(elicit=lambda _: {"action": "accept"}).call(*REFUND)
    assert (text_of(answer), answer["result"]["resultType"], len(shop.mem.effects()[0].attempts)) == (
        "done 3",
        "complete",
        1,
    )
    assert [each.get("requestState") for each in shop.calls] == [None, "theirs", "theirs"]
    assert shop.calls[-1]["inputResponses"] == {"card": {"action": "accept"}}


def test_a_question_of_the_servers_that_is_never_answered_leaves_the_outcome_unknown(shop):
    shop.has_envelope = True
    shop.answers.append(ASKS)
    state = (host := shop.host("[tools.refund]\n[tools.mail]")).call(*REFUND)["result"]["requestState"]
    assert status_of(host.call("mail", {}, requestState=state)) == "performed"
    host.close()
    assert ([each.status for each in shop.mem.effects()], "requestState" in shop.calls[1]) == (
        ["unknown", "succeeded"],
        False,
    )


def test_a_protected_tool_is_not_run_as_the_hosts_task(shop):
    for name in ("refund", "look_up"):
        shop.tool(name)["execution"] = {"taskSupport": "required"}
    shop.answers.append({"result": {"task": {"taskId": "t1"}}})
    listed = (host := shop.host()).request("tools/list")["result"]["tools"]
    assert [each.get("execution") for each in listed] == [{}, None, {"taskSupport": "required"}]
    assert status_of(host.call(*REFUND)) == "performed"
    assert (shop.server.received[-1]["method"], shop.server.received[-1]["params"]) == (
        "tasks/result",
        {"taskId": "t1"},
    )


def test_every_call_is_recorded_for_the_console_and_recall_with_secrets_masked(stored_shop):
    shop, image = stored_shop, {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    shop.answers += [text_result(f"The aardvark has the key {SECRET}"), {"result": {"content": [image]}}]
    host = shop.host()
    assert SECRET in text_of(host.call("look_up", {"password": "hunter2-Xy9", "what": f"Zürich\n{SECRET}"}))
    assert host.call(*REFUND)["result"]["content"] == [image] == host.call(*REFUND)["result"]["content"][:1]
    host.call("mail", {}), host.call("nothing", {})
    chat = shop.mem.conversation("mcp:shop:ann", user="ann")
    assert [each.tool for each in chat.tool_calls()] == ["look_up", "refund", "refund", "mail", "nothing"]
    results = [each["content"] for each in chat.messages() if each["role"] == "tool"]
    assert (results[1], "waits" in results[3], results[4]) == ("[image image/png]", True, "Unknown tool: nothing")
    assert SECRET not in str(chat.messages()) and "hunter2" not in str(chat.messages())
    assert "aardvark" in shop.mem.recall("aardvark", user="ann").hits[0].text
    assert shop.calls[1]["arguments"] == REFUND[1]


def test_a_call_that_cannot_be_recorded_is_not_made(shop, monkeypatch):
    host = shop.host()

    def fail(*_):
        raise deedlog.StoreFull("The disk is full.")

    monkeypatch.setattr("deedlog.storage.writer.Writer.commit", fail)
    assert ([status_of(host.call(*each)) for each in (REFUND, ("look_up", {}))], shop.calls) == (
        ["unavailable"] * 2,
        [],
    )
