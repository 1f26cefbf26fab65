import pytest

from tests.support import archive_program
from tests.support.processes import command, command_json
from tests.support.world import said

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_the_store(store, mem, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDLOG_STORE", store)
    monkeypatch.chdir(tmp_path)
    for name in ("okapi", "tapir"):
        mem.conversation(name, user=f"{name}-keeper").append(said(name))


def test_an_archive_program_that_says_false_and_exits_with_0_purges_nothing(place, tmp_path):
    archive = ("archive", "--to", archive_program.location(tmp_path / "a"), "--older-than", "30d", "--purge")
    exported = command("export").stdout
    archive_program.set_mode(tmp_path / "a", "says-false", after_probe=True)
    assert "still in the log" in command(*archive, status=1).stderr
    assert place.sql("SELECT seq FROM events WHERE body IS NULL") == []
    archive_program.set_mode(tmp_path / "a", "honest")
    assert command_json("hold", "tapir")[0]["conversation"] == "tapir"
    assert "1 purged, 1 kept by a hold" in command(*archive).stdout
    assert command("export").stdout == exported
    archive_program.set_mode(tmp_path / "a", "garbage")
    assert "was purged" in command("export", status=1).stderr
    command("verify", "--archives", status=1)


def test_forget_asks_first(mem):
    for answer in ("", "n\n"):
        assert "1 message.added" in command("forget", "--user", "okapi-keeper", input=answer, status=2).stderr
    assert (command_json("forget", "--seq", "1", "--dry-run")["events"], mem.head) == (1, 2)
    assert "Beyond reach" in command("forget", "--user", "okapi-keeper", input="y\n").stdout
    assert command_json("forget", "--conversation", "tapir", "--yes")["complete"]
    assert (command("export").stdout, command("log").stdout.count("(erased)")) == ("", 2)


def test_forget_by_age_spares_holds_and_can_keep_effects(mem, billing):
    mem.run("r", conversation="okapi").call(billing.refund(), order=1, cents=1)
    mem.hold("tapir", by="counsel")
    assert "Nothing that may be forgotten" in command("forget", "--older-than", "9999d", "--yes").stdout
    assert command_json("forget", "--older-than", "30d", "--yes")["complete"]
    assert ([each.id for each in mem.conversations()], len(mem.effects())) == (["tapir"], 1)
    assert command_json("forget", "--user", "okapi-keeper", "--keep-effects", "--dry-run")["events"] == 0
    command("forget", "--older-than", "30d", "--no-keep-effects", "--yes")
    assert mem.effects() == []
