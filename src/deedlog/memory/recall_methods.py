"""The methods of a memory that remember and recall."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from deedlog.events import tracing
from deedlog.events.clock import in_utc
from deedlog.events.errors import InvalidInput, LimitExceeded
from deedlog.events.limits import check_count, check_name, check_optional_name
from deedlog.events.messages import well_formed
from deedlog.memory.runtime import Runtime
from deedlog.projections.fact_state import Fact, comparable_text
from deedlog.recall import fact_notes, fact_writer, query
from deedlog.recall.configuration import Extractor, IndexPolicy, NewFact
from deedlog.recall.extraction import Extraction
from deedlog.recall.extractors import OpenAIExtractor
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.recall_service import IndexStatus
from deedlog.recall.results import Recalled
from deedlog.recall.searcher import SearchRequest, current_time
from deedlog.replay.reader import Progress

_MOST_HITS = 1000


class RecallMethods:
    """The part of `Memory` that remembers and recalls."""

    _runtime: Runtime

    def remember(
        self,
        text: str,
        *,
        user: str | None = None,
        topic: str | None = None,
        kind: str = "fact",
        importance: float | None = None,
        sources: int | Iterable[int] = (),
        conversation: str | None = None,
        since: datetime | None = None,
        expires: datetime | None = None,
        replaces: int | Iterable[int] = (),
        key: str | None = None,
    ) -> Remembered:
        """Record a fact. It retires the older one on its `topic`, and those that it `replaces`.

        `kind` is "fact", "preference" or "ruled_out", and `importance` is from 0 to 1. `sources` are the messages
        behind it, and `conversation` is where it was learned: by default, where the first source is. Erasing either
        erases the fact. It holds from `since`, or from now, until it `expires`. Without a `user` it is nobody's, and no
        user's search finds it. A `key` makes a retry safe even after a correction.

        Topics are compared without case and spacing. On a topic the latest `since` wins, so an older fact that is
        imported later goes straight to history; without `since`, the one recorded later wins, whatever the clock does.

        Saying the same again gives the same fact, and adds an event only for new sources or details, a key, or a repeat
        a day or more later. A retired fact stays retired when its correction expires, is retracted or is forgotten. To
        bring it back, state it again with a new source or none.
        """
        runtime, writer = self._runtime, self._runtime.writer
        new = NewFact(
            text,
            topic=topic,
            kind=kind,
            importance=importance,
            sources=sources,
            since=since,
            expires=expires,
            replaces=replaces,
        )
        body = fact_writer.checked_fact(new, user, conversation)
        return fact_writer.remember(runtime.reader, writer, runtime.recall.fact_reader, runtime.masked, body, key)

    def retract(self, seq: int, *, user: str | None = None) -> Fact:
        """Retire a fact that nothing replaces. It stays in history."""
        runtime, owner = self._runtime, check_optional_name(user, "user")
        return fact_writer.retract(
            runtime.reader, runtime.writer, runtime.recall.fact_reader, check_count(seq, "seq"), owner
        )

    def recall(
        self,
        query: str,
        *,
        user: str | None = None,
        conversation: str | None = None,
        all_users: bool = False,
        limit: int = 10,
        on: datetime | None = None,
        history: bool = False,
        after: str | None = None,
    ) -> Recalled:
        """The messages and current facts of one user that best answer a query. With no user, those of nobody.

        `conversation` narrows it to that lineage, with the messages in it that are nobody's; a fact learned elsewhere
        still comes with what it corrects. `on` asks what held, and had been said, at that time. `history` includes the
        facts that no longer hold, below their corrections.

        `after` is an earlier result's `next` or `previous`, for another page of the same query and filters. Pages are
        read at the first one's offset, so they neither overlap nor leave gaps. They end after about 2,400 matches.

        Of the query, the first 10,000 characters and the 32 rarest words count. Words that share their first four
        letters count as related, and text without spaces is searched by characters and their pairs.
        """
        if not isinstance(all_users, bool) or (all_users and user is not None):
            raise InvalidInput("Give a user or all_users=True, not both.")
        if check_count(limit, "limit") > _MOST_HITS:
            raise LimitExceeded(f"limit may be at most {_MOST_HITS:,}.")
        asked = SearchRequest(
            text=self._query(query),
            user=check_optional_name(user, "user"),
            all_users=all_users,
            conversation=check_optional_name(conversation, "conversation's id"),
            on=None if on is None else in_utc(on),
            history=bool(history),
            limit=limit,
        )
        self._runtime.start_extraction()
        runtime = self._runtime
        with tracing.span("search_memory") as span:
            found = runtime.recall.search(runtime.reader, runtime.event_queries, asked, after)
            if span:
                span.set({"gen_ai.memory.store.id": runtime.reader.log.tenant, "gen_ai.conversation.id": conversation})
                span.set({"gen_ai.memory.record.count": len(found.hits)})
                if span.wants_content:
                    span.set_content("gen_ai.memory.query.text", runtime.masked(query))
        return found

    def facts(
        self, *, user: str | None = None, topic: str | None = None, on: datetime | None = None, history: bool = False
    ) -> list[Fact]:
        """A user's facts that hold now, or held `on` a date, or with `history` all. Oldest first."""
        runtime, moment = self._runtime, None if on is None else in_utc(on)
        runtime.start_extraction()
        wanted = None if topic is None else comparable_text(runtime.masked(check_name(topic, "topic")))
        stream, now = (
            runtime.reader.stream_id("facts", check_optional_name(user, "user") or ""),
            current_time(runtime.reader),
        )
        with runtime.recall.fact_reader.of(runtime.reader, stream) as fact_state:
            chosen = (
                seq
                for seq, known in fact_state.known.items()
                if wanted in (None, comparable_text(known.body.topic or ""))
            )
            found = [fact_state.fact(seq, now, moment) for seq in chosen]
        return [fact for fact in found if history or fact.status == "current"]

    def extract(self, conversation: str, *, extractor: Extractor | OpenAIExtractor | None = None) -> list[Remembered]:
        """Show the extractor each message of a conversation that it has not seen, and record what it proposes.

        Raises ExtractorFailed, whose `seq` is the message, if a function fails, the model is down or a message had to
        be deferred. The next call goes on from there. A fact has its message as a source, and holds from that message's
        time.
        """
        runtime, settings = self._runtime, self._runtime.recall.settings
        name = check_name(conversation, "conversation's id")
        if isinstance(chosen := extractor or settings.extractor, OpenAIExtractor):
            model = runtime.model_extraction(chosen)
            return model.read_all(model.messages_of(name))
        if not callable(chosen):
            raise InvalidInput("There is no extractor. Give one here, or as deedlog.Recall(extractor=...).")
        extraction = Extraction(runtime.reader, runtime.writer, runtime.recall.fact_reader, runtime.masked, name)
        return extraction.run(chosen, settings.policy or IndexPolicy())

    def index(self, *, rebuild: bool = False, progress: Progress | None = None) -> IndexStatus:
        """Bring the search index up to date now, vectors included, at full speed.

        Otherwise a search does what it needs. If the index is over 1,000 events behind, a search of one user or
        conversation indexes only those messages, and a search of all users indexes for up to 2 s. One thread then does
        the rest; it rests half the time, and stands back while another process does the work. Whoever may not write the
        index gets a temporary one.
        """
        return self._runtime.recall.index(rebuild=rebuild, progress=progress)

    def notes(self, *, user: str | None = None) -> dict[str, str]:
        """A user's current facts for people to read: the text of "MEMORY.md" and of each "memory/DATE.md"."""
        return fact_notes.render(self.facts(user=user))

    def export_notes(self, folder: str | os.PathLike[str], *, user: str | None = None) -> list[Path]:
        """Write `notes` to a folder. It replaces an earlier export, and never a file of someone else's.

        Erasure does not reach these files.
        """
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise InvalidInput("The notes need a folder. Nothing was written.")
        return fact_notes.write(Path(folder).expanduser(), self.notes(user=user))

    def _query(self, text: object) -> str:
        if not isinstance(text, str):
            raise InvalidInput(f"A query must be a string, not {type(text).__name__}.")
        # Masked as the messages were, and before it is cut.
        return str(well_formed(self._runtime.masked(text)))[: query.MOST_CHARS]
