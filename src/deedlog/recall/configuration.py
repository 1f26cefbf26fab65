"""The settings of recall: which messages are indexed, and the user's embedder and extractor."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime

from msgspec import Struct

from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_choices, check_count, check_name
from deedlog.recall.extractors import OpenAIExtractor
from deedlog.recall.pacing import BatchSize, RetryPause

USUAL_BATCH_SIZE = 32
_LARGEST_BATCH_SIZE = 2048  # As at OpenAI.


class Passage(Struct, frozen=True, kw_only=True):
    """A message as recall reads it. `speaker` is its `name`, or else the label in a text like "Ann: hello"."""

    seq: int
    text: str
    role: str
    speaker: str | None
    time: datetime
    conversation: str
    user: str | None


@dataclass(frozen=True)
class NewFact:
    """A fact that an extractor proposes. The fields are those of `remember`."""

    text: str
    _: KW_ONLY
    topic: str | None = None
    kind: str = "fact"
    importance: float | None = None
    sources: int | Iterable[int] = ()
    since: datetime | None = None
    expires: datetime | None = None
    replaces: int | Iterable[int] = ()


Proposals = Iterable[NewFact | str] | None
Extractor = Callable[[Passage], Proposals | Awaitable[Proposals]]


@dataclass(frozen=True, kw_only=True)
class IndexPolicy:
    """Which messages are indexed, and how much of each.

    A tool's result is indexed in passages of about `tool_chars`, and 0 leaves tools' results and calls out. Past the
    first `max_chars` of a message, only identifiers are indexed, up to 2,000,000 characters and 30,000 different terms
    in all. The index keeps its policy for processes that state none, and another policy rebuilds it.
    """

    skip_roles: Sequence[str] = ("developer", "system")
    tool_chars: int = 500
    max_chars: int = 50_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "skip_roles", tuple(check_choices(self.skip_roles, "role")))
        check_count(self.tool_chars, "tool_chars")
        check_count(self.max_chars, "max_chars")


class Embedder:
    """A function from texts to as many vectors. `name` says which model it is, and `location` where texts go.

    `batch_size` is the most texts that the function is given at once. A batch that fails, or is turned away twice in a
    row, halves the next; after 16 that pass, the size doubles again. A text that is refused waits while others go on.

    An embedder that fails is tried again after 1 s, doubling to 60 s. After a 429 or 503, nothing in the process calls
    it for that long, or for a longer `Retry-After` of up to an hour. Such errors of `openai`, `httpx` and `requests`
    from your own function count too. `mem.index()` gives up after three pauses or 65 s without getting further.

    If the model's name, width or vectors change, all vectors are made anew; a running process notices a change of
    vectors alone within 10 minutes. Of two processes with different models the later wins, and the other searches by
    words and says so. `doctor(probe=True)` calls the embedder.
    """

    def __init__(
        self,
        name: str,
        embed: Callable[[list[str]], Iterable[Iterable[float]]],
        *,
        location: str = "your function",
        batch_size: int = USUAL_BATCH_SIZE,
    ) -> None:
        if not 0 < check_count(batch_size, "batch_size") <= _LARGEST_BATCH_SIZE:
            raise InvalidInput(f"batch_size must be from 1 to {_LARGEST_BATCH_SIZE:,}, not {batch_size:,}.")
        if not callable(embed):
            raise InvalidInput("An embedder needs a function that takes a list of texts and gives their vectors.")
        self.name = check_name(name, "embedder's name")
        self.location = check_name(location, "embedder's location")
        self.embed = embed
        # Kept here, since a model's limits hold for every tenant that shares it.
        self.batch, self.busy = BatchSize(batch_size), RetryPause()

    def __repr__(self) -> str:
        return f"<embedder {self.name!r} at {self.location}>"


@dataclass(frozen=True, kw_only=True)
class Recall:
    """The settings of recall, for `deedlog.open(recall=...)`.

    Without `background`, the index of other users and a backlog of vectors wait for `mem.index()`, and messages wait
    for `mem.extract`, and a search of all users waits for the whole index. With it, a thread embeds new messages, and a
    search embeds up to 32 that are waiting. An extractor that is a function is only ever called by `mem.extract`.
    """

    embedder: Embedder | None = None
    extractor: Extractor | OpenAIExtractor | None = None
    policy: IndexPolicy | None = None
    background: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.embedder, Embedder | None):
            raise InvalidInput(f"embedder must be a deedlog.Embedder, not {type(self.embedder).__name__}.")
        if not isinstance(self.policy, IndexPolicy | None):
            raise InvalidInput(f"policy must be a deedlog.IndexPolicy, not {type(self.policy).__name__}.")
        if not (isinstance(self.extractor, OpenAIExtractor | None) or callable(self.extractor)):
            raise InvalidInput("extractor must be a deedlog.OpenAIExtractor, or a function of one passage.")
