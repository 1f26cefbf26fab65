"""An endpoint that speaks OpenAI's embeddings API."""

import json
import re
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MIB, check_name
from deedlog.recall.embedding import EmbedderFailed
from deedlog.recall.settings import Embedder

_MOST_ANSWER_BYTES = 32 * MIB


class OpenAIEmbedder(Embedder):
    """`url` is the API's base, such as http://127.0.0.1:11434/v1. Texts go to that host alone.

    No key or proxy is taken from the environment, and no redirect is followed.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        dimensions: int | None = None,
        timeout: timedelta = timedelta(seconds=10),
    ) -> None:
        try:
            parts = urlsplit(check_name(url, "endpoint's URL"))
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError:
            self._host = ""
        # What is refused is not shown, because it may hold a key.
        if not self._host or parts.scheme not in ("http", "https") or "@" in parts.netloc:
            raise InvalidInput("An endpoint is an http:// or https:// URL with no login in it. Give a key as api_key.")
        if api_key is not None and not (isinstance(api_key, str) and re.fullmatch("[!-~]+", api_key)):
            raise InvalidInput("api_key must be printable ASCII with no spaces.")
        if not timedelta(0) < check_span(timeout, "timeout") <= timedelta(hours=1):
            raise InvalidInput("timeout must be more than zero, and at most an hour.")
        path = parts.path.rstrip("/").removesuffix("/embeddings") + "/embeddings"
        self._is_secure, self._timeout_s = parts.scheme == "https", timeout.total_seconds()
        self._target = f"{path}?{parts.query}" if parts.query else path
        self._secrets = [each for each in (api_key, parts.query) if each]
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {api_key}"} if api_key else {}
        )
        self._fields = {"model": model} | ({} if dimensions is None else {"dimensions": dimensions})
        super().__init__(model, self._embed, location=f"{parts.scheme}://{parts.netloc}{path}")

    def _embed(self, texts: list[str]) -> list[list[float]]:
        status, answer = self._post(json.dumps(self._fields | {"input": texts, "encoding_format": "float"}).encode())
        if status != 200:
            raise EmbedderFailed(f"{self.location} answered {status}{self._complaint(answer)}")
        try:
            items = json.loads(answer)["data"]
            vectors = {item.get("index", place): item["embedding"] for place, item in enumerate(items)}
            return [vectors[place] for place in range(len(items))]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise EmbedderFailed(f"{self.location} did not answer with a list of embeddings") from None

    def _post(self, body: bytes) -> tuple[int, bytes]:
        from http import client  # Slow to import.

        kind = client.HTTPSConnection if self._is_secure else client.HTTPConnection
        connection = kind(self._host, self._port, timeout=self._timeout_s)
        try:
            connection.request("POST", self._target, body, self._headers)
            with connection.getresponse() as response:
                return response.status, response.read(_MOST_ANSWER_BYTES)
        except (OSError, client.HTTPException) as error:
            raise EmbedderFailed(f"{self.location} cannot be reached ({self._hidden(repr(error))})") from None
        finally:
            connection.close()

    def _complaint(self, answer: bytes) -> str:
        try:
            error: Any = json.loads(answer)["error"]
            return f" ({self._hidden(str(error['message'] if isinstance(error, dict) else error))})"
        except (ValueError, LookupError, TypeError):
            return ""

    def _hidden(self, words: str) -> str:
        for secret in self._secrets:
            words = words.replace(secret, "***")
        return words
