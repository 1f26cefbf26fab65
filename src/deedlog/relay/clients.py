"""Makes kafka-python's clients with safe settings, closes them even if half made, and translates their errors."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from deedlog.events.errors import DeedlogError, MissingExtra, TopicError, TopicUnavailable
from deedlog.relay import patches
from deedlog.relay.address import Address

_LONGEST_BOOTSTRAP_MS = 10_000
_MOST_CAUSES = 100  # A client goes on reporting failed connections for as long as it lives.
_LOGIN_REFUSED = re.compile(r"Authenticat|Authoriz|Sasl|CERTIFICATE_VERIFY|ALERT", re.IGNORECASE)


def library() -> ModuleType:
    """The `kafka` module. It is imported on first use, because it is an optional extra."""
    try:
        import kafka
    except ImportError as error:
        raise MissingExtra(f"Kafka needs the 'kafka' extra ({error}). In a clone: pip install '.[kafka]'") from error
    module: ModuleType = kafka
    return module


@contextmanager
def _translating_errors(address: Address) -> Iterator[None]:
    errors = library().errors
    try:
        yield
    except errors.KafkaError as error:
        cause = address.without_secrets(str(error)).rstrip(".")
        lasting = (
            errors.AuthorizationError, errors.SaslAuthenticationFailedError, errors.KafkaConfigurationError,
            errors.InvalidReplicationFactorError, errors.InvalidPartitionsError, errors.PolicyViolationError,
            errors.InvalidTransactionTimeoutError, errors.IncompatibleBrokerVersion, errors.UnsupportedCodecError,
            errors.InvalidConfigurationError,
        )  # fmt: skip
        if isinstance(error, lasting) or "AuthorizationFailed" in cause:
            raise TopicError(f"Kafka refuses the work on {address.url} ({cause}).") from None
        if re.search("ProducerFenced|InvalidProducerEpoch", cause):
            raise TopicUnavailable(
                f"Kafka has ended this relay's turn on {address.url}: another has started, or an outage was long."
            ) from None
        raise unavailable(address, cause) from None


def unavailable(address: Address, cause: str) -> TopicUnavailable:
    return TopicUnavailable(f"Kafka is not answering for {address.url} ({cause}).")


@contextmanager
def admin(address: Address) -> Iterator[Any]:
    with _translating_errors(address), _connect(address, library().KafkaAdminClient) as client:
        yield client


@contextmanager
def consumer(address: Address, **more: Any) -> Iterator[Any]:
    settings = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "fetch_max_wait_ms": 100,  # Other requests queue behind a fetch that waits.
        "max_poll_records": 4000,
    }
    with _translating_errors(address):
        client = _connect(address, library().KafkaConsumer, **settings | more)
        patches.patch_consumer(client)
        try:
            yield client
        finally:
            with suppress(library().errors.KafkaError):
                client.close(autocommit=False, timeout_ms=2000)


@contextmanager
def producer(address: Address, most_bytes: int, **more: Any) -> Iterator[Any]:
    """An idempotent producer. `most_bytes` is the largest batch that the topic takes."""
    settings = {
        "enable_idempotence": True,
        "acks": "all",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "batch_size": min(most_bytes // 2, 256 * 1024),
        "linger_ms": 20,
        "max_block_ms": int(address.timeout_s * 1000),
    }
    with _translating_errors(address):
        client = _connect(address, library().KafkaProducer, **settings | more)
        try:
            yield client
        finally:
            patches.stop_producer(client)
            with suppress(library().errors.KafkaError):
                client.close(timeout=0)


def call_with_timeout(address: Address, call: Callable[[], object]) -> None:
    """Make a call that would otherwise wait for ever if the broker is down. Raises TopicUnavailable."""
    outcome: list[BaseException | None] = []

    def run() -> None:
        try:
            call()
            outcome.append(None)
        except BaseException as error:
            outcome.append(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    thread.join(address.timeout_s)
    if not outcome:
        raise unavailable(address, f"no reply in {address.timeout_s:g} s")
    if outcome[0]:
        raise outcome[0]


def _connect(address: Address, kind: Any, **more: Any) -> Any:
    networks, causes = list[Any](), deque[str](maxlen=_MOST_CAUSES)

    def network(**settings: Any) -> Any:
        networks.append(kind.DEFAULT_CONFIG["kafka_client"](**settings))
        patches.patch_network(networks[-1], lambda error: causes.append(str(error)))
        return networks[-1]

    timeout_ms = int(address.timeout_s * 1000)
    settings = {name: value for name, value in address.settings.items() if name in kind.DEFAULT_CONFIG}
    settings |= {
        "bootstrap_servers": address.brokers,
        "client_id": "deedlog",
        "bootstrap_timeout_ms": min(timeout_ms, _LONGEST_BOOTSTRAP_MS),
        "request_timeout_ms": min(max(timeout_ms, 1000), 30_000),
        "retry_backoff_ms": 25,
        "reconnect_backoff_max_ms": 1000,
        "kafka_client": network,
    }
    try:
        return kind(**settings | more)
    except BaseException as error:
        seen = list(causes)  # Closing fails a connection that is still being made, which is not the cause.
        for each in networks:  # Or each try would leave a thread and its sockets behind.
            each.close()
        if isinstance(error, library().errors.KafkaTimeoutError | ValueError | RuntimeError | OSError):
            raise _not_connected(address, error, seen) from None
        raise


def _not_connected(address: Address, error: Exception, causes: list[str]) -> DeedlogError:
    if refusal := next(filter(_LOGIN_REFUSED.search, causes), None):
        return TopicError(
            f"The login to {address.url} failed ({address.without_secrets(refusal)}). Check the TLS and SASL settings."
        )
    if not isinstance(error, library().errors.KafkaTimeoutError):
        return TopicError(f"The Kafka settings cannot be used ({address.without_secrets(str(error))}).")
    if causes and "socket disconnected" in causes[0]:  # kafka-python drops a reply that comes with the hang-up.
        return unavailable(address, "it hung up, as it does for a wrong user, password or security protocol")
    return unavailable(address, address.without_secrets(causes[0] if causes else "no connection in time"))
