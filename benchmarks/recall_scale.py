"""A search of one user's tenth of a large store, against a bare FTS5 query for the same words."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product
from pathlib import Path

import apsw

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, peak_megabytes_and_seconds, seconds_each, time_ratio

USER = "user0"
FILLERS = ["the", "I", "to", "a", "and", "it", "you", "that", "is", "of", "for", "we", "in", "my", "with", "what"]
SYLLABLES = [consonant + vowel for consonant in "bdfgkmnprtvz" for vowel in "aiou"]

# Both rank by BM25. The first filters by user, as a store of many must; the second has only that user's messages.
SHARED = "SELECT rowid, text FROM everyone WHERE everyone MATCH ? AND user = 'user0' ORDER BY rank LIMIT 10"
ALONE = "SELECT rowid, text FROM alone WHERE alone MATCH ? ORDER BY rank LIMIT 10"


class Language:
    """Made-up words with the frequencies of real ones: Zipf's law, after the hundred commonest."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        self.words = self.random.sample(["".join(each) for each in product(SYLLABLES, repeat=3)], 30_000)
        self._weights = list(accumulate(1 / (rank + 100) for rank in range(len(self.words))))

    def content(self, count: int) -> list[str]:
        return self.random.choices(self.words, cum_weights=self._weights, k=count)

    def sentence(self, count: int) -> str:
        return " ".join(f"{self.random.choice(FILLERS)} {word}" for word in self.content(count))


def run(settings: Settings) -> Iterator[Result]:
    seconds = fill(settings.folder, settings.large)
    size = (settings.folder / "store" / "default.search.db").stat().st_size
    yield Result(
        f"Index {settings.large:,} messages", f"{seconds:.0f} s", "", f"{size / 1e6:,.0f} MB on disk", "", None
    )
    yield from measure(settings)


def measure(settings: Settings) -> Iterator[Result]:
    language, store = Language(), settings.folder / "store"
    queries = {
        "A question of 8 words": [language.sentence(4) + "?" for _ in range(6)],
        "4 keywords": [" ".join(language.content(4)) for _ in range(20)],
        "4 of the commonest keywords": [" ".join(language.random.sample(language.words[:50], 4)) for _ in range(20)],
        "1 rare word": language.words[-20:],
    }
    with deedlog.open(store) as mem, closing(apsw.Connection(str(settings.folder / "bare.db"))) as bare:

        def timed(search: Callable[[str], object], texts: list[str]) -> Callable[[], float]:
            return lambda: seconds_each(lambda: list(map(search, texts)), 1) / len(texts)

        def bare_search(statement: str) -> Callable[[str], object]:
            return lambda text: bare.execute(statement, (" OR ".join(text.rstrip("?").split()),)).fetchall()

        for name, texts in queries.items():
            ours, shared, alone = in_turns(
                min(settings.rounds, 5),
                timed(lambda text: mem.recall(text, user=USER), texts),
                timed(bare_search(SHARED), texts),
                timed(bare_search(ALONE), texts),
            )
            yield time_ratio(f"{name} / bare FTS5 over the store", ours, shared, 2)
            yield time_ratio(f"{name} / bare FTS5 over that user alone", ours, alone, None)
    widest = " ".join(language.words[:200])
    peak, _ = peak_megabytes_and_seconds(
        f"import deedlog; deedlog.open({str(store)!r}).recall({widest!r}, user='user0')"
    )
    yield Result("A search for the 200 commonest words", "", "", f"{peak:.0f} MB", "under 300 MB", peak < 300)


def fill(folder: Path, messages: int) -> float:
    """Ten users take turns, in conversations of 50 messages. Gives the seconds that indexing took."""
    language, start = Language(), datetime(2025, 1, 1, tzinfo=UTC)
    with deedlog.open(folder / "store") as mem, closing(apsw.Connection(str(folder / "bare.db"))) as bare:
        bare.execute("""CREATE VIRTUAL TABLE everyone USING fts5 (text, user UNINDEXED, tokenize = porter);
            CREATE VIRTUAL TABLE alone USING fts5 (text, tokenize = porter); PRAGMA cache_size = -16000""")
        with bare:
            for number in range(messages // 50):
                user, texts = f"user{number % 10}", [language.sentence(12) for _ in range(50)]
                said = [{"role": "user", "content": text} for text in texts]
                mem.conversation(f"c{number}", user=user).extend(said, time=start + timedelta(minutes=20 * number))
                bare.executemany("INSERT INTO everyone VALUES (?, ?)", [(text, user) for text in texts])
                bare.executemany("INSERT INTO alone VALUES (?)", [(text,) for text in texts if user == USER])
        began = time.perf_counter()
        mem.index()
        return time.perf_counter() - began
