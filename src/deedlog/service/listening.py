"""Opening the socket that a server listens on."""

import errno
import socket

from deedlog.events.errors import InvalidInput


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listening = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "that port is in use; give another with --port" if is_taken else str(error)
        raise InvalidInput(f"Cannot listen on {host!r:.100}, port {port}: {cause}.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
