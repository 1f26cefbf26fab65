"""All that touches private parts of kafka-python, and the reason why its version is pinned."""

from collections.abc import Callable
from functools import cache
from typing import Any


def fast_send(producer: Any, topic: str, partition: int) -> Callable[[bytes, bytes | None, Any], Any]:
    """Gives `send(key, value, headers)` for a run of records within one transaction.

    Half the time of `producer.send` goes on checks whose answers are the same for the whole run. So only the first
    record takes that way, which also adds the partition to the transaction. Any failure still shows in the futures.
    """
    from kafka import TopicPartition

    place, append, wake = TopicPartition(topic, partition), producer._accumulator.append, producer._sender.wakeup
    is_first = True

    def send(key: bytes, value: bytes | None, headers: Any) -> Any:
        nonlocal is_first
        if is_first:
            is_first = False
            return producer.send(topic, value, key, headers, partition)
        future, is_full, is_new, _ = append(place, None, key, value, headers or [])
        if is_full or is_new:
            wake()
        return future

    return send


@cache
def close_failed_sockets() -> None:
    """Each failed connection or handshake leaves its socket to the garbage collector, and an outage makes many.

    A client cannot be given a class of its own for this, so it is mended for the whole process.
    """
    from kafka.net.inet import KafkaNetSocket
    from kafka.net.transport import KafkaSSLTransport

    connect, shake_hands = KafkaNetSocket.sock_connect, KafkaSSLTransport.handshake

    async def sock_connect(self: Any, net: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return await connect(self, net, sock, *args, **kwargs)
        except BaseException:
            sock.close()
            raise

    async def handshake(self: Any) -> None:
        try:
            await shake_hands(self)
        except BaseException:
            self._sock.close()
            raise

    KafkaNetSocket.sock_connect, KafkaSSLTransport.handshake = sock_connect, handshake


def stop_producer(producer: Any) -> None:
    """`close` flushes first, and gives up with its thread still running if the broker is gone."""
    producer._sender.force_close()
    producer._sender.join(5)


def patch_consumer(consumer: Any) -> None:
    consumer._fetcher.PartitionRecords = past_empty_markers(consumer._fetcher.PartitionRecords)


@cache
def past_empty_markers(partition_records: Any) -> type:
    """Compaction can leave a transaction's marker as an empty batch, which kafka-python cannot read past."""

    def contains_abort_marker(self: Any, batch: Any) -> bool:
        return bool(batch.is_control_batch and (marker := next(iter(batch), None)) and marker.abort)

    return type("PartitionRecords", (partition_records,), {"_contains_abort_marker": contains_abort_marker})
