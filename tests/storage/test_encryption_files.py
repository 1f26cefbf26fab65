"""Backups and archives, which are encrypted when DEEDLOG_KEY is set."""

import io
import json
import os
import random
from datetime import timedelta

import pytest

import deedlog
from deedlog.storage import encryption
from tests.support.stores import files_holding
from tests.support.world import said

FIRST, SECOND = "first key, long enough", "second key, long enough"
ZSTD = b"\x28\xb5\x2f\xfd"


@pytest.fixture
def use_key(monkeypatch):
    def use(key, old=""):
        monkeypatch.setenv("DEEDLOG_KEY", key)
        monkeypatch.setenv("DEEDLOG_OLD_KEYS", old)

    return use


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


def talk(mem, *names):
    for name in names:
        mem.conversation(name).append(said(f"about {name}"))


def is_encrypted(folder):
    is_hidden = set(json.loads((folder / "manifest.json").read_text())) == {"deedlog_backup", "key", "encrypted"}
    return is_hidden and not any(ZSTD in part.read_bytes()[:64] for part in folder.glob("*.zst"))


def restored(folder):
    deedlog.restore(folder, store := folder.with_name(os.urandom(4).hex()))
    with deedlog.open(store) as mem:
        return [each.id for each in mem.conversations()]


@pytest.mark.parametrize("size", [0, 1, 2**20, 2 * 2**20 + 1])
def test_a_file_of_any_size_comes_back_under_its_own_name_only(size):
    data, file, key = random.Random(size).randbytes(size), io.BytesIO(), encryption.key_from(FIRST)
    with encryption.encrypted_writer(file, key, "a") as stream:
        stream.write(data)
    assert encryption.decrypted_reader(io.BytesIO(file.getvalue()), key, "a").read() == data
    if size:
        with pytest.raises(encryption.DecryptionError):
            encryption.decrypted_reader(io.BytesIO(file.getvalue()), key, "b").read()


def test_a_backup_is_encrypted_and_a_wrong_key_is_a_clear_error(mem, backup, use_key, tmp_path):
    use_key(FIRST)
    for name in ("okapi", "tapir"):
        talk(mem, name)
        made = mem.backup(backup)
    assert (made.kind, made.is_encrypted, is_encrypted(backup)) == ("incremental", True, True)
    assert (files_holding(backup, mem._runtime.reader.log.identity.secret.hex()), restored(backup)) == (
        [],
        ["okapi", "tapir"],
    )
    for key, cause in ((SECOND, "another key"), ("", "is not set")):
        use_key(key)
        for use in (deedlog.verify_backup, mem.backup, lambda folder: deedlog.restore(folder, tmp_path / "new")):
            with pytest.raises(deedlog.EncryptionKeyError, match=cause):
                use(backup)
    use_key(FIRST)
    assert deedlog.verify_backup(backup).ok and not (tmp_path / "new").exists()


@pytest.mark.parametrize("pattern", ["manifest.json", "*.zst"])
def test_a_changed_backup_is_damaged(mem, backup, use_key, pattern):
    use_key(FIRST)
    talk(mem, "okapi")
    mem.backup(backup)
    data = (path := next(backup.glob(pattern))).read_bytes()
    path.write_bytes(data[:-40] + (b"A" if data[-40:-39] != b"A" else b"B") + data[-39:])
    assert not deedlog.verify_backup(backup).ok


def test_a_plain_backup_still_opens_and_the_next_run_leaves_nothing_under_an_earlier_key(mem, backup, use_key):
    talk(mem, "okapi")
    mem.backup(backup)
    use_key(FIRST)
    assert (restored(backup), is_encrypted(backup)) == (["okapi"], False)
    assert (mem.backup(backup).kind, is_encrypted(backup)) == ("full", True)
    use_key(SECOND, FIRST)
    mem.backup(backup)
    use_key(SECOND)
    assert restored(backup) == ["okapi"]


def test_an_erasure_rewrites_an_encrypted_backup_or_names_it(mem, backup, use_key):
    use_key(FIRST)
    talk(mem, "okapi", "tapir", "zebra")
    mem.backup(backup)
    use_key("")
    assert any(f"{backup}, which cannot be read" in each for each in mem.forget(conversation="okapi").beyond_reach)
    use_key(FIRST)
    assert mem.forget(conversation="tapir").backups == [str(backup)]
    assert (is_encrypted(backup), restored(backup)) == (True, ["zebra"])


def test_the_log_that_a_restore_replaces_is_encrypted_too(store, backup, use_key):
    use_key(FIRST)
    with deedlog.open(store) as mem:
        talk(mem, "okapi")
        mem.backup(backup)
    assert is_encrypted(backup / deedlog.restore(backup, store, replace=True)[0].replaced)


def test_archives_are_encrypted_old_ones_open_and_erasures_reach_both(store, tmp_path, use_key):
    cold, everything = tmp_path / "cold", {"older_than": timedelta(0), "purge": True}
    with deedlog.open(store) as mem:
        talk(mem, "okapi", "zebra")
        mem.archive(cold, **everything)
        use_key(FIRST)
        talk(mem, "tapir", "yak")
        mem.archive(cold, **everything)
    assert (bool(files_holding(cold, "okapi")), files_holding(cold, "tapir")) == (True, [])
    use_key(SECOND)
    with deedlog.open(store) as mem:
        assert mem.conversation("okapi").messages() == [said("about okapi")]
        with pytest.raises(deedlog.ArchiveError, match="another key"):
            mem.conversation("tapir").messages()
    use_key(SECOND, FIRST)
    with deedlog.open(store) as mem:
        mem.forget(conversation="okapi"), mem.forget(conversation="tapir")
    use_key(SECOND)
    with deedlog.open(store) as mem:
        assert ([each.id for each in mem.conversations()], mem.verify(archives=True).ok) == (["zebra", "yak"], True)
        assert files_holding(cold, "about") == []
        data = (path := next(cold.rglob("*.jsonl"))).read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        assert not mem.verify(archives=True).ok


def test_an_erasure_that_has_only_an_old_key_leaves_an_archive_encrypted(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDLOG_KEY", "a" * 32)
    with deedlog.open(tmp_path / "desk") as mem:
        for name in ("okapi", "tapir"):
            mem.conversation(name).append({"role": "user", "content": name})
        mem.archive(tmp_path / "cold", older_than=timedelta(0), purge=True)
    monkeypatch.delenv("DEEDLOG_KEY")
    monkeypatch.setenv("DEEDLOG_OLD_KEYS", "a" * 32)
    with deedlog.open(tmp_path / "desk") as mem:
        assert mem.forget(conversation="okapi").archive_objects == 1
        assert mem.conversation("tapir").messages()[0]["content"] == "tapir"
    assert not any(b"tapir" in path.read_bytes() for path in (tmp_path / "cold").rglob("*") if path.is_file())
