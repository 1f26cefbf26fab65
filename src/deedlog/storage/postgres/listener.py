"""Waking subscribers on other hosts. Notifications only shorten the wait: polling finds every event anyway.

NOTIFY takes a lock on the whole database until its transaction has synced, which would make tenants
wait for each other. So a writer notifies after its commit, and only if a listener holds the tenant's
advisory lock to show that it is there.
"""

import threading
import time
from contextlib import suppress

import psycopg

from deedlog.events.errors import DeedlogError
from deedlog.storage import fork_safety
from deedlog.storage.group_commit import CommitNotifier
from deedlog.storage.postgres import schema
from deedlog.storage.postgres.pool import Pool, connect

POLL_S = 0.05
POLL_WHILE_LISTENING_S = 1.0
_LINGER_S = 10.0


class Listener:
    """Waits for one tenant's new events, with LISTEN on a thread of its own where that is possible."""

    def __init__(self, pool: Pool, tenant_id: int) -> None:
        self._pool = pool
        self._tenant_id = tenant_id
        self._channel = f"deedlog_{tenant_id}"
        self._notifier = CommitNotifier()
        self._needed_until = 0.0
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._is_listening = False

    def announce(self, seq: int, is_watched: bool) -> None:
        """Wake this process's subscribers after a commit, and those of other processes if any are listening."""
        self._notifier.notify(seq)
        if is_watched:
            with suppress(DeedlogError):
                self._pool.run(lambda c: c.execute("SELECT pg_notify(%s, %s)", (self._channel, str(seq))), once=True)

    def wait(self, after: int, timeout_s: float) -> None:
        self._needed_until = time.monotonic() + timeout_s + _LINGER_S
        # LISTEN belongs to a session, and a pooler does not keep ours.
        if not self._pool.behind_pooler:
            with self._starting:
                if self._thread is None or not self._thread.is_alive():
                    self._thread = threading.Thread(target=self._listen, name="deedlog-listen", daemon=True)
                    self._thread.start()
        self._notifier.wait(after, min(timeout_s, POLL_WHILE_LISTENING_S if self._is_listening else POLL_S))

    def close(self) -> None:
        self._needed_until = 0.0

    def _listen(self) -> None:
        try:
            with connect(self._pool.address) as connection:
                connection.execute(f"LISTEN {self._channel}")
                connection.execute("SELECT pg_advisory_lock_shared(%s, %s)", (schema.LOCK_WATCHERS, self._tenant_id))
                self._is_listening = True
                # What was committed before the lock was held came with no notification.
                for (seq,) in connection.execute("SELECT seq FROM deedlog.heads WHERE tenant = %s", (self._tenant_id,)):
                    self._notifier.notify(seq)
                while time.monotonic() < self._needed_until:
                    for notification in connection.notifies(timeout=0.25):
                        if notification.payload.isdecimal():
                            self._notifier.notify(int(notification.payload))
        except (psycopg.Error, DeedlogError):
            self._is_listening = False
            time.sleep(1)  # The next wait starts another listener, and polls meanwhile.
        finally:
            self._is_listening = False
