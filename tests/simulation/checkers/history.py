"""One tenant's log as the raw rows show it, with folds of our own. It holds promises 1 and 2."""

import json
from collections import Counter
from hashlib import sha256

from tests.simulation.checkers import formats
from tests.simulation.checkers.formats import Row
from tests.simulation.checkers.violation import require


class History:
    def __init__(self):
        self.secret, self.rows, self._raw = None, [], []
        # By digest, for every body that was ever seen, in whatever history.
        self.bodies, self._fields = {}, {}
        self.ever_erased, self.ever_purged = set(), set()
        self.erased, self.purged = set(), set()

    def see(self, secret, raw):
        """Gives the rows that are new, or None if nothing has changed."""
        if raw == self._raw:
            return None
        rows, known = list(map(Row._make, raw)), len(self.rows)
        require(len(rows) >= known, 1, f"The log had {known} events, and now has {len(rows)}.")
        require(self.secret in (None, secret), 2, "The log's secret has changed.")
        for before, now in zip(self.rows, rows, strict=False):
            if before != now:
                require(before[:-1] == now[:-1], 2, f"The envelope of event {now.seq} has changed.")
                self._learn_body(now)
        self.secret, self.rows, self._raw = secret, rows, raw
        self._check_chain(known)
        self._fold_custody()
        return rows[known:]

    def go_back_to(self, count):
        """For a restore or a rollback, the only times when the log may get shorter."""
        self.rows, self._raw = self.rows[:count], None

    def shared_with(self, raw):
        return sum(ours.link == Row._make(theirs).link for ours, theirs in zip(self.rows, raw, strict=False))

    def fields(self, row):
        """Also of a body that has since gone."""
        return self._fields.get(row.body_digest, {})

    def stream(self, kind, name):
        wanted = self.secret and formats.stream_id(self.secret, kind, name)
        return [row for row in self.rows if row.stream == wanted]

    def of_type(self, *types):
        return [row for row in self.rows if row.type in types]

    def text(self, row):
        return self.fields(row).get("message", {}).get("content")

    def messages(self, chat, upto=None):
        """The rows that a reader of the conversation must get."""
        found = []
        for row in self.stream("conversation", chat):
            if row.seq in self.erased or (upto is not None and row.seq > upto):
                continue
            if row.type == "conversation.forked" and (at := self.fields(row).get("at")):
                found = self.messages(self.fields(row)["parent"], at)
            elif row.type == "message.added":
                found.append(row)
        return found

    def transcript(self, chat, upto=None):
        return [self.text(row) for row in self.messages(chat, upto)]

    def _check_chain(self, known):
        rows = self.rows
        versions = Counter(row.stream for row in rows[:known])
        for seq, row in enumerate(rows[known:], known + 1):
            previous = rows[seq - 2].link if seq > 1 else formats.first_link(self.secret)
            versions[row.stream] += 1
            require(row.seq == seq, 1, f"Event {row.seq} stands where {seq} should.")
            require(row.version == versions[row.stream], 1, f"Event {seq} skips or repeats a version.")
            require(row.link == formats.link(previous, row), 2, f"The link of event {seq} is not as documented.")
            require(seq == 1 or row.epoch >= rows[seq - 2].epoch, 2, f"The epoch goes back at event {seq}.")
            self._learn_body(row)
        require(not rows or rows[-1].ends_batch, 1, "The log ends in the middle of a batch.")

    def _learn_body(self, row):
        if row.body is not None:
            require(sha256(row.body).digest() == row.body_digest, 2, f"Event {row.seq} has another body.")
            self.bodies[row.body_digest], self._fields[row.body_digest] = row.body, json.loads(row.body)

    def _fold_custody(self):
        self.erased, self.purged = set(), set()
        for row in self.of_type("erasure.applied", "archive.purged", "archive.returned"):
            seqs = formats.seqs_in(self.fields(row).get("ranges", ()))
            if row.type == "erasure.applied":
                self.erased |= seqs
            else:
                self.purged = self.purged | seqs if row.type == "archive.purged" else self.purged - seqs
        self.purged -= self.erased
        self.ever_erased |= {self.rows[seq - 1].body_digest for seq in self.erased}
        self.ever_purged |= {self.rows[seq - 1].body_digest for seq in self.purged}
