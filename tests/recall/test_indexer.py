import threading
import time
from contextlib import closing

import apsw
import pytest
from msgspec.structs import replace

import deedlog
from deedlog.recall import index_builder, index_writer, indexer
from deedlog.recall.documents import Digests
from deedlog.recall.index_state import load_state, save_state
from tests.support.processes import in_processes
from tests.support.recall import Model, erase, say, seqs
from tests.support.stores import SqlitePlace


def tables(place):
    """The index's rows, as text."""
    names = ("documents", "owners", "vectors")
    if isinstance(place, SqlitePlace):
        return [place.sql(f"SELECT * FROM {name} ORDER BY 1", "search") for name in names]
    return [place.sql(f"SELECT * FROM search_{name} ORDER BY 1, 2") for name in names]


def test_appending_and_looking_build_no_index(mem, place):
    say(mem, "hello")
    mem.remember("A fact", user="u")
    assert mem._runtime.recall.scrub() == []
    assert (mem.doctor().search.lag, mem.doctor().ok) == (2, True)
    assert not list(place.folder.glob("*search*")) if isinstance(place, SqlitePlace) else not any(tables(place))
    assert (mem.index().documents, mem.doctor().search.lag) == (2, 0)


def crowd(mem, count=1200):
    """More messages of another user than a search indexes by itself."""
    mem.conversation(f"crowd-{mem.head}", user="crowd").extend(
        {"role": "user", "content": f"w{n}"} for n in range(count)
    )


def test_a_first_search_indexes_only_its_own_user(store):
    with deedlog.open(store, recall=deedlog.Recall(background=False)) as mem:
        early = say(mem, "kettle early", "more", conversation="c")
        say(mem, "welcome", user=None, conversation="shared")
        crowd(mem)
        own = [*early, *say(mem, "kettle shared", conversation="shared"), mem.remember("kettle fact", user="u").seq]
        found = mem.recall("kettle", user="u")
        assert (sorted(seqs(found)), found.partial, mem.doctor().search.documents) == (own, False, 4)
        assert early[0] in seqs(mem.recall("kettle", conversation="c")) and seqs(mem.recall("welcome")) == [3]
        (late,) = say(mem, "kettle late")
        found = mem.recall("kettle", user="u")
        assert late in seqs(found) and mem.doctor().search.documents == 6
        assert mem.index().documents == 1206 and mem.recall("kettle", user="u") == found


def test_one_builder_indexes_the_rest_and_a_partial_answer_says_so(mem, monkeypatch):
    monkeypatch.setattr(indexer, "_WAIT_FOR_ALL_S", 0)
    go, build_some = threading.Event(), mem._runtime.recall._indexer.builder._step
    monkeypatch.setattr(mem._runtime.recall._indexer.builder, "_step", lambda at: go.wait(30) and build_some(at))
    monkeypatch.setattr(index_builder, "_START_AFTER_S", 0)
    crowd(mem)
    (seq,) = say(mem, "kettle")
    before = set(threading.enumerate())
    for _ in range(5):
        found = mem.recall("kettle", all_users=True)
        assert (found.hits, found.partial) == ([], True) and "0 of 1,201 events" in found.degraded
    (builder,) = (each for each in set(threading.enumerate()) - before if each.name == "deedlog-index")
    go.set()
    builder.join(60)
    found = mem.recall("kettle", all_users=True)
    assert (seqs(found), found.partial, found.degraded) == ([seq], False, None)


def test_forgetting_reaches_what_was_indexed_out_of_turn(place):
    with deedlog.open(place.location, recall=deedlog.Recall(background=False)) as mem:
        crowd(mem)
        say(mem, "quokka")
        assert mem.recall("quokka", user="u").hits
        assert mem.forget(user="u").complete and not mem.recall("quokka", user="u").hits
        assert not any(tables(place)) and not mem._runtime.recall._indexer.read(lambda _, state: state.ready)


def test_another_history_is_noticed_in_what_was_indexed_out_of_turn(place):
    settings = deedlog.Recall(background=False)
    with deedlog.open(place.location, recall=settings) as mem:
        crowd(mem)
        assert say(mem, "lost") == seqs(mem.recall("lost", user="u"))
    place.cut_back(1200)
    with deedlog.open(place.location, recall=settings) as mem:
        assert say(mem, "found", "again")[:1] == seqs(mem.recall("found", user="u"))


