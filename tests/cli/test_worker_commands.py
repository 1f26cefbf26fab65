"""The worker and the commands around it, as real processes."""

import signal
import subprocess
import sys

import pytest

import deedlog
from tests.support.postgres import until
from tests.support.processes import command, command_json

APP = """
import os, pathlib, time
import deedlog

bank = deedlog.Provider("bank")

def note(line):
    with open("bank.txt", "a") as file:
        print(line, file=file)

@deedlog.effect(bank, key="back-{order}")
def take_back(order, cents):
    note(f"back {cents}")

@deedlog.effect(
    bank, key="refund-{order}", undo=take_back, approval=deedlog.Approval(approvers=2, editable=["cents"]),
    caps=[deedlog.Cap(10_000, of="cents", per="user")],
)
def refund(order, cents):
    note(f"paid {cents}")
    return cents

@deedlog.workflow
def cancel(run, order):
    return run.call(refund, order=order, cents=4800)

@deedlog.workflow
def slow(run):
    note("begun")
    while not os.path.exists("go-on"):
        time.sleep(0.01)
    return "drained"

app = [bank, cancel, slow]
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch, store):
    (tmp_path / "desk_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEDLOG_STORE", str(store))
    monkeypatch.setenv("DEEDLOG_APP", "desk_app:app")
    deedlog.open(store).close()


def test_a_refund_is_started_approved_paused_paid_and_undone(tmp_path):
    assert "missing a required argument" in command("start", "cancel", "r", status=2).stderr
    command("start", "cancel", "r", "--arguments", '{"order": 1}', "--user", "ann")
    assert "waits for approval" in command("worker", "--once").stderr
    (approval,) = (each["id"] for each in command_json("approvals"))
    assert "waits for 1 more" in command("approve", approval, "--by", "a", "--arguments", '{"cents": 3000}').stdout
    assert "Granted by a and b" in command("approve", approval, "--by", "b").stdout
    assert "Nothing has changed" in command("approve", approval, "--by", "c").stdout
    assert "the tool refund" in command("pause", "--tool", "refund", "--by", "ops").stdout
    assert "has paused" in command("worker", "--once").stderr
    assert "the tool refund" in command("resume", "--by", "ops", status=1).stdout
    command("resume", "--tool", "refund", "--by", "ops")
    assert command_json("worker", "--once") == {"tries": 1}
    assert [(each["user"], each["spent"], each["left"]) for each in command_json("caps")["caps"]] == [
        ("ann", "3000", "7000")
    ]
    assert command_json("undo", "r")["undone"] == ["refund-1"]
    assert (tmp_path / "bank.txt").read_text().splitlines() == ["paid 3000", "back 3000"]
    assert "back-1 is reversed" in command("receipt", "back-1", "x_1", "--status", "failed", "--by", "ops").stdout
    assert "no run" in command("cancel", "typo", status=2).stderr


def test_sigterm_drains_the_worker(tmp_path, store):
    command("start", "slow", "r")
    with subprocess.Popen([sys.executable, "-m", "deedlog", "worker"], stdout=subprocess.PIPE, text=True) as worker:
        try:
            until((tmp_path / "bank.txt").exists)
            worker.send_signal(signal.SIGTERM)
            (tmp_path / "go-on").touch()
            assert (worker.communicate(timeout=60)[0], worker.returncode) == ("The worker took up 1 run.\n", 0)
        finally:
            worker.kill()
    with deedlog.open(store) as mem:
        assert mem.run("r").result() == "drained"
