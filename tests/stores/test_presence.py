import os
import shutil
import signal

from deedlog.stores.presence import FilePresence
from tests.support.processes import FORK


def test_a_stopped_caller_is_alive_and_a_killed_one_is_gone(tmp_path):
    presence, (ours, theirs) = FilePresence(tmp_path / "callers"), FORK.Pipe()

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
        assert FilePresence(tmp_path / "copy").liveness(token) == "unknown"
    finally:
        caller.kill()
        caller.join()
    assert presence.liveness(token) == "gone"
    presence.forget(token)
    assert presence.liveness(token) == presence.liveness(None) == presence.liveness("../x:1:1") == "unknown"
