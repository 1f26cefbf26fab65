"""Seeded random walks over every way of changing a log, checked against a model after each step."""

import random
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest

import deedlog
from tests.support.world import Billing, said

OPS = {
    "append": 8,
    "fork": 2,
    "summarize": 2,
    "stream": 2,
    "effect": 4,
    "archive": 4,
    "unarchive": 1,
    "hold": 1,
    "forget": 4,
    "backup": 3,
    "restore": 3,
    "copy": 1,
    "rollback": 1,
}


class Walk:
    def __init__(self, seed, root):
        self.rng, self.root = random.Random(seed), root
        self.store = root / "store"
        self.witness = root / "witness.db" if seed % 2 else None
        self.billing = Billing(root / "billing")
        self.refund = self.billing.refund(self.billing.provider(lookup=None))
        self.n, self.trace, self.backups, self.snapshots = 0, [], [], []
        self.ever = {}  # word -> (conversation, the messages that it summarises, or None)
        self.owner = {}  # conversation -> user
        self.live = {}  # word -> seq, in the present history
        self.chats = {}  # conversation -> (first seq, words inherited)
        self.gone, self.closed, self.excused = set(), set(), set()
        self.users = [self.name("user"), self.name("user")]
        self.open()

    def open(self):
        self.mem = deedlog.open(self.store, witness=self.witness)

    def name(self, kind):
        self.n += 1
        return f"{kind}zq{self.n}x"

    def words(self, chat):
        own = [w for w in self.live if self.ever[w] == (chat, None)]
        return [w for w in self.chats[chat][1] + own if w not in self.gone]

    def pick(self):
        names = [c for c in self.chats if c not in self.closed]
        return self.rng.choice(names) if names else None

    def add(self, word, chat, seq, covers=None):
        self.ever[word], self.live[word] = (chat, covers), seq
        return word, chat, seq

    def append(self):
        if not (chat := self.pick()) or self.rng.random() < 0.25:
            chat = self.name("chat")
            self.owner[chat] = self.rng.choice(self.users)
        word = self.name("word")
        seq = self.mem.conversation(chat, user=self.owner[chat]).append(said(word), key=word).seq
        self.chats.setdefault(chat, (seq, []))
        return self.add(word, chat, seq)

    def fork(self):
        if (chat := self.pick()) and self.words(chat):
            self.mem.conversation(chat).fork(new := self.name("chat"))
            self.owner[new], self.chats[new] = self.owner[chat], (self.mem.head, self.words(chat))
            return chat, new
        return None

    def summarize(self):
        if (chat := self.pick()) and (words := self.words(chat)):
            conversation = self.mem.conversation(chat)
            conversation.messages()
            seq = conversation.summarize(word := self.name("sum"), last=self.live[words[-1]]).seq
            conversation.context(1000)
            return self.add(word, chat, seq, tuple(words))
        return None

    def stream(self):
        if (chat := self.pick()) and self.words(chat):
            with self.mem.conversation(chat).stream(self.name("reply")) as reply:
                reply.write(word := self.name("word"))
            return self.add(word, chat, self.mem.conversation(chat).page(limit=1, from_end=True).items[0].seq)
        return None

    def effect(self):
        if chat := self.pick():
            order = self.rng.randrange(6)
            with suppress(deedlog.OutcomeUnknown, deedlog.Erased, deedlog.WrongUser):
                run = self.mem.run(self.name("run"), conversation=chat)
                run.call(self.refund, order=order, cents=1)
                run.complete()
            return chat, order
        return None

    def archive(self):
        chat = self.pick() if self.rng.random() < 0.4 else None
        how = {"conversation": chat, "older_than": timedelta(0), "purge": self.rng.random() < 0.7}
        self.mem.archive(self.root / (to := self.rng.choice(["cold1", "cold1", "cold2"])), **how)
        return to, chat, how["purge"]

    def unarchive(self):
        return self.mem.unarchive(conversation=self.pick() if self.rng.random() < 0.5 else None)

    def hold(self):
        if chat := self.pick():
            self.rng.choice([self.mem.hold, self.mem.lift_hold])(chat, by="counsel")
            return chat
        return None

    def forget(self):
        if not (chat := self.pick()):
            return None
        roll, chats, words = self.rng.random(), set(), set()
        if roll < 0.6:
            if not self.words(chat):
                return None
            words = {self.rng.choice(self.words(chat))}
            what = {"seq": self.live[min(words)]}
        elif roll < 0.85:
            what, chats = {"conversation": chat}, {chat}
        else:
            user = self.owner[chat]
            what, chats, words = {"user": user}, {c for c in self.owner if self.owner[c] == user}, {user}
            self.users = [u for u in self.users if u != user] + [self.name("user")]
        self.trace.append(("forgetting", what))
        assert self.mem.forget(**what, override_hold=True).complete
        words |= {w for w, (c, _) in self.ever.items() if c in chats}
        words |= {w for w, (_, covers) in self.ever.items() if covers and words & set(covers)}
        self.gone |= words
        self.closed |= chats
        return sorted(words)

    def backup(self):
        if self.backups and self.backups[-1][3] and self.rng.random() < 0.4:
            folder = self.backups.pop()[0]
        else:
            folder = self.root / self.name("backup")
        head = self.mem.backup(folder).head
        self.backups.append([folder, head, (dict(self.live), dict(self.chats)), True])
        self.scan(folder)
        return folder.name, head

    def go_back(self, state, offset):
        # What was archived from a lost part is named as beyond reach.
        self.excused |= set(self.ever) | set(self.owner.values())
        self.live = {w: seq for w, seq in state[0].items() if seq <= offset}
        self.chats = {c: each for c, each in state[1].items() if each[0] <= offset}
        for each in self.backups:
            each[3] = False

    def restore(self):
        if not self.backups:
            return None
        folder, head, state, _ = self.rng.choice(self.backups)
        at = self.rng.randint(0, head) if self.rng.random() < 0.5 else None
        is_lost = bool(self.witness) and self.rng.random() < 0.5
        self.trace.append(("restoring", folder.name, at, "store lost" * is_lost))
        self.mem.close()
        if is_lost:
            shutil.rmtree(self.store)
        (result,) = deedlog.restore(folder, self.store, at=at, replace=True, witness=self.witness)
        assert not result.pending, result.pending
        self.go_back(state, result.offset)
        self.open()
        return result.offset

    def rollback(self):
        if not self.witness:
            return
        self.mem.close()
        if self.snapshots and self.rng.random() < 0.6:
            folder, state = self.rng.choice(self.snapshots)
            shutil.rmtree(self.store)
            shutil.copytree(folder, self.store)
            self.go_back(state, 1 << 60)
            done = "put back", folder.name
        else:
            shutil.copytree(self.store, folder := self.root / self.name("snapshot"))
            self.snapshots.append((folder, (dict(self.live), dict(self.chats))))
            done = "took", folder.name
        self.trace.append(done)
        self.open()

    def copy(self):
        to = self.root / f"copy{[each.epoch for each in self.mem.rollbacks()]}{len(self.excused)}"
        try:
            deedlog.copy(self.store, to)
        except deedlog.InvalidInput:
            return "another history"
        self.scan(to)
        with deedlog.open(to, read_only=True) as copied:
            self.compare(copied)
        return to.name

    def scan(self, folder, excused=frozenset()):
        words = "\n".join(self.gone - excused)
        found = subprocess.run(["grep", "-rlaFs", "-f", "-", folder], input=words, capture_output=True, text=True)
        assert found.stdout == ""

    def compare(self, mem):
        for chat in self.chats:
            got = [m["content"] for m in mem.conversation(chat).messages()]
            assert not set(got) & self.gone if chat in self.closed else got == self.words(chat)

    def check(self):
        assert max(Counter(p["key"] for p in self.billing.payments).values(), default=0) < 2, "paid twice"
        self.compare(self.mem)
        assert (verified := self.mem.verify(archives=True)).ok, verified
        if self.gone:
            self.scan(self.store)
            self.scan(self.root / "cold1", self.excused)
            self.scan(self.root / "cold2", self.excused)

    def step(self):
        (op,) = self.rng.choices(list(OPS), list(OPS.values()))
        self.trace.append(op)
        at = len(self.trace) - 1
        self.trace[at] = (op, getattr(self, op)())
        self.check()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [7, 8, 17, 21])
def test_nothing_is_lost_repeated_or_left_behind(seed, tmp_path):
    walk = Walk(seed, tmp_path)
    try:
        for _ in range(60):
            walk.step()
    finally:
        walk.mem.close()
        print(*walk.trace, sep="\n")
