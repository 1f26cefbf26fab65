"""Stores one of everything, in today's format: `python -m tests.release.fixture_writer FOLDER`.

What it made for a release is never made again: a later format, or a new type of event, gets a new folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import deedlog
from deedlog.relay import records
from tests.release import story, story_2
from tests.support import postgres
from tests.support.stores import PostgresPlace, SqlitePlace
from tests.support.world import Billing, Clock, said


def make(place):
    """In the current folder. The log has been through a restore, so it has two epochs."""
    store, clock, billing = place.location, Clock(), Billing(Path("billing.jsonl"))
    options = {"clock": clock, "witness": "witness.db"}
    with deedlog.open(store, "Other", clock=clock) as mem:
        mem.conversation("talk").append(said("Another tenant's"))
    shutil.copy(story_2.tell_of_trouble(place, clock, billing), "default_witness.db")
    with deedlog.open(store, **options) as mem:
        mem.conversation("before").append(said("Before the restore"))
        mem.backup("early")
    deedlog.restore("early", store, replace=True, **options)
    for each in ("early", "early-replaced"):
        shutil.rmtree(each)
    with deedlog.open(store, views=[story.SPOKEN], **options) as mem:
        kept = story.tell(mem, clock, billing, "archive")
        kept |= story_2.tell(mem, billing)
        deedlog.backup(store, "backup")
        mem.conversation("before").append(said("In the backup's second part"))
        deedlog.backup(store, "backup")
        mem.rebuild()
        mem.recall("deploy", user="kim")
        kept |= {"public_key": deedlog.generate_key("key"), "head": mem.head, "link": mem.verify().link}
        kept |= {"signed": json.loads(deedlog.events.values.encode(mem.sign_head("key"))), "now": clock.now.isoformat()}
        mem.evidence("evidence.jsonl", key="key", conversation="talk")
        log = mem._runtime.reader.bare
        relayed = records.of_entries(mem.tenant, log.identity.log_id.hex(), 1, log.read(0, limit=3), 64)
        kept["records"] = [
            [key.decode(), value.decode(), [[k, v.decode()] for k, v in headers or ()]]
            for key, value, headers in relayed
        ]
    Path("kept.json").write_text(json.dumps(kept, indent=1) + "\n")
    for path in Path().glob("key*"):
        path.unlink()


def main(out):
    with postgres.Server() as server, tempfile.TemporaryDirectory(prefix="deedlog-", dir="/tmp") as scratch:
        os.environ.update(XDG_STATE_HOME=scratch, DEEDLOG_CALLERS=scratch, OPENAI_AGENTS_DISABLE_TRACING="1")
        for kind, place in (("sqlite", SqlitePlace(Path("store"))), ("postgres", PostgresPlace(server.url))):
            (folder := Path(scratch, kind)).mkdir()
            with chdir(folder), patch("socket.gethostname", lambda: "desk"):
                make(place)
            shutil.copytree(folder, out / kind, ignore=shutil.ignore_patterns("*.lock", "*.callers"))
        command = [postgres.find("pg_dump"), "--inserts", "--no-owner", server.url]
        dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        # Without psql's own commands, so that any client can load it.
        (out / "postgres" / "store.sql").write_text("".join(line for line in dump.splitlines(True) if line[0] != "\\"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
