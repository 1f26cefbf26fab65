"""What comes back from an archive: its objects, and the answers of its program."""

import base64
import json
from datetime import timedelta
from unittest import mock

import deedlog
from deedlog.archives.targets import program
from tests.fuzz import mutations
from tests.support.world import Clock, said


def archive_objects(folder):
    """A reader gets the messages as they were, or an error. Verify agrees with the reader."""
    with deedlog.open(folder / "store", clock=Clock()) as mem:
        mem.conversation("c").extend(map(said, "abc"))
        mem.archive(folder / "cold", older_than=timedelta(0), purge=True)
        mem.forget(seq=2)
    (path,) = (folder / "cold").rglob("*.jsonl")
    sound = path.read_bytes()

    def attempt(rng):
        path.write_bytes(mutations.of_lines(rng, sound))
        with deedlog.open(folder / "store", read_only=True) as mem:
            try:
                messages = mem.conversation("c").messages()
            except deedlog.NewerFormat:
                return "refused"
            except deedlog.ArchiveError:
                assert not mem.verify(archives=True).ok, "verify passes an object that cannot be read"
                return "refused"
        assert messages == [said("a"), said("c")]
        return "accepted"

    return attempt


def archive_replies(folder):
    """No program is started: its output is handed straight to the parser."""
    target = program.ProgramTarget(["archiver"])
    answers = (
        {"protocol": 1, "success": True},
        {"protocol": 1, "success": True, "data": "aGVsbG8="},
        {"protocol": 1, "success": False, "error": "busy", "retry": True, "code": "unknown-operation"},
    )
    calls = {
        "put": lambda: target.put("a", b"hello"),
        "get": lambda: target.get("a"),
        "delete": lambda: target.delete("a"),
    }

    def attempt(rng):
        output, status = mutations.of_lines(rng, json.dumps(rng.choice(answers)).encode()), rng.choice((0, 0, 0, 1, -9))
        ending = program.ProgramResult(
            status=status,
            stdout=bytearray(output),
            stderr=bytearray(mutations.of_bytes(rng, b"warning\n")),
            trouble=None,
            left_input=False,
        )
        operation = rng.choice(list(calls))
        with mock.patch.object(program, "run_program", return_value=ending), mock.patch.object(program, "time"):
            try:
                result = calls[operation]()
            except deedlog.ArchiveError as error:
                assert len(str(error).encode()) < 2000, "the cause cannot be recorded"
                return "refused"
        answer = json.loads(output)
        assert (status, answer["success"], repr(answer["protocol"])) == (0, True, "1") and answer["success"] is True
        assert operation != "get" or result == (None if answer["data"] is None else base64.b64decode(answer["data"]))
        return "accepted"

    return attempt
