"""A search of one user's tenth of a large store, against a bare FTS5 query for the same words.

If DEEDLOG_BASELINE names a folder with another version's `deedlog` package, it is also measured against that version.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product
from pathlib import Path
from subprocess import PIPE

import apsw

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, peak_megabytes_and_seconds, seconds_each, time_ratio

USER = "user0"
FILLERS = ["the", "I", "to", "a", "and", "it", "you", "that", "is", "of", "for", "we", "in", "my", "with", "what"]
SYLLABLES = [consonant + vowel for consonant in "bdfgkmnprtvz" for vowel in "aiou"]

# Both rank by BM25. The first filters by user, as a store of many must; the second has only that user's messages.
SHARED = "SELECT rowid, text FROM everyone WHERE everyone MATCH ? AND user = 'user0' ORDER BY rank LIMIT 10"
ALONE = "SELECT rowid, text FROM alone WHERE alone MATCH ? ORDER BY rank LIMIT 10"

_TIMED = """
import json, sys, time, deedlog
from pathlib import Path
with deedlog.open(sys.argv[1]) as mem:
    texts = [] if mem.head else json.loads(Path("texts.json").read_text())
    for start in range(0, len(texts), 50):
        some = texts[start : start + 50]
        mem.conversation(f"c{start}", user="u").extend({"role": "user", "content": t} for t in some)
    mem.index()
    seconds = {}
    for name, queries in [*json.loads(Path("queries.json").read_text()).items()] * 3:  # The last time is warm.
        began = time.process_time()
        for query in queries:
            mem.recall(query, user="u")
        seconds[name] = (time.process_time() - began) / len(queries)
print(json.dumps(seconds))
"""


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
    if baseline := os.environ.get("DEEDLOG_BASELINE"):
        yield from against_version(settings, baseline)


def against_version(settings: Settings, baseline: str) -> Iterator[Result]:
    """Each version writes and indexes a store of that user alone, and searches it in a process of its own."""
    queries, folder = _queries(), settings.folder
    (folder / "queries.json").write_text(json.dumps(queries))
    language = Language()
    (folder / "texts.json").write_text(json.dumps([language.sentence(12) for _ in range(settings.large // 10)]))

    def timed(name: str, package: str) -> dict[str, float]:
        command = [sys.executable, "-c", _TIMED, name]
        done = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": package}, stdout=PIPE, check=True)
        return json.loads(done.stdout)

    ours = str(Path(deedlog.__file__).parent.parent)
    rounds = [(timed("ours", ours), timed("theirs", os.path.abspath(baseline))) for _ in range(min(settings.rounds, 5))]
    for name in queries:
        now, before = ([each[side][name] for each in rounds] for side in (0, 1))
        yield time_ratio(f"{name} / the baseline version", now, before, 1.5)


def _queries() -> dict[str, list[str]]:
    language = Language()
    return {
        "A question of 8 words": [language.sentence(4) + "?" for _ in range(6)],
        "4 keywords": [" ".join(language.content(4)) for _ in range(20)],
        "4 of the commonest keywords": [" ".join(language.random.sample(language.words[:50], 4)) for _ in range(20)],
        "1 rare word": language.words[-20:],
    }


def measure(settings: Settings) -> Iterator[Result]:
    language, store = Language(), settings.folder / "store"
    queries = _queries()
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