def test_a_large_erasure_takes_many_short_transactions(mem, place, monkeypatch):
    crowd(mem, 1100)
    (kept,) = say(mem, "kettle")
    mem.index()
    erase(mem, place, *range(1, 1101, 2), *range(2, 100, 2))
    monkeypatch.setattr(index_writer, "_ERASE_FOR_S", 0)
    between = []
    monkeypatch.setattr(time, "sleep", lambda _: between.append(len(tables(place)[0])))
    assert mem._runtime.recall.scrub() == []
    monkeypatch.undo()
    assert len(set(between)) > 1 and len(tables(place)[0]) == 502
    assert seqs(mem.recall("kettle", user="u")) == [kept]


@pytest.mark.parametrize("damage", ["lost", "garbled", "state"])
def test_a_damaged_index_rebuilds_itself(place, damage):
    with deedlog.open(place.location) as mem:
        say(mem, *(f"kettle number {n}" for n in range(5)))
        before = mem.recall("kettle 3", user="u")
    if not isinstance(place, SqlitePlace):
        place.sql(
            {
                "lost": "DROP SCHEMA deedlog_views CASCADE",
                "garbled": "DROP TABLE search_documents",
                "state": "UPDATE search_state SET state = 'x'",
            }[damage]
        )
    elif damage == "state":
        place.sql("UPDATE state SET state = x'00'", "search")
    elif (path := place.folder / "default.search.db") and damage == "lost":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:8192] + b"\xff" * (path.stat().st_size - 8192))
    with deedlog.open(place.location) as mem:
        mem.doctor()
        assert mem.recall("kettle 3", user="u") == before and mem.doctor().ok


@pytest.mark.parametrize("first_use", ["search", "erasure"])
def test_an_older_layout_is_built_anew_with_its_policy(place, first_use):
    with deedlog.open(place.location, recall=deedlog.Recall(policy=deedlog.IndexPolicy(skip_roles="assistant"))) as mem:
        kept, gone = say(mem, "kettle", "quokka")
        mem.conversation("c", user="u").append({"role": "assistant", "content": "kettle too"})
        mem.index()
        with mem._runtime.store.search.writing() as session:
            save_state(session, replace(load_state(session), layout=2))
    with deedlog.open(place.location) as mem:
        if first_use == "erasure":
            assert mem.forget(seq=gone) and not any(tables(place))
        assert seqs(mem.recall("kettle", user="u")) == [kept] and mem.doctor().search.degraded is None


def test_another_history_is_indexed_anew(place):
    with deedlog.open(place.location) as mem:
        say(mem, "kept", "lost")
        mem.remember("lost fact", user="u")
        assert len(mem.recall("lost", user="u").hits) == 2
    place.cut_back(1)
    with deedlog.open(place.location) as mem:
        found, _ = say(mem, "found", "again")
        assert (seqs(mem.recall("lost", user="u")), seqs(mem.recall("found", user="u"))) == ([], [found])


def test_erased_content_is_found_nowhere_and_the_index_is_as_if_rebuilt(place):
    with deedlog.open(place.location, recall=Model().settings()) as mem, deedlog.open(place.location) as other:
        _, secret, _ = say(mem, "first words", "quokka secret", "last words", conversation="c")
        gone = [secret, *say(mem, "quokka too", user="leaver"), mem.remember("quokka fact", user="u").seq]
        head = mem.head
        assert len(mem.recall("quokka", all_users=True).hits) >= 3 and other.facts(user="u")
        erase(mem, place, *gone)
        assert other._runtime.recall.scrub() == []
        scrubbed = tables(place)
        assert list(map(len, scrubbed)) == [2, 1, 2]
        for memory in (other, other.at(head)):
            assert not memory.recall("quokka", all_users=True).hits and not memory.facts(user="u")
        mem.index(rebuild=True)
        assert tables(place) == scrubbed


def test_a_search_applies_an_erasure_that_nobody_told_it_of(mem, place):
    (secret,) = say(mem, "quokka")
    mem.index()
    erase(mem, place, secret)
    assert not mem.recall("quokka", user="u").hits and not any(tables(place))


def test_an_erasure_beats_an_indexer_in_flight(mem, place, monkeypatch):
    secret, kept = say(mem, "quokka", "kept")
    document = Digests.document

    def erase_meanwhile(self, event, policy):
        monkeypatch.undo()
        erase(mem, place, secret)
        assert mem._runtime.recall.scrub() == []
        return document(self, event, policy)

    monkeypatch.setattr(Digests, "document", erase_meanwhile)
    assert mem.index().documents == 1 and seqs(mem.recall("kept", user="u")) == [kept]


def test_an_erasure_beats_an_embedder_in_flight(place):
    model = Model()
    with deedlog.open(place.location, recall=model.settings()) as mem:
        secret, _ = say(mem, "quokka", "kept")
        model.during = lambda text: text == "quokka" and erase(mem, place, secret)
        assert mem.index().backlog == 0 and list(map(len, tables(place))) == [1, 1, 1]
        assert model.seen.count("kept") == 2


