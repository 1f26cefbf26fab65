"""A background thread for regular work, such as writing the log's head to the witness, so that no append waits."""

import logging
import os
import threading
import weakref
from collections.abc import Callable

from deedlog.events.errors import DeedlogError

EVERY_S = 1.0


class Heartbeat:
    """Calls `beat` every second until it is stopped or garbage collected, and once more when it is stopped.

    A forked child has no thread, so it beats only as it closes.
    """

    def __init__(self, beat: Callable[[], None]) -> None:
        self._beat = beat
        self._last_complaint = ""
        self._process = os.getpid()
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=_run, args=(weakref.ref(self), self._stopped), name="deedlog-heartbeat", daemon=True
        )
        self._thread.start()

    def beat(self) -> None:
        try:
            self._beat()
            self._last_complaint = ""
        except DeedlogError as error:
            if str(error) != self._last_complaint:
                logging.getLogger("deedlog").warning("The witness could not be kept up to date. %s", error)
            self._last_complaint = str(error)

    def stop(self) -> None:
        if os.getpid() == self._process:
            self._stopped.set()
            self._thread.join()
        self.beat()


def _run(heartbeat: "weakref.ref[Heartbeat]", stopped: threading.Event) -> None:
    while not stopped.wait(EVERY_S) and (alive := heartbeat()):
        alive.beat()
        del alive
