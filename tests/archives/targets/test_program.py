import base64
import fcntl
import json
import shlex
import subprocess
import sys

import pytest

from deedlog.archives.targets import program
from deedlog.archives.targets.factory import open_target
from deedlog.events.errors import ArchiveError
from tests.support import archive_program

pytestmark = pytest.mark.slow

FINE = """echo '{"protocol": 1, "success": true}'"""


def shell(script):
    return open_target("exec:" + shlex.join(["sh", "-c", script]))


def answering(answer):
    return shell(f"cat >/dev/null; echo {shlex.quote(json.dumps(answer))}")


def fault(operation, *arguments):
    """The error's words, without the command, which could pass for them."""
    with pytest.raises(ArchiveError) as raised:
        operation(*arguments)
    return str(raised.value).replace(operation.__self__.location, "")


@pytest.mark.parametrize(
    ("mode", "cause", "calls"),
    [
        ("says-false", 'status 0, but answered `success: false`. It said: "the vault is sealed"', 1),
        ("unknown-operation", "does not know the operation 'put'", 1),
        ("garbage", 'not one JSON object. It said: "<html>502', 1),
        ("silent", "gave no answer", 1),
        ("always-busy", "4 times", 4),
    ],
)
def test_only_passing_failures_are_retried(tmp_path, mode, cause, calls):
    archive_program.set_mode(tmp_path, mode)
    assert cause in fault(open_target(archive_program.location(tmp_path)).put, "a", b"data")
    assert (tmp_path / "calls").read_text() == "put a\n" * calls


def test_a_passing_failure_passes(tmp_path):
    archive_program.set_mode(tmp_path, "flaky")
    target = open_target(archive_program.location(tmp_path))
    target.put("a", b"data")
    assert target.get("a") == b"data"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        *(({"protocol": 1, "success": value, "data": None}, "not literally true") for value in (1, "true", None)),
        *(({"protocol": value, "success": True, "data": None}, "protocol version 1") for value in (2, True, None)),
        *(({"protocol": 1, "success": True, "data": value}, "neither base64") for value in ("a b", 1, "é")),
        ({"protocol": 1, "success": True}, "neither base64"),
        ({"protocol": 2, "success": False, "code": "unknown-protocol"}, "does not know protocol version 1"),
        ({}, "not literally true"),
        ([True], "not one JSON object"),
    ],
)
def test_an_unclear_answer_is_a_failure(answer, cause):
    assert cause in fault(answering(answer).get, "a")


@pytest.mark.parametrize("size", [1, 1_000_000])
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"cat >/dev/null; {FINE}; echo oh >&2; exit 3", 'exited with status 3. It said: "oh"'),
        (f"cat >/dev/null; {FINE}; {FINE}", "not one JSON object"),
        ("kill -9 $$", "killed by signal 9"),
        (FINE, "claimed success without reading its input"),
        ("yes", "more than 1 MiB"),
    ],
)
def test_a_program_that_behaves_badly(script, cause, size):
    said = fault(shell(script).put, "a", bytes(size))
    assert cause in said and len(said) < 600


def test_a_program_that_is_not_there(tmp_path):
    assert "could not be started: No such file" in fault(open_target(f"exec:{tmp_path}/none").get, "a")


def test_much_on_standard_error_does_no_harm():
    shell(f"head -c 3000000 /dev/zero >&2; cat >/dev/null; {FINE}").put("a", bytes(1_000_000))


@pytest.mark.parametrize(("end", "cause"), [("time.sleep(300)", "did not finish in 2 seconds"), ("", "a child of it")])
def test_a_hang_is_ended_with_its_children_and_not_retried(tmp_path, monkeypatch, end, cause):
    monkeypatch.setenv("DEEDLOG_ARCHIVE_TIMEOUT", "2" if end else "60")
    (script := tmp_path / "hang.py").write_text(
        "import fcntl, os, sys, time\n"
        "held = open(sys.argv[1], 'a'); fcntl.flock(held, fcntl.LOCK_EX); print('run', file=held, flush=True)\n"
        f"if not os.fork(): time.sleep(300)\n{end}"
    )
    target = open_target(f"exec:{sys.executable} -IS {script} {tmp_path}/lock")
    assert cause in fault(target.put, "a", bytes(1_000_000))
    with open(tmp_path / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Free only once both processes are gone.
        assert lock.read() == "run\n"


@pytest.mark.parametrize("seconds", ["soon", "0", "nan", "inf"])
def test_an_unusable_time_out(monkeypatch, seconds):
    monkeypatch.setenv("DEEDLOG_ARCHIVE_TIMEOUT", seconds)
    assert "DEEDLOG_ARCHIVE_TIMEOUT must be" in fault(shell(FINE).get, "a")


def test_content_does_not_get_into_an_error():
    data = b"What the customer said in confidence"
    assert base64.b64encode(data).decode()[:12] not in fault(shell("cat >&2").put, "a", data)
    assert "confidence" not in fault(shell("echo confidence").get, "a")


def test_the_example_refuses_what_it_does_not_know(tmp_path, monkeypatch):
    command = [sys.executable, "-m", "deedlog.archives.targets.example", str(tmp_path)]
    done = subprocess.run(command, input=b'{"protocol": 1, "op": "list"}', capture_output=True)
    assert json.loads(done.stdout) == {"protocol": 1, "success": False, "code": "unknown-operation"}
    monkeypatch.setattr(program, "PROTOCOL", 2)
    assert "does not know protocol version 2" in fault(program.ProgramTarget(command).get, "a")
