"""Runs the application on a socket, and stops it cleanly: requests under way are answered, and feeds are ended."""

import asyncio
import ipaddress
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta

import uvicorn

from deedlog.notifications import notifier
from deedlog.service import app, logs, tenants
from deedlog.service.announcer import start_announcing
from deedlog.service.connections import Connections, most_connections
from deedlog.service.listening import listen
from deedlog.service.settings import Settings
from deedlog.service.tenants import Tenant, Tenants
from deedlog.service.thread_pool import FairThreadPool

_SHARED_THREADS, _MOST_THREADS = 64, 512  # A tenant that is alone gets half of the shared ones.
_GRACE_S = 7  # Docker kills a container 10 s after it asks it to stop, and the stores have to be closed by then.
_TICK_S = 0.1  # Uvicorn's.
_TICKS_PER_CHECK = 5
_FIRST_TOKEN_LIFETIME = timedelta(days=1)


class Server(uvicorn.Server):
    """Uvicorn's server, listening at `address`. `first_token` is set if nobody could sign in without a new one."""

    def __init__(self, settings: Settings, host: str, port: int, operator: str) -> None:
        self._socket = listen(host, port)
        settings = replace(settings, most_connections=most_connections(settings.most_connections))
        self.tenants, self._connections = Tenants(settings), Connections(settings)
        self.on_ready: Callable[[], None] = lambda: None
        try:
            home, (bound, port) = self.tenants.get(settings.home, create=True), self._socket.getsockname()[:2]
            self.address = f"http://{f'[{bound}]' if ':' in bound else bound}:{port}"
            is_on_loopback = ipaddress.ip_address(bound.partition("%")[0]).is_loopback
            self.first_token = _first_token(home, operator) if is_on_loopback else None
            config = uvicorn.Config(
                app.make_app(self.tenants),
                interface="asgi3",
                http=self._connections.protocol(),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_S,
            )
        except BaseException:
            self._socket.close()
            self.tenants.close()
            raise
        self._announcers: list[threading.Thread] = []
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        with closing(self.tenants), closing(self._socket):
            self.run([self._socket])
            self.tenants.closing.set()
            notifier.join(self._announcers)
        logs.line("stopped")

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(FairThreadPool(_SHARED_THREADS, _MOST_THREADS))
        await super().startup(sockets)
        tenants.start_periodic_tasks(self.tenants)
        self._announcers = start_announcing(self.tenants, self.address)
        logs.line("started", address=self.address, most_connections=self.tenants.settings.most_connections)
        self.on_ready()

    async def on_tick(self, counter: int) -> bool:
        # Ticks are counted instead of time, so that no client is blamed for a pause of this process.
        if counter % _TICKS_PER_CHECK == 0:
            self._connections.tick(_TICK_S * _TICKS_PER_CHECK)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.tenants.closing.set()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own raises the signal again afterwards, which would kill us before the stores are closed."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self.handle_exit)
        yield


def _first_token(home: Tenant, operator: str) -> str | None:
    runtime, token_cache = home.runtime, home.token_store.read()
    if any(token_cache.status(token, runtime.reader.now()) == "active" for token in token_cache.tokens.values()):
        return None
    # It is printed, and so may end up in a journal. That is why it does not last.
    return home.token_store.issue(
        runtime.writer, operator, "admin", user=None, lifetime=_FIRST_TOKEN_LIFETIME, by="serve"
    )[0]
