"""What the soak's processes see outside: the shop, the customers' messages and the model. It runs the checkers."""

import os
import random
import signal
import threading
import time
from collections import defaultdict
from contextlib import suppress
from multiprocessing.connection import Listener

import deedlog
from tests.simulation.checkers import states, workflows
from tests.simulation.checkers.violation import require
from tests.soak.program import SETTLE_S


class World:
    """The shop ignores keys, and its list of deeds is the truth. Requests are served one at a time."""

    def __init__(self, soak):
        self.address, self.deeds, self.fault_share = str(soak.root / "world"), [], 0.15
        self.messages = defaultdict(list)  # By tenant: those that the chat server has not answered yet.
        self.frozen = set()  # The sales that an operator is looking into. The shop does nothing for them meanwhile.
        self.open_since = 0
        self._soak, self._rng = soak, random.Random(f"world {soak.seed}")
        self._listener = Listener(self.address, backlog=128)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept(),), daemon=True).start()

    def _serve(self, connection):
        with connection, suppress(EOFError, OSError):  # The caller may be killed at any moment.
            pid, sent_at, tenant, request, arguments = connection.recv()
            answer = TimeoutError("A checker has failed.")
            with self._soak.lock, self._soak.noting_violations():
                self._pid, self._sent_at = pid, sent_at
                answer = getattr(self, request)(self._soak.books[tenant], *arguments)
            connection.send(answer)

    def do(self, book, what, key, sale, cents):
        # Dropping a late request is what makes the provider's `settle` true, however busy this machine is.
        if self._sent_at < max(time.monotonic() - SETTLE_S / 2, self.open_since) or (book, sale) in self.frozen:
            return TimeoutError("No answer came.")
        caller = next((each.name for each in self._soak.processes if each.pid == self._pid), "client")
        require(caller in ("worker", "chat", "client"), 5, f"deedlog {caller} performed {key}.")
        deed = workflows.Deed(book.tenant, what, key, sale, cents)
        self._soak.look(book)
        workflows.check_call(book, deed)
        fault = self._rng.random() < self.fault_share and self._rng.choice(
            ("refuses", "loses", "hangs", "kills", "kills")
        )
        if fault == "refuses":
            return deedlog.NotPerformed("The shop refused the connection.")
        if fault != "loses":
            workflows.check_deed(book, deed, self.deeds)
            self.deeds.append(deed)
            self._soak.counts[f"effects performed by a {caller}"] += 1
        if fault == "kills" and caller != "client":
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._soak.counts["kills just after a payment"] += 1
        return TimeoutError("No answer came.") if fault else what

    def look_up(self, book, key):
        return [each.what for each in self.deeds if each.key == key]

    def next_message(self, book):
        return next(iter(self.messages[book.tenant]), None)

    def answered(self, book):
        del self.messages[book.tenant][:1]
        self._soak.counts["messages to the agent"] += 1

    def show_model(self, book, texts):
        for text in texts:
            states.check_text(book, text)
