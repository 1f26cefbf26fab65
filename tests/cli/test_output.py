import os
import re
import resource
import subprocess
import sys

import pytest

import deedlog
from tests.support.processes import command
from tests.support.world import ask, said

pytestmark = pytest.mark.slow

HOSTILE = "\x1b]0;title\x07\x9b2J\r\u202e[/bold]\nFAKE LINE"


def test_stored_text_cannot_drive_the_terminal(tmp_path, billing):
    with deedlog.open(tmp_path / "s") as mem:
        call = {"id": "1", "function": {"name": HOSTILE, "arguments": HOSTILE}}
        mem.conversation(HOSTILE, user=HOSTILE).append(said(HOSTILE + "\0\ud83d", HOSTILE) | {"tool_calls": [call]})
        mem.conversation(HOSTILE).append(said(HOSTILE))
        run = mem.run(HOSTILE + "run", conversation=HOSTILE)
        mem.deny(ask(run, billing.refund(approval=True), order=HOSTILE), by=HOSTILE, reason=HOSTILE)
        ask(run, billing.refund(approval=True), HOSTILE, order=HOSTILE)
        run.complete()
    for arguments in (
        *(["log"], ["log", "--json"], ["replay"], ["diff", "0"], ["approvals"], ["export"]),
        *(["show", HOSTILE], ["show", HOSTILE + "run"], ["show", "1"], ["reconcile"], [HOSTILE]),
        *(["fork", HOSTILE, "f"], ["tree", "f"], ["compare", HOSTILE, "f"], ["context", "f", "--budget", "999"]),
        ["why", "1"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", "deedlog", *arguments, "--store", tmp_path / "s"], capture_output=True
        )
        printed = (done.stdout + done.stderr).decode()
        assert "title" in printed and "Unexpected" not in printed
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|^FAKE", printed, re.MULTILINE)


def test_a_terminal_without_unicode_and_a_closed_pipe_are_no_crash(tmp_path):
    with deedlog.open(tmp_path) as mem:
        mem.conversation("c").extend([said("退款 " * 40)] * 2000)
    assert (
        r"\u9000" in command("log", "-n", 1, "--store", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    )
    arguments = [sys.executable, "-m", "deedlog", "log", "--store", tmp_path]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["replay", "--at", "99"], "ends at 1"),
        (["replay", "--at", "soon"], "neither"),
        (["show", "nope"], "no item"),
        (["list", "cats"], "Cannot list"),
        (["list", "runs", "--status", "odd"], "not a status"),
        (["list", "--tenant", "other"], "It has: default"),
        (["diff", "1", "0"], "earlier one first"),
        (["export", "--format", "pdf"], "--format"),
    ],
)
def test_wrong_usage_is_named_with_status_2(tmp_path, arguments, words):
    with deedlog.open(tmp_path) as mem:
        mem.conversation("c").append(said("hi"))
    assert words in command(*arguments, "--store", tmp_path, status=2).stderr


def test_help_imports_no_extra():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "deedlog", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"psycopg", "psycopg_pool", "eventsourcing", "asyncio"})


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['psycopg'] = None; import deedlog.cli; deedlog.cli.main()"
    arguments = ["list", "--store", "postgresql://127.0.0.1/unused"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (done.returncode, "'postgres' extra" in done.stderr) == (2, True)


def test_work_that_a_full_disk_stops_does_not_claim_that_nothing_was_written(tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    with deedlog.open(tmp_path / "source") as mem:
        for number in range(20):
            mem.conversation(f"c{number}").extend([said("x" * 1000)] * 50)
    (tmp_path / "chats.jsonl").write_text(command("export", "--store", tmp_path / "source").stdout)
    for arguments in (["copy", "source", "copied"], ["import", "chats.jsonl", "--store", "imported"]):
        words = command(*arguments, status=1, cwd=tmp_path, preexec_fn=little_room).stderr
        assert "is kept" in words and "Nothing was written" not in words
        command(*arguments, cwd=tmp_path)
        assert len(command("export", "--store", arguments[-1], cwd=tmp_path).stdout.splitlines()) == 20
