import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import pytest

import deedlog
from deedlog.erasure import removal
from deedlog.erasure.removal import Remover
from deedlog.events.ranges import Ranges
from deedlog.memory.runtime import runtime_of
from deedlog.replay import erased_rows
from deedlog.storage.sqlite import catalog, maintenance, schema
from tests.support.world import said


def test_an_erasure_that_stops_between_its_commits_still_takes_everything(place, store, billing, monkeypatch):
    """The message that says whose the conversation is goes before the run that does not say so."""
    monkeypatch.setattr(removal, "_MOST_EVENTS", 0)
    commit = Remover._commit
    for count in range(1, 5):
        place.wipe()
        left = iter([commit] * count)
        with deedlog.open(store) as mem:
            mem.run("r", conversation="c").call(billing.refund(), order=f"okapi{count}", cents=1)
            mem.conversation("c", user="u").append(said("okapi"))
            mem.conversation("d", user="u").append(said("okapi"))
            mem.digests()
            with monkeypatch.context() as patch, pytest.raises(StopIteration):
                patch.setattr(Remover, "_commit", lambda *arguments, left=left: next(left)(*arguments))
                mem.forget(user="u")
            assert mem.finish_erasures().complete and place.files_holding("okapi") == []
            assert (mem.digests(), mem.verify().ok) == (mem.at(mem.head).digests(), True)


@pytest.fixture
def long_streams(monkeypatch):
    """Fills a memory with streams that count as long."""
    monkeypatch.setattr(removal, "_PIECE_EVENTS", 4)
    monkeypatch.setattr(erased_rows, "_MOST_EVENTS_UNDER_LOCK", 3)

    def fill(mem):
        mem.conversation("other", user="v").append(said("tapir"))
        chat, run = mem.conversation("okapi-chat", user="okapi-user"), mem.run("okapi-run", conversation="okapi-chat")
        chat.append({"role": "tool", "tool_call_id": "1", "content": "okapi"})
        for number in range(5):
            chat.extend([said("okapi"), said("okapi", "system")])
            run.checkpoint(f"okapi{number}")
        mem.digests()
        runtime_of(mem).selectors.index.catch_up()

    return fill


def is_sound(mem):
    return (mem.digests(), mem.verify().ok) == (mem.at(mem.head).digests(), True)


def test_a_long_stream_goes_in_pieces_and_a_stop_after_any_loses_nothing(place, store, long_streams, monkeypatch):
    commit = Remover._commit
    for count in range(1, 4):
        place.wipe()
        left = iter([commit] * count)
        with deedlog.open(store) as mem:
            long_streams(mem)
            with monkeypatch.context() as patch, pytest.raises(StopIteration):
                patch.setattr(Remover, "_commit", lambda *arguments, left=left: next(left)(*arguments))
                mem.forget(user="okapi-user")
            assert {each.kind for each in mem.reconcile().findings if each.is_open} == {"erasure_unfinished"}
            assert mem.finish_erasures().events == 17 and place.files_holding("okapi") == []
            sizes = [len(Ranges(each.body.ranges)) for each in mem.events(types=["erasure.applied"])]
            assert (is_sound(mem), [each.id for each in mem.conversations()]) == (True, ["other"])
            assert max(sizes) <= 7  # A stream's last piece may share a commit with another's.


@pytest.mark.parametrize("meanwhile", ["append", "erasure", "kill"])
def test_a_long_row_is_folded_again_while_others_go_on(mem, long_streams, monkeypatch, meanwhile):
    long_streams(mem)
    chat, events_of_row = mem.conversation("okapi-chat"), erased_rows.events_of_row
    first, second = (each.seq for each in chat.page(limit=20).items[1:3])

    def interrupted(*arguments):
        monkeypatch.setattr(erased_rows, "events_of_row", events_of_row)
        events = list(events_of_row(*arguments))
        if meanwhile == "kill":
            raise KeyboardInterrupt
        with ThreadPoolExecutor() as pool:  # It would wait for good, if the fold held a lock.
            pool.submit(lambda: (chat.append(said("new")), mem.conversations())).result(30)
            if meanwhile == "erasure":
                pool.submit(mem.forget, seq=second).result(30)
        return events

    monkeypatch.setattr(erased_rows, "events_of_row", interrupted)
    with suppress(KeyboardInterrupt):
        mem.forget(seq=first)
    mem.finish_erasures()
    assert (mem.conversations()[1].messages, is_sound(mem)) == (11 if meanwhile == "append" else 10, True)


