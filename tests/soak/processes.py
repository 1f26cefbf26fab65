"""The soak's processes. They are forked from one that has only imported, since starting is most of what one costs."""

import multiprocessing
import os
import re
import signal
import sys
from contextlib import suppress

from deedlog.cli.entry_point import main
from tests.simulation.checkers.violation import Violation
from tests.simulation.mutation import broken
from tests.soak import program

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "deedlog.service.server", "psycopg", "psycopg_pool"])
# What a process prints for an error that is no DeedlogError.
_UNEXPECTED = re.compile(r'^.*(Unexpected|"status": ?500\b|^Traceback|^Process \w+-\d+:).*$', re.MULTILINE)


class Process:
    """`deedlog WORDS`, or with the first word `chat` the user's chat server. It can be started again and again."""

    def __init__(self, soak, *words):
        self.name, self._words, self._soak = words[0], [str(each) for each in words], soak
        self._output, self._process = soak.root / f"{self.name}-{len(soak.processes)}.txt", None

    @property
    def pid(self):
        return self._process and self._process.pid

    @property
    def is_alive(self):
        return self._process is not None and self._process.is_alive()

    def start(self):
        arguments = (self._words, dict(os.environ), self._output, self._soak.changes)
        self._process = _CONTEXT.Process(target=_run, args=arguments, daemon=True)
        self._process.start()

    def signal(self, number):
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        if self._process:
            self._process.join()

    def check_output(self):
        if found := self._output.exists() and _UNEXPECTED.search(self._output.read_text()):
            raise Violation(None, f"{self._output.name} has an error that is no DeedlogError: {found[0]:.300}")


def _run(words, environment, output, changes):
    os.environ.clear()
    os.environ.update(environment)
    for descriptor in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv[1:] = words
    with broken(*changes):
        program.chat(words[1]) if words[0] == "chat" else main()
