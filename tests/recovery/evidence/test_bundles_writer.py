import json

import pytest

from deedlog.events.errors import CorruptLog, InvalidInput, NotFound
from deedlog.recovery.bundles import verify_bundle, write_bundle
from tests.support.world import said


@pytest.fixture
def reader(mem):
    mem.conversation("c").extend(map(said, "abc"))
    mem.conversation("other").append(said("private words"), key="k")
    return mem._runtime.reader


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/bundle"


@pytest.mark.parametrize(("first", "last", "events"), [(1, None, 4), (2, 3, 2), (4, 4, 1)])
def test_a_range_verifies(reader, path, key, public_key, first, last, events):
    written = write_bundle(reader, path, key, first, last)
    assert verify_bundle(path, public_key) == written
    assert (written.ok, written.bodies, written.link) == (True, events, reader.head_at(last or 4).link.hex())
    assert reader.log.identity.secret.hex() not in path.read_text()
    assert (list(path.parent.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o600)


def test_many_pages(mem, reader, path, key, public_key):
    mem.conversation("c").extend(said(str(number)) for number in range(4100))
    seen = []
    write_bundle(reader, path, key, progress=lambda *at: seen.append(at))
    assert (verify_bundle(path, public_key).events, len(seen), seen[-1]) == (4104, 3, (4104, 4104))


def test_a_conversation_has_its_runs_and_nothing_of_others(mem, reader, path, key, public_key):
    for name in ("c", "other"):
        mem.run(f"run-{name}", conversation=name).complete()
    write_bundle(reader, path, key, conversation="c")
    shown = [line["type"] for line in map(json.loads, path.read_text().splitlines()) if line.get("body")]
    assert shown == ["message.added"] * 3 + ["run.started", "run.ended"]
    assert "private" not in path.read_text() and "other" not in path.read_text()
    result = verify_bundle(path, public_key)
    assert (result.ok, result.withheld) == (True, 3)


@pytest.mark.parametrize(
    "statement", ["UPDATE events SET body = 'x'", "UPDATE events SET time_us = 1", "DELETE FROM events"]
)
def test_damage_is_never_signed(reader, place, path, key, statement):
    place.tamper(f"{statement} WHERE seq = 2")
    with pytest.raises(CorruptLog, match="Event 2"):
        write_bundle(reader, path, key, conversation="other")
    assert list(path.parent.iterdir()) == []


def test_refusals(reader, path, key):
    for options in ({"first": 0}, {"first": 3, "last": 2}, {"last": 5}, {"first": "1"}, {"conversation": ""}):
        with pytest.raises(InvalidInput):
            write_bundle(reader, path, key, **options)
    with pytest.raises(NotFound):
        write_bundle(reader, path, key, conversation="typo")
    with pytest.raises(InvalidInput, match="already exists"):
        write_bundle(reader, path, key, progress=lambda *_: path.write_text("made meanwhile"))
    assert [each.read_text() for each in path.parent.iterdir()] == ["made meanwhile"]


def test_half_an_emoji_is_no_damage(mem, reader, path, key, public_key):
    for name in ("c", "other"):
        mem.conversation(name).append(said("cut off: \ud83d"))
    write_bundle(reader, path, key, conversation="c")
    result = verify_bundle(path, public_key)
    assert (result.ok, result.bodies, result.withheld) == (True, 4, 2)


def test_a_conversation_has_an_effect_that_another_first_asked_for(mem, reader, path, key, billing):
    refund = billing.refund()
    for name in ("other", "c"):
        mem.run(f"run-{name}", conversation=name).call(refund, order=1842, cents=4800)
    mem.run("run-other").call(refund, order=7, cents=100)
    write_bundle(reader, path, key, conversation="c")
    shown = [line["type"] for line in map(json.loads, path.read_text().splitlines()) if line.get("body")]
    assert shown.count("attempt.succeeded") == 1
