import pytest

import deedlog
from tests.support.processes import command, command_json
from tests.support.world import ask


@pytest.fixture(autouse=True)
def _three_refunds(sqlite_place, clock, billing, monkeypatch):
    monkeypatch.setenv("DEEDLOG_STORE", str(sqlite_place.location))
    with deedlog.open(sqlite_place.location, clock=clock) as mem:
        for order, user in enumerate(["ann", "bob", "ann"]):
            asked = ask(mem.run(f"r{order}", user=user), billing.refund(approval=True), order=order)
            clock.advance(days=1)
        mem.approve(asked, by="lead")


def orders(items):
    return [each["arguments"]["order"] for each in items]


def test_a_list_is_filtered_and_paged():
    assert orders(command_json("list", "effects", "--user", "ann", "--tool", "refund")) == [0, 2]
    assert orders(command_json("list", "approvals", "--since", "2026-03-02T00:00Z")) == [1]
    assert orders(command_json("list", "approvals", "--status", "all", "--approver", "lead")) == [2]
    last = command_json("list", "effects", "-n", 2, "--from-end", "--total")
    assert (orders(last["items"]), last["total"], last["next"]) == ([1, 2], 3, None)
    assert orders(command_json("list", "effects", "--before", last["previous"])["items"]) == [0]
    cursor = command("list", "runs", "-n", 2, "--page").stdout.partition("Newer: --after ")[2].strip()
    assert [each["id"] for each in command_json("list", "runs", "--after", cursor)["items"]] == ["r2"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("conversations --tool refund", "does not take --tool. It takes: --user, --since"),
        ("replies --from-end", "does not take --from-end"),
        ("tenants --user ann", "does not take --user"),
        ("runs --since yesterday", "is not a time like"),
        ("runs --after nonsense", "The cursor is not from this query"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(words, complaint):
    assert complaint in command("list", *words.split(), status=2).stderr
