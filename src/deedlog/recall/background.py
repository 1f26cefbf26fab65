"""The thread that embeds what is appended, by any process, so that no append waits for a model."""

import logging
import os
import threading

from deedlog.events.errors import DeedlogError
from deedlog.events.salvage import describe
from deedlog.recall.vectors import Vectors

_LOOK_EVERY_S = 0.5
# An endpoint that does not answer must not hold up closing. Its batch stays in the backlog.
_WAIT_ON_STOP_S = 5.0


class Background:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._process = 0

    def start(self) -> None:
        """Once in each process, since a thread does not survive `fork`."""
        if self._process != os.getpid() and not self._stopped.is_set():
            self._process, self._stopped = os.getpid(), threading.Event()
            self._thread = threading.Thread(target=self._run, name="deedlog-embed", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._process != os.getpid():
            self._stopped = threading.Event()  # The parent's thread may have held its lock.
        self._stopped.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(_WAIT_ON_STOP_S)

    def _run(self) -> None:
        vectors = self._vectors
        while not self._stopped.wait(_LOOK_EVERY_S):
            if vectors.outage.lasts() or vectors.refusals.lasts():
                continue
            try:
                vectors.fill(self._leave_if_stopped)
            except Exception as error:
                if not self._stopped.is_set():
                    cause = str(error) if isinstance(error, DeedlogError) else describe(error)
                    vectors.outage.begin(f"Embedding in the background has paused. {cause}")
                    logging.getLogger("deedlog").warning("%s", vectors.outage.cause)

    def _leave_if_stopped(self, done: int, total: int) -> None:
        """Progress is reported between two pages and between two batches, where work can be left."""
        if self._stopped.is_set():
            raise DeedlogError("This memory is closed.")
