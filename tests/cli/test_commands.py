"""The commands as a user runs them: in a process of their own, on each store."""

import json
import os
import subprocess
import sys

import pytest

import deedlog
from tests.support.processes import command, command_json
from tests.support.world import KEY, ask, said, time_out

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_the_store(store, monkeypatch, tmp_path):
    monkeypatch.setenv("DEEDLOG_STORE", store)
    monkeypatch.chdir(tmp_path)


def test_the_demo_and_the_commands_that_it_suggests():
    printed = command("demo").stdout
    assert "Refunds at billing: 1. Ticket: refunded." in printed
    suggested = [line.split("#")[0].split("deedlog ", 1)[1].split() for line in printed.splitlines() if "  # " in line]
    assert len(suggested) == 6
    assert all(command(*arguments).stdout for arguments in suggested)

    views = command_json("replay", "--at", 9)["views"]
    assert (views["execution"]["effects"][0]["status"], views["business"]["records"][0]["status"]) == (
        "started",
        "pending",
    )
    assert "started -> succeeded" in command("diff", 9).stdout
    assert command_json("replay", "--at", "2000-01-01")["seq"] == 0
    assert command_json("show", "record", "ns-order-1842")["receipts"][0]["id"] == "re_1"
    assert [each["matches_live"] for each in command_json("rebuild")] == [True] * 3
    assert command_json("reconcile", status=1)["status"] == "unknown"
    assert command_json("doctor")["view_lag"] == {"conversation": 0, "execution": 0, "business": 0}
    assert "empty store" in command("demo", status=2).stderr


def test_approving_denying_and_settling(store, billing):
    refund = billing.refund(deedlog.Provider("billing"), approval=True)
    with deedlog.open(store) as mem:
        first, second = ask(mem.run("r"), refund), ask(mem.run("r"), refund, 1200, order=2)
        assert [each["id"] for each in command_json("approvals")] == [first, second]
        assert '"cents": 4800' in command("approve", first, "--by", "reviewer").stdout
        assert command_json("deny", second, "--reason", "no")["status"] == "denied"
        assert "already denied" in command("approve", second, status=1).stderr
        time_out(mem.run("r"), refund, billing, "after")
        assert command_json("doctor", status=1)["unknown_effects"] == 1
        assert [each["key"] for each in command_json("list", "effects", "--status", "unknown")] == [KEY]
        command("settle", KEY, "--performed", status=2)
        command("settle", KEY, "--performed", "--reason", "on the statement", "--result", '{"id": "x"}')
        assert (mem.run("r").call(refund, order=1842, cents=4800), billing.paid) == ({"id": "x"}, [4800])


def test_the_app_gives_providers_and_views(mem, tmp_path):
    (tmp_path / "shop.py").write_text(
        "import deedlog\n"
        "print('noise')\n"
        "app = [\n"
        "    deedlog.Provider('billing', listing=lambda since: [deedlog.Receipt('k', 're_1')]),\n"
        "    deedlog.View('types', key=lambda event: event.type, fold=lambda n, event: n + 1, initial=0),\n"
        "]\n"
    )
    (standing,) = command_json("reconcile", "--app", "shop:app", "--repair", status=1)["findings"]
    command("acknowledge", standing["id"], "--reason", "done by hand")
    assert "[acknowledged] unapproved_effect" in command("reconcile", "--app", "shop:app").stdout
    assert command_json("list", "types", "--app", "shop:app") == {"receipt.found": 1, "finding.acknowledged": 1}
    for wrong in ("shop", "shop:nope", "nope:app", "shop:__name__"):
        assert "--app" in command("reconcile", "--app", wrong, status=2).stderr


def test_verify_names_the_first_bad_event(place, mem):
    mem.conversation("c").extend(map(said, "abc"))
    anchor = command("verify").stdout.split("Anchor: ")[1].strip()
    command("verify", "--anchor", anchor)
    place.tamper("UPDATE events SET time_us = 0 WHERE seq = 2")
    assert "first bad sequence number is 2" in command("verify", status=1).stdout


def test_log_follows(mem):
    mem.conversation("c").extend(map(said, "ab"))
    arguments = [sys.executable, "-m", "deedlog", "log", "--follow", "--last", "1", "--conversation", "c", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["seq"] == 2
            mem.conversation("other").append(said("no"))
            mem.conversation("c").append(said("live"))
            assert json.loads(follower.stdout.readline())["body"]["message"] == said("live")
        finally:
            follower.kill()


def test_copy(mem, store, tmp_path):
    mem.conversation("c").append(said("hi"))
    assert command_json("copy", store, "other")[0]["link"] == command_json("verify", "--store", "other")["link"]


def test_reading_creates_no_store(store):
    for arguments in (["list"], ["verify"], ["export"], ["rebuild"], ["reconcile", "--repair"], ["approve", "ap-1-0"]):
        assert "no store" in command(*arguments, status=2).stderr
    assert deedlog.tenants(store) == [] and not os.path.exists(store)


def test_forks_contexts_and_why(mem, billing):
    chat = mem.conversation("c")
    chat.extend([said("I am allergic to nuts"), said("Noted " * 50, "assistant"), said("Order lunch")])
    recorded = chat.context(20).seq
    mem.run("r").call(billing.refund(), order=1842, cents=4800)
    command("fork", "c", "other", "--at", 1)
    mem.conversation("other").append(said("Order dinner"))
    assert command("tree", "other").stdout.splitlines() == ["c  (3 messages)", "  other  (from 1, then 1 message)  <-"]
    assert any("Noted" in line and "dinner" in line for line in command("compare", "c", "other").stdout.splitlines())
    assert (
        command_json("context", "c")["messages"]
        == command_json("context", "c", recorded)["messages"]
        == [said("Order lunch")]
    )
    assert command("why", "ALLERGIC to").stdout.startswith("LEFT OUT")
    assert [command_json("why", *each)["verdict"] for each in ([3], [KEY], ["--key", "nope"], ["--text", "3"])] == [
        "had_it", "unknown", "never_stored", "never_stored",
    ]  # fmt: skip
    assert "no recorded context" in command("context", "other", status=2).stderr
