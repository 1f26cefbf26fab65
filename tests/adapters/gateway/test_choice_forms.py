"""Asking in the host how a call in doubt ended, and whether a call is wanted once more."""

import pytest

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.choice_forms import AGAIN, CANNOT_TELL, KEEP, NOT_PERFORMED, PERFORMED
from deedlog.adapters.gateway.tool_results import text_of
from deedlog.testing.mcp_peers import status_of, text_result

REFUND, OTHER = (("refund", {"order": order, "cents": 4800}) for order in (1842, 7))
FAILURE = text_result("No such order\nAllow it?", isError=True)


class Person:
    """Gives these choices in turn, and approves whatever needs that."""

    def __init__(self, *choices):
        self.choices, self.asked = list(choices), []

    def __call__(self, form):
        self.asked.append(form["message"])
        if field := form["requestedSchema"]["properties"].get("choice"):
            assert field["default"] == field["enum"][0] in (CANNOT_TELL, KEEP)
            return {"action": "accept", "content": {"choice": self.choices.pop(0)}}
        return {"action": "accept", "content": {"approve": True}}


@pytest.mark.parametrize(
    ("choice", "statuses", "recorded"),
    [
        (NOT_PERFORMED, ["refused", "performed"], "failed"),
        (PERFORMED, ["replayed", "performed"], "succeeded"),
        (CANNOT_TELL, ["unknown", "blocked"], "unknown"),
        (True, ["unknown", "blocked"], "unknown"),
    ],
)
def test_the_person_says_at_once_what_an_error_means(any_shop, choice, statuses, recorded):
    shop, person = any_shop, Person(choice, CANNOT_TELL)
    shop.answers.append(FAILURE)
    host = shop.host(elicit=person)
    assert [status_of(host.call(*each)) for each in (REFUND, OTHER)] == statuses
    assert (shop.mem.effects()[0].status, len(shop.calls)) == (recorded, 1 + statuses.count("performed"))
    assert "order: 1842" in person.asked[0] and "No such order" in person.asked[0]
    assert "\nAllow it?" not in person.asked[0]


@pytest.mark.parametrize("rules", ["[tools.refund]", ""])
@pytest.mark.parametrize(
    ("choice", "call", "status", "orders"),
    [
        (NOT_PERFORMED, REFUND, "performed", [1842, 1842]),
        (PERFORMED, REFUND, "replayed", [1842]),
        (NOT_PERFORMED, OTHER, "performed", [1842, 7]),
        (PERFORMED, OTHER, "performed", [1842, 7]),
    ],
)
def test_the_next_call_asks_again_and_goes_on(any_shop, rules, choice, call, status, orders):
    shop = any_shop
    shop.answers.append(FAILURE)
    assert status_of(shop.host(rules, Person(CANNOT_TELL)).call(*REFUND)) == "unknown"
    assert status_of(shop.host(rules, Person(choice)).call(*call)) == status
    assert [each["arguments"]["order"] for each in shop.calls] == orders
    assert not any("inputResponses" in each or "requestState" in each for each in shop.calls)


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_a_form_that_is_turned_down_settles_nothing(any_shop, action):
    any_shop.answers.append(FAILURE)
    host = any_shop.host(elicit=lambda _: {"action": action, "content": {"choice": NOT_PERFORMED}})
    assert ([status_of(host.call(*REFUND)) for _ in range(2)], len(any_shop.calls)) == (["unknown"] * 2, 1)


def test_an_answer_does_not_clear_an_attempt_that_was_made_while_the_form_was_open(shop):
    def answer_late(_):
        shop.mem.settle(shop.mem.effects()[0].key, performed=False, by="lee", reason="Checked.")
        shop.host().call(*REFUND)
        return {"action": "accept", "content": {"choice": NOT_PERFORMED}}

    shop.answers += [FAILURE, FAILURE]
    assert status_of(shop.host(elicit=answer_late).call(*REFUND)) == "unknown"
    assert (shop.mem.effects()[0].status, len(shop.calls)) == ("unknown", 2)


@pytest.mark.parametrize(
    ("rules", "answer"),
    [
        ("ask_in_host = false\n[tools.refund]", FAILURE),
        ("[tools.refund]\napproval = {allowed = ['lee']}", FAILURE),
        ("[tools.refund]", jsonrpc.failure(jsonrpc.CONNECTION_CLOSED, "The server has exited")),
    ],
)
def test_where_the_host_is_not_asked_the_person_is_told_the_command(shop, rules, answer):
    shop.answers.append(answer)
    host = shop.host(rules, person := Person())
    if status_of(given := host.call(*REFUND)) == "awaiting_approval":
        shop.mem.approve(shop.mem.approvals()[0].id, by="lee")
        given = host.call(*REFUND)
    assert (status_of(given), person.asked, "deedlog settle --store" in text_of(given)) == ("unknown", [], True)


@pytest.mark.parametrize("rules", ["[tools.refund]", ""])
def test_a_call_that_comes_back_after_another_is_made_if_the_person_wants_that(any_shop, rules):
    host = any_shop.host(rules, Person(KEEP, AGAIN))
    statuses = [status_of(host.call(*each)) for each in (REFUND, OTHER, REFUND, REFUND, REFUND)]
    assert statuses == ["performed", "performed", "replayed", "performed", "replayed"]
    assert [each["arguments"]["order"] for each in any_shop.calls] == [1842, 7, 1842]


def test_a_retry_troubles_nobody_and_the_model_is_told_how_to_repeat(stored_shop):
    shop, person = stored_shop, Person(AGAIN)
    first = shop.host(elicit=person)
    first.call(*REFUND), first.call(*REFUND), first.close()
    retry = (host := shop.host(elicit=person)).call(*REFUND)
    assert (status_of(retry), "asked to confirm" in text_of(retry), person.asked) == ("replayed", True, [])
    assert (status_of(host.call(*REFUND)), len(shop.calls)) == ("performed", 2)


def test_nobody_is_offered_to_repeat_a_call_that_has_a_key(shop):
    host = shop.host("[tools.refund]\nkey = '{order}'", person := Person())
    assert [status_of(host.call(*each)) for each in (REFUND, OTHER, REFUND)][2:] == ["replayed"] and not person.asked