@pytest.fixture
def rewritten(monkeypatch):
    """The names of the files that VACUUM has rewritten."""
    names, vacuum = [], maintenance._vacuum
    monkeypatch.setattr(maintenance, "_vacuum", lambda each: (names.append(Path(each.filename).name), vacuum(each)))
    return names


def test_under_churn_no_file_keeps_a_byte_and_none_is_rewritten(sqlite_place, rewritten, tmp_path):
    """Two writers, rows that grow and move, bodies of every size, and bodies that leave and come back."""
    rng, gone = random.Random(1), []
    words = deedlog.View(
        "words",
        key=lambda e: e.body.user,
        fold=lambda s, e: [*s, str(e.body)[:300]],
        initial=[],
    )
    with deedlog.open(sqlite_place.location, views=[words]) as one, deedlog.open(sqlite_place.location) as two:
        users = [f"user{number}x" for number in range(30)]
        for turn in range(12):
            for user in rng.choices(users, k=60):
                text = f"said-{user} " * rng.choice([1, 3, 20, 60, 700])
                rng.choice([one, two]).conversation(f"of-{user}-{rng.randrange(4)}", user=user).append(said(text))
                if rng.random() < 0.3:
                    one.view("words").get(user), two.conversations(limit=1)
            two.recall("said", user=users[0])
            if turn == 3:
                one.archive(tmp_path / "archive", older_than=timedelta(0), purge=True)
                rewritten.clear()
                one.unarchive()
            gone.append(users.pop(rng.randrange(len(users))))
            assert rng.choice([one, two]).forget(user=gone[-1]).events
            assert [user for user in gone if sqlite_place.files_holding(user)] == []
        assert (rewritten, bool(sqlite_place.files_holding(users[0])), one.verify().ok) == ([], True, True)


@pytest.fixture
def as_released(monkeypatch):
    """Writes a log as release 0.1 did: without `secure_delete`, and without the table that says so."""

    @contextmanager
    def opened(location):
        with monkeypatch.context() as patch:
            patch.setattr(catalog, "_PRAGMAS", catalog._PRAGMAS.replace("secure_delete = ON", "secure_delete = OFF"))
            patch.setattr(schema, "SCRUBBED", "")
            with deedlog.open(location) as mem:
                yield mem

    return opened


@pytest.mark.parametrize(("others", "rewrites"), [(20, 1), (3000, 0)])
def test_a_log_from_the_release_is_rewritten_once_at_most(sqlite_place, as_released, rewritten, others, rewrites):
    with as_released(sqlite_place.location) as mem:
        mem.conversation("c", user="u").extend([said("okapi")] * 10)
        mem.conversation("other").extend([said("tapir " * 150)] * others)
    with deedlog.open(sqlite_place.location) as mem:
        mem.forget(user="u")
        assert sqlite_place.files_holding("okapi") == []
        mem.forget(seq=11)
    assert rewritten.count("default.log.db") == rewrites


@pytest.mark.parametrize("size", [1, 3000])
def test_what_the_release_left_in_freed_space_goes_too(sqlite_place, as_released, tmp_path, monkeypatch, size):
    with as_released(sqlite_place.location) as mem, monkeypatch.context() as patch:
        mem.conversation("other").extend([said("tapir " * 150)] * 3000)
        mem.conversation("c").extend([said("okapi " * size)] * 10)
        patch.setattr(mem._runtime.reader.log, "compact", lambda **_: None)  # As if it were killed.
        mem.archive(tmp_path / "archive", conversation="c", purge=True)
    with deedlog.open(sqlite_place.location) as mem:
        assert sqlite_place.files_holding("okapi")
        mem.forget(conversation="c")
        assert sqlite_place.files_holding("okapi") == []
