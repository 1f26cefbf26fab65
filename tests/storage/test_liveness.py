import fcntl
import os
import shutil
import signal
from contextlib import ExitStack

import pytest

from deedlog.storage.liveness import FileLivenessLock
from tests.support.processes import FORK, die


def test_a_stopped_caller_is_alive_and_a_killed_one_is_gone(tmp_path):
    presence, (ours, theirs) = FileLivenessLock(tmp_path / "callers"), FORK.Pipe()

    def call():
        with presence.hold() as token:
            theirs.send(token)
            theirs.recv()

    caller = FORK.Process(target=call)
    caller.start()
    try:
        token = ours.recv()
        os.kill(caller.pid, signal.SIGSTOP)
        assert presence.liveness(token) == "alive"
        shutil.copytree(tmp_path / "callers", tmp_path / "copy")
        assert FileLivenessLock(tmp_path / "copy").liveness(token) == "unknown"
    finally:
        caller.kill()
        caller.join()
    assert presence.liveness(token) == "gone"
    presence.discard(token)
    assert presence.liveness(token) == presence.liveness(None) == presence.liveness("../x:1:1") == "unknown"


def test_a_caller_that_finishes_while_it_is_checked_is_not_taken_for_dead(tmp_path, monkeypatch):
    presence, flock = FileLivenessLock(tmp_path / "callers"), fcntl.flock

    def finish_first(descriptor, operation):
        monkeypatch.undo()
        presence.discard(token), call.close()
        flock(descriptor, operation)

    with ExitStack() as call:
        token = call.enter_context(presence.hold())
        monkeypatch.setattr(fcntl, "flock", finish_first)
        assert presence.liveness(token) == "unknown"


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_child_that_was_forked_during_a_call_does_not_keep_its_caller_alive(tmp_path, is_killed):
    presence, (ours, theirs) = FileLivenessLock(tmp_path / "callers"), FORK.Pipe()

    def call():
        with presence.hold() as token:
            if os.fork() == 0:
                theirs.send(token)
                theirs.poll(30)
                os._exit(0)
            if is_killed:
                die()

    (caller := FORK.Process(target=call)).start()
    token = ours.recv()
    os.waitid(os.P_PID, caller.pid, os.WEXITED | os.WNOWAIT)
    assert presence.liveness(token) == "gone"
    ours.send("The child may go.")
    caller.join()
