"""Workarounds for kafka-python. They use its private parts, which is why its version is pinned.

Each one changes a single client that the relay has made. An application's own Kafka clients are not affected.
"""

# kafka-python has no public hook for any of these.

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any


def patch_network(network: Any, on_failure: Callable[[Exception], None]) -> None:
    """Make one client close the sockets of failed connections, and tell `on_failure` why each one failed.

    kafka-python leaves those sockets to the garbage collector, and an outage makes many. It only logs why a first
    connection failed, and then raises a bare time-out.
    """
    manager, connect = network._manager, network._manager._connect

    def connect_and_report(node: Any, connection: Any, **options: Any) -> Any:
        connection.init_future.add_errback(on_failure)
        return connect(node, connection, **options)

    manager._connect, manager._build_transport = connect_and_report, partial(_open_transport, manager)


async def _open_transport(manager: Any, node: Any, timeout_at: float | None = None) -> Any:
    from kafka.errors import KafkaConnectionError
    from kafka.net import KafkaSSLTransport, KafkaTCPTransport

    kind = partial(KafkaSSLTransport, **manager.config) if manager.ssl_enabled else KafkaTCPTransport
    with ExitStack() as unless_connected:
        sock = unless_connected.enter_context(await _open_socket(manager, node, timeout_at))
        transport = kind(manager._net, sock, host=node.host)
        unless_connected.enter_context(transport._sock)  # TLS replaces the socket with one of its own.
        try:
            await transport.handshake()
        except Exception as error:
            raise KafkaConnectionError(f"Handshake failed: {error}") from None
        unless_connected.pop_all()
    return transport


async def _open_socket(manager: Any, node: Any, timeout_at: float | None) -> Any:
    from kafka.errors import KafkaConnectionError, KafkaTimeoutError
    from kafka.net import KafkaNetSocket

    sockets, failure = KafkaNetSocket(), KafkaConnectionError("DNS Resolution failure")
    make, unless_connected = sockets.socket, ExitStack()
    sockets.socket = lambda *kind: unless_connected.enter_context(make(*kind))
    for address in sockets.dns_lookup(node.host, node.port):
        with unless_connected:
            try:
                sock = await sockets.connect(manager._net, address, manager.config["socket_options"], timeout_at)
            except KafkaTimeoutError:
                raise KafkaConnectionError("Connection timed out") from None
            except (OSError, KafkaConnectionError) as error:
                failure = KafkaConnectionError(f"unable to connect: {error}") if isinstance(error, OSError) else error
                continue
            unless_connected.pop_all()
            return sock
    raise failure


def fast_send(producer: Any, topic: str, partition: int) -> Callable[[bytes, bytes | None, Any], Any]:
    """Return `send(key, value, headers)`, for a series of records to one partition within one transaction.

    `producer.send` spends half its time on checks whose answers are the same for the whole series. So only the first
    record goes through it, which also adds the partition to the transaction. Any failure still shows in the futures.
    """
    from kafka import TopicPartition

    target, append, wake = TopicPartition(topic, partition), producer._accumulator.append, producer._sender.wakeup
    is_first = True

    def send(key: bytes, value: bytes | None, headers: Any) -> Any:
        nonlocal is_first
        if is_first:
            is_first = False
            return producer.send(topic, value, key, headers, partition)
        future, is_full, is_new, _ = append(target, None, key, value, headers or [])
        if is_full or is_new:
            wake()
        return future

    return send


def stop_producer(producer: Any) -> None:
    """Stop a producer's thread. `close` flushes first, and leaves the thread running if the broker is gone."""
    producer._sender.force_close()
    producer._sender.join(5)


def patch_consumer(consumer: Any) -> None:
    """Let one consumer read past a transaction marker that compaction has left as an empty batch."""
    consumer._fetcher.PartitionRecords = past_empty_markers(consumer._fetcher.PartitionRecords)


@cache
def past_empty_markers(partition_records: Any) -> type:
    """A subclass of kafka-python's `PartitionRecords`, which itself raises on an empty marker."""

    def contains_abort_marker(self: Any, batch: Any) -> bool:
        return bool(batch.is_control_batch and (marker := next(iter(batch), None)) and marker.abort)

    return type("PartitionRecords", (partition_records,), {"_contains_abort_marker": contains_abort_marker})
