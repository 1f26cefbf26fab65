"""The archive target for S3, or for a server that speaks its protocol."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from deedlog.archives.targets.conventions import (
    FIRST_PAUSE_S,
    LONGEST_PAUSE_S,
    RETRIES,
    check_name,
    cut_short,
    timeout_s,
)
from deedlog.events.errors import ArchiveError, MissingExtra

if TYPE_CHECKING:
    from obstore.store import S3Config, S3Store

_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?(/[\w./~-]*)?", re.ASCII)
_CONNECT_TIMEOUT_S = 10

# The library starts its threads on first use. A forked child has none of them, and would wait for ever.
_first_user: dict[str, int] = {}


class S3Target:
    """Keeps archive objects under a prefix in a bucket, through the `obstore` library."""

    def __init__(self, bucket: str, prefix: str) -> None:
        self.location = f"s3://{bucket}/{prefix}".rstrip("/")
        self._bucket, self._prefix = bucket, prefix

    def put(self, name: str, data: bytes) -> None:
        with self._store("write", name) as store:
            # In one request: the parts of a killed multipart upload would stay where `delete` cannot see them.
            store.put(name, data, use_multipart=False)

    def get(self, name: str) -> bytes | None:
        with self._store("read", name) as store:
            try:
                return bytes(store.get(name).bytes())
            except FileNotFoundError as error:
                # A missing bucket, or a server that is not S3 at all, also answers 404.
                if _server_code(error) != "NoSuchKey":
                    raise
                return None

    def delete(self, name: str) -> None:
        with self._store("delete", name) as store:
            try:
                store.delete(name)
            except FileNotFoundError as error:
                if _server_code(error) != "NoSuchKey":
                    raise

    def beyond_reach(self) -> list[str]:
        return [f"If the bucket of {self.location} keeps versions or is replicated, deleted objects remain there."]

    @contextmanager
    def _store(self, verb: str, name: str) -> Iterator["S3Store"]:
        """A new client each time, so that it sees credentials that were renewed meanwhile."""
        check_name(name)
        try:
            from obstore.store import S3Store
        except ImportError as error:
            raise MissingExtra(
                f"An s3:// archive needs the 's3' extra ({error}). In a clone: pip install '.[s3]'"
            ) from error
        config, timeout = _config(self.location), timedelta(seconds=timeout_s())
        if _first_user.setdefault("pid", os.getpid()) != os.getpid():
            raise ArchiveError(
                f"Cannot reach {self.location} from a process that was forked after its parent had used S3. "
                "Start workers with 'spawn', or fork before the first use."
            )
        try:
            yield S3Store(
                self._bucket,
                prefix=self._prefix or None,
                config=config,
                client_options={
                    "allow_http": config.get("endpoint", "").startswith("http://"),
                    "timeout": timeout,
                    "connect_timeout": min(timeout, timedelta(seconds=_CONNECT_TIMEOUT_S)),
                },
                retry_config={
                    "max_retries": RETRIES,
                    "retry_timeout": timeout,
                    "backoff": {
                        "init_backoff": timedelta(seconds=FIRST_PAUSE_S),
                        "max_backoff": timedelta(seconds=LONGEST_PAUSE_S),
                        "base": 2,
                    },
                },
            )
        except Exception as error:
            # Not chained: servers repeat the key's id and the token in their answers.
            raise ArchiveError(f"Cannot {verb} {name} in {self.location}: {_cause(error)}") from None


def _config(location: str) -> "S3Config":
    """The client's settings, from the environment. They are checked here, because obstore panics on bad text."""
    for variable in (*_CREDENTIALS, "AWS_REGION", "AWS_DEFAULT_REGION"):
        if not re.fullmatch(r"[!-~]*" if variable in _CREDENTIALS else r"[\w-]*", os.getenv(variable, ""), re.ASCII):
            raise ArchiveError(f"{variable} holds a space, a line break or another character that it cannot have.")
    config: S3Config = {
        "region": os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1",
        "checksum_algorithm": "SHA256",  # A bucket with Object Lock takes no object without a checksum.
        "disable_bulk_delete": True,  # Not every server that speaks S3 has DeleteObjects.
    }
    key, secret, _ = map(os.getenv, _CREDENTIALS)
    if key and secret:
        config |= {"access_key_id": key, "secret_access_key": secret}
    elif os.getenv("DEEDLOG_S3_INSTANCE_CREDENTIALS") != "1":
        raise ArchiveError(
            f"There are no credentials for {location}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "DEEDLOG_S3_INSTANCE_CREDENTIALS=1 to use the role of this machine or container."
        )
    # The library reads these too, and would take an empty one for an address.
    for variable in reversed([each for each in _ENDPOINTS if each in os.environ]):
        found = _ENDPOINT.fullmatch(os.environ[variable])
        if not found or int(found["port"] or 0) > 65535:
            raise ArchiveError(f"{variable} must be unset, or a URL like https://host:port without credentials.")
        config["endpoint"] = found[0].rstrip("/")
    return config


def _server_code(error: Exception) -> str | None:
    found = re.search(r"<Code>(\w{1,60})</Code>", str(error))
    return found[1] if found else None


def _cause(error: Exception) -> str:
    text, _, detail = str(error).partition("\n\nDebug source:")
    if code := _server_code(error):
        if code == "NoSuchBucket":
            return "the bucket does not exist."
        said = re.search(r"<Message>([^<]*)", text)
        text = f"the server answered {code}. {said[1] if said else ''}"
    elif reasons := re.findall(r'message: "([^"]+)"|(TimedOut)', detail):
        text += f" ({''.join(reasons[-1])})"
    for variable in _CREDENTIALS:
        if value := os.getenv(variable):
            text = text.replace(value, "***")
    return cut_short(text, 500)