@pytest.mark.parametrize("others", [0, 300])
def test_no_trace_stays_in_the_files(sqlite_place, others):
    def files():
        return b"".join(path.read_bytes() for path in sqlite_place.folder.glob("*.search.db*"))

    def traces():
        # In a child, because closing a file drops SQLite's locks on it for the whole process.
        return in_processes(1, lambda _: [trace in files() for trace in wanted])[0]

    with deedlog.open(sqlite_place.location) as mem, deedlog.open(sqlite_place.location) as other:
        mem.conversation("rest", user="u").extend({"role": "user", "content": f"w{n}"} for n in range(others))
        (secret,) = say(mem, "quokka", user="leaver", conversation="private")
        assert other.recall("quokka", user="leaver").hits
        digests = Digests(mem._runtime.reader.log.identity)
        term, owner = digests.term("quokka"), digests.owner("leaver")
        stream = mem._runtime.reader.stream_id("conversation", "private")
        wanted = [term, term.hex()[4:].encode(), owner, owner[:6].hex().encode(), stream, b"quokka", b"leaver"]
        assert traces() == [True] * 5 + [False] * 2
        other.index()
        erase(mem, sqlite_place, secret)
        assert mem._runtime.recall.scrub() == [] and not any(traces())


def test_a_reader_that_keeps_old_pages_alive_is_reported(sqlite_place, monkeypatch):
    monkeypatch.setattr("deedlog.storage.sqlite.maintenance._WAIT_FOR_READERS_S", 0)
    with deedlog.open(sqlite_place.location) as mem:
        (secret,) = say(mem, "quokka")
        mem.index()
        with closing(apsw.Connection(str(sqlite_place.folder / "default.search.db"))) as reader:
            reader.execute("BEGIN; SELECT * FROM state").fetchall()
            erase(mem, sqlite_place, secret)
            assert "old pages are still there" in mem._runtime.recall.scrub()[0]
        assert mem._runtime.recall.scrub() == []


@pytest.mark.slow
def test_searching_while_others_append_and_rebuild(store):
    def work(number):
        with deedlog.open(store) as mem:
            for step in range(10):
                (seq,) = say(mem, f"word{number}x{step}", conversation=f"c{number}")
                if number == 0 and step % 3 == 0:
                    mem.index(rebuild=True)
                assert seqs(mem.recall(f"word{number}x{step}", user="u"))[0] == seq

    assert in_processes(4, work) == [None] * 4
    with deedlog.open(store) as mem:
        assert mem.index().documents == 40


def test_threads_share_a_memory(mem):
    failures = []

    def work(number):
        try:
            for step in range(4):
                seq = mem.remember(f"word{number}x{step}", user="u").seq
                assert seqs(mem.recall(f"word{number}x{step}", user="u"))[0] == seq
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == []


@pytest.mark.postgres
def test_agents_share_the_index_and_auditors_build_their_own(postgres_place):
    from tests.support import postgres

    deedlog.open(postgres_place.location).close()
    agent, auditor = (f"recall_{role}_{postgres.free_port()}" for role in ("agent", "auditor"))
    postgres_place.sql(f"""CREATE ROLE {agent} LOGIN PASSWORD 'p'; CREATE ROLE {auditor} LOGIN PASSWORD 'p';
        GRANT USAGE ON SCHEMA deedlog, deedlog_views TO {agent}, {auditor};
        GRANT SELECT ON ALL TABLES IN SCHEMA deedlog, deedlog_views TO {agent}, {auditor};
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA deedlog TO {agent};
        GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA deedlog_views TO {agent}""")
    as_agent, as_auditor = (postgres.changed(postgres_place.location, user=u, password="p") for u in (agent, auditor))
    try:
        with deedlog.open(as_agent, recall=Model().settings()) as mem, deedlog.open(as_auditor) as audit:
            (seq,) = say(mem, "kettle")
            assert audit.doctor().search.engine.startswith("PostgreSQL")
            assert seqs(audit.recall("kettle", user="u")) == [seq] and not any(tables(postgres_place))
            assert mem.index(rebuild=True).backlog == 0 and all(tables(postgres_place))
            assert mem._runtime.recall.scrub() == []
            postgres_place.sql("DROP TABLE search_documents")  # An agent may not make it again.
            assert seqs(mem.recall("kettle", user="u")) == [seq]
    finally:
        postgres_place.sql(f"DROP OWNED BY {agent}, {auditor}; DROP ROLE {agent}, {auditor}")
