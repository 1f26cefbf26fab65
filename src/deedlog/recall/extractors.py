"""The extractor that deedlog provides: a chat model behind an OpenAI-compatible endpoint."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta

from deedlog.events import values
from deedlog.events.clock import in_utc
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_name, check_note
from deedlog.recall.endpoint import Endpoint, EndpointFailed
from deedlog.recall.pacing import RetryPause


class OpenAIExtractor:
    """An extractor that asks a model, through OpenAI's chat completions API, which facts a user's message changes.

    `url` is the API's base, such as http://127.0.0.1:11434/v1, and `api_key` is sent as a bearer token. Messages go to
    that host alone: no key or proxy is taken from the environment, and no redirect is followed. `instructions` tell the
    model what is worth remembering in your application. Messages from before `since` are left out for good. `options`
    are more fields for each request, such as `temperature`.

    The model is shown up to 8,000 characters from the two ends of the message, 2,000 of each message around it, and 40
    facts: the 10 newest, and those that share the rarest words with the messages. It may propose 20 changes. A fact is
    limited to 500 characters in both directions, and a replacement keeps the topic. A fact's sources include the
    neighbouring messages that it cites or took a word from, and the first source of any known fact that it repeats
    whole.

    A model that is down is tried again after 1 s, doubling to 60 s, and not before its `Retry-After`. A deferred
    message is tried again after 10 s, growing to a day, together with the five messages that followed it. Extraction
    also waits for a message whose archive cannot be reached.

    One process at a time reads a tenant's messages, in order. Another takes over at once if that one closes or dies on
    the same host, and otherwise after `timeout` and 60 s. A restarted service takes up a tenant's backlog at that
    tenant's next request.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        instructions: str | None = None,
        since: datetime | None = None,
        options: Mapping[str, object] | None = None,
        timeout: timedelta = timedelta(seconds=60),
    ) -> None:
        self._endpoint = Endpoint(url, "/chat/completions", api_key, timeout)
        if not isinstance(options, Mapping | None) or {"model", "messages", "stream"} & set(options or ()):
            raise InvalidInput("options is a dict of fields for each request, other than model, messages and stream.")
        self.name, self.location, self.timeout = check_name(model, "model"), self._endpoint.location, timeout
        self.instructions = None if instructions is None else check_note(instructions, "extractor's instructions")
        self.since = None if since is None else in_utc(since)
        self.busy = RetryPause()  # Kept here, since a rate limit holds for every tenant that shares the model.
        self._fields = values.snapshot(dict(options or {}), "options") | {"model": model}

    def complete(self, system: str, user: str) -> str:
        """The model's reply to a system message and a user's message."""
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        answer = self._endpoint.post(self._fields | {"messages": messages})
        try:
            content = json.loads(answer)["choices"][0]["message"]["content"]
            return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise EndpointFailed(f"{self.location} did not answer with a chat completion") from None

    def __repr__(self) -> str:
        return f"<extractor {self.name!r} at {self.location}>"
