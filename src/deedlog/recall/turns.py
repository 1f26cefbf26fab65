"""The order of the turns that one search has fetched: who said what, and after which message."""

from collections.abc import Iterable

from deedlog.events.search_ports import Document
from deedlog.recall.documents import (
    BY_USER,
    COUNTS,
    NAMES,
    OF_SELF,
    ONLY_ASKS,
    REVISES,
    TELLS_TIME,
    Digests,
)

_FEWEST_WORDS = 2


class Turns:
    """The documents that are `known` to a search, by sequence number, and which of them follow each other."""

    def __init__(self, digests: Digests) -> None:
        self.known: dict[int, Document] = {}
        self._previous: dict[int, int] = {}
        self._next: dict[int, int] = {}
        self._persons = [list(map(digests.term, words)) for words in (("we", "our"), ("i", "my"))]

    def add(self, documents: Iterable[Document], previous: dict[int, int]) -> None:
        self.known |= {each.seq: each for each in documents}
        self._previous |= previous
        self._next |= {earlier: later for later, earlier in previous.items()}

    def before(self, seq: int) -> Document | None:
        return self.known.get(self._previous.get(seq, 0))

    def is_at_edge(self, seq: int) -> bool:
        """Whether one of the next two turns may not have been fetched."""
        return self._next.get(seq) not in self._next

    def next_after(self, old: Document, following: list[Document]) -> list[Document]:
        """The user's reply, if this is the assistant's turn, and the speaker's own next turn."""
        one = self.known.get(self._next.get(old.seq, 0))
        two = self.known.get(self._next.get(one.seq, 0)) if one else None
        own = [each for each in (one, two, *following) if each and is_users(each) == is_users(old)]
        # A repair may open the next conversation.
        own = [each for each in own if each.stream == old.stream] or [each for each in own[:1] if each.traits & REVISES]
        reply = [one] if one and is_users(one) and not is_users(old) else []
        return [*reply, *own[:1]] if old.turn is not None else []

    def reply_to(self, message: Document) -> Document | None:
        reply = self.known.get(self._next.get(message.seq, 0))
        return reply if reply and is_users(reply) != is_users(message) else None

    def own_before(self, message: Document) -> Document | None:
        """The same speaker's turn before a message, in its conversation."""
        one = self.before(message.seq)
        two = self.before(one.seq) if one else None
        return next((each for each in (one, two) if each and is_users(each) == is_users(message)), None)

    def has_nearer(self, later: Document, following: list[Document]) -> bool:
        """Whether a statement in between has the same "I" or "we" as a message, and a name or a number as it has.

        `following` has the speaker's next messages after the earlier one. Past those, some statement is taken to.
        """
        if later not in following:
            return True
        between, kind = following[: following.index(later)], later.traits & COUNTS or NAMES
        person = next((terms for terms in self._persons if terms[0] in later.terms), [b""])
        # A name beside a time, as in "I saw Tom yesterday", is mostly of what happened once.
        alike = (each for each in between if each.traits & kind and (kind == COUNTS or not each.traits & TELLS_TIME))
        return any(_tells(each) and any(term in each.terms for term in person) for each in alike)


def _tells(document: Document) -> bool:
    """Whether a message is more than a question or thanks."""
    is_slight = document.length <= _FEWEST_WORDS and not document.traits & (OF_SELF | NAMES | COUNTS)
    return not (is_slight or document.traits & ONLY_ASKS)


def is_users(document: Document) -> bool:
    """Whether the user said it. A fact counts as the user's word."""
    return document.turn is None or bool(document.traits & BY_USER)


def order(document: Document) -> tuple[int, int]:
    return document.time_us, document.seq


def is_later(new: Document, old: Document) -> bool:
    """Whether `new` is a later message in the same user's memory."""
    return new.owner == old.owner and bool(new.turn) and order(new) > order(old)
