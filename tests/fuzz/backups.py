"""Manifests and parts. Digests are put right after most changes, or nothing would get past them."""

import json
import shutil
from hashlib import sha256

from msgspec import msgpack

import deedlog
from deedlog.events import values
from tests.fuzz import mutations
from tests.simulation.checkers.formats import rows_of_part, zstd
from tests.support.world import Clock, said

_ODD_CELLS = (
    None,
    True,
    0,
    -1,
    2,
    2**63 - 1,
    2**64 - 1,
    -(2**63),
    0.5,
    "",
    "\0",
    "erasure.applied",
    b"",
    b"{}",
    [],
    {},
)


class _Backup:
    def __init__(self, folder):
        self.folder, self._restored = folder / "backup", folder / "restored"
        with deedlog.open(folder / "store", clock=Clock()) as mem:
            chat = mem.conversation("c")
            for _ in range(2):
                chat.extend(map(said, "abc"), key="twice, so that a guard has a count")
            mem.forget(seq=2)
            mem.backup(self.folder, restore_point="first")
            chat.append(said("d"))
            mem.backup(self.folder)
            self._links = [event.link for event in mem.events()]
        self.files = {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def reset(self):
        for name, data in self.files.items():
            (self.folder / name).write_bytes(data)
        return json.loads(self.files["manifest.json"])

    def seal(self, wrapped):
        try:
            wrapped["sha256"] = sha256(values.canonical(wrapped["manifest"])).hexdigest()
        except (KeyError, TypeError, ValueError, OverflowError):
            wrapped = {"deedlog_backup": wrapped}
        (self.folder / "manifest.json").write_text(json.dumps(wrapped))

    def judge(self):
        """What passes must restore to the same history, and what fails must not restore."""
        try:
            is_sound = deedlog.verify_backup(self.folder).ok
        except deedlog.NewerFormat:
            return "refused"
        shutil.rmtree(self._restored, ignore_errors=True)
        try:
            results = deedlog.restore(self.folder, self._restored)
        except deedlog.BackupDamaged:
            assert not is_sound and not self._restored.exists(), "verifying and restoring disagree"
            return "refused"
        assert is_sound, "a backup that fails its check was restored"
        for result in results:
            with deedlog.open(self._restored, result.tenant, read_only=True) as mem:
                links = [event.link for event in mem.events()][: result.offset]
                assert mem.verify().ok and links == self._links[: len(links)], "another history was restored"
                assert result.offset < 3 or mem.conversation("c").messages()[:2] == [said("a"), said("c")]
                mem.guards()
        return "accepted"


def manifests(folder):
    backup = _Backup(folder)

    def attempt(rng):
        wrapped = backup.reset()
        if rng.random() < 0.2:
            (backup.folder / "manifest.json").write_bytes(mutations.of_bytes(rng, backup.files["manifest.json"]))
        else:
            backup.seal(mutations.of_value(rng, wrapped))
        return backup.judge()

    return attempt


def parts(folder):
    backup = _Backup(folder)

    def attempt(rng):
        wrapped = backup.reset()
        part = rng.choice(wrapped["manifest"]["tenants"]["default"]["parts"])
        path, roll = backup.folder / part["file"], rng.random()
        rows = list(map(list, rows_of_part(path)))
        try:
            frame = msgpack.encode(mutations.of_value(rng, rows, _ODD_CELLS) if roll < 0.6 else rows)
        except OverflowError:
            frame = b""
        plain = len(frame).to_bytes(4) + frame
        data = zstd.compress(mutations.of_bytes(rng, plain) if 0.6 <= roll < 0.85 else plain)
        path.write_bytes(data := mutations.of_bytes(rng, data) if roll >= 0.85 else data)
        part.update(bytes=len(data), sha256=sha256(data).hexdigest())
        backup.seal(wrapped)
        return backup.judge()

    return attempt
