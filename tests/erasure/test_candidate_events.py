"""The scan of the whole log is the oracle: through the index, an erasure has to take exactly the same."""

import pytest
from msgspec.structs import asdict

import deedlog
from deedlog.erasure import candidate_events, removal
from deedlog.erasure.body_fetcher import BodyFetcher
from deedlog.erasure.candidate_events import Candidates
from deedlog.erasure.selection import Selector
from deedlog.erasure.selector_factory import SelectorFactory
from deedlog.events.codec import retention_of
from deedlog.memory.runtime import Runtime
from tests.erasure.random_logs import CHATS, ERASABLE, USERS, RandomLog
from tests.support.world import said


def plain(found):
    return asdict(found) | {"to_fence": sorted(found.to_fence)}


@pytest.fixture
def compared(monkeypatch):
    """Has each selection made a second time without the index. Gives the number of candidates and of events in each."""
    make, gather, sizes = SelectorFactory.selector, Candidates.gather, []

    def selector(factory, erasures, given, progress):
        fetcher = BodyFetcher(factory.reader, factory.retention_index, factory.fetch)
        expected = Selector(factory.reader, fetcher, erasures, given).scan()
        assert plain(make(factory, erasures, given, progress).scan()) == plain(expected)
        return make(factory, erasures, given, progress)

    def counted(self, *arguments):
        sizes.append((len(found := gather(self, *arguments)), self._end))
        return found

    monkeypatch.setattr(SelectorFactory, "selector", selector)
    monkeypatch.setattr(Candidates, "gather", counted)
    monkeypatch.setattr(Runtime, "_leave_views_current", lambda _: None)  # No view could fold these logs.
    return sizes


def subject(log):
    rng, reader = log.rng, log.runtime.reader
    keeps = {"keep_effects": rng.random() < 0.3}
    alone = [e.seq for e in reader.bare.read(0) if e.body and retention_of(e).erased == "alone"]
    return rng.choice(
        [{"user": rng.choice(USERS), **keeps}, {"conversation": rng.choice(CHATS), **keeps}, {"seq": rng.choice(alone)}]
    )


def test_the_index_finds_what_a_scan_of_the_whole_log_finds(compared, monkeypatch, seeds=range(25)):
    monkeypatch.setattr(removal, "_MOST_EVENTS", 8)
    types = set()
    for seed in seeds:
        with deedlog.open(":memory:") as mem:
            log = RandomLog(mem, seed)
            for _ in range(5):
                log.grow(25)
                mem.forget(**subject(log), dry_run=True, override_hold=True)
                if seed % 3 == 0:
                    log.runtime.selectors.index.discard()
                assert mem.forget(**subject(log), override_hold=True).complete
            types |= log.types
    assert types == set(ERASABLE)
    assert len(compared) >= 20 * len(seeds) and sum(some < all / 2 for some, all in compared) > len(compared) / 3


def test_so_it_does_in_a_store_with_archives(compared, mem, tmp_path):
    log = RandomLog(mem, 1)
    for _ in range(3):
        log.grow(30)
        for chat in CHATS[:4]:
            if log._version(chat):
                mem.archive(tmp_path / "archive", conversation=chat, purge=True)
        assert mem.forget(**subject(log), override_hold=True).complete
    assert len(compared) >= 6


def test_an_erasure_with_too_many_candidates_reads_the_whole_log(mem, monkeypatch):
    monkeypatch.setattr(candidate_events, "_MOST_BYTES", 1000)
    mem.conversation("c", user="u").extend(map(said, "abcde"))
    assert mem.forget(user="u").events == 5
