"""Commands, forked from a process that has only imported the command line. Starting is most of what one costs."""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_idle = []
os.register_at_fork(after_in_child=lambda: _inherited.extend(_idle) or _idle.clear())
_inherited = []  # Kept, since collecting them would warn of a process that is not ours to wait for.


def run(words):
    parent = _idle.pop() if _idle else _start()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps([words, os.getcwd(), dict(os.environ), folder]), file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        _idle.append(parent)
        return subprocess.CompletedProcess(words, status, *(Path(folder, name).read_text() for name in "12"))


def _start():
    # -P, or this folder's modules would hide the libraries of the same names.
    return subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@atexit.register
def _stop():
    while _idle:
        _idle.pop().communicate()


def _serve():
    """Returns only in a child, which then ends as any program does."""
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        words, here, environment, folder = json.loads(line)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number in (1, 2):
            os.dup2(os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT), number)
        os.chdir(here)
        os.environ.clear()
        os.environ.update(environment)
        time.tzset()
        sys.argv[1:] = words
        sys.path[:0] = [here, *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
        signal.alarm(120)
        return
    sys.exit()


if __name__ == "__main__":
    import gc

    import psycopg  # noqa: F401

    from deedlog import StoreError
    from deedlog.cli.entry_point import app, main

    with suppress(StoreError):  # Typer imports as much again when it first reads options.
        app(["list", "--store", os.devnull], standalone_mode=False)
    gc.freeze()
    _serve()
    main()
