"""The model of one tenant: what its workers have asked for, and what they were told."""

from dataclasses import dataclass

from tests.simulation.checkers.history import History


@dataclass
class Sent:
    """A batch of messages. `seq` is the answer, if one came. `is_refused` if it was told that nothing was written."""

    chat: str
    texts: list[str]
    key: str | None
    seq: int | None = None
    is_refused: bool = False


class TenantModel:
    def __init__(self, tenant, number, cap=9000, window_s=600):
        self.tenant, self.log, self.cap, self.window_s = tenant, History(), cap, window_s
        self._suffix, self._words, self._chats = f"t{number}x", 0, 0
        self.users = [self.word(), self.word()]
        self.owners = {}  # By conversation. Tenants use the same names.
        self.user_of = {user: user for user in self.users}  # By word.
        self.sent, self.retriable = {}, []
        self.orders, self.approved = {}, set()
        self.sales, self.votes = {}, set()  # The cents that each sale asks for; who has approved which request.
        self.may_lose_undo = False  # A rollback has happened, and the witness cannot be relied on to tell of it.
        self.threads = set()  # The conversations that a framework writes.
        self.states = {}  # What programs have saved, by the word in it.
        self.has_lost_key = False  # The key to the sealed secrets was in a folder that was lost.
        self.unprotected = set()  # The keys that a rollback hid, with nothing to tell of them.
        self.hidden, self.witnessed_erasures = set(), set()  # What only the default witness can tell of.
        self.revoked, self.denied_calls = set(), set()
        self.erasures_in = {}  # By backup: those whose receipts say that they have reached it.
        self.asked_to_forget = set()
        self.scopes = {}  # By erasure: the digests of the bodies that it must take.
        self.owed_erasures, self.forgotten = set(), set()
        self.torn_users = set()  # A write for them, after they were forgotten, lies half done on the disk.
        self.rewinds, self.rotten, self.unnoticed_epoch = 0, False, None
        self.backups, self.digests = [], {}

    def word(self, user=None):
        self._words += 1
        word = f"zq{self._words}{self._suffix}"
        if user:
            self.user_of[word] = user
        return word

    def owns(self, word):
        return word.endswith(self._suffix)

    def new_chat(self, user):
        self._chats += 1
        self.owners[name := f"chat-{self._chats}"] = user
        return name

    def pick_chat(self, rng):
        current = [chat for chat, user in self.owners.items() if user in self.users]
        if not current or rng.random() < 0.5 / len(current) ** 2:
            return self.new_chat(rng.choice(self.users))
        return rng.choice(current)

    def retire(self, user):
        """No new work begins for a user who is being forgotten, so that the id itself has to vanish."""
        if user in self.users:
            self.users[self.users.index(user)] = successor = self.word()
            self.user_of[successor] = successor

    def outside_key(self, order):
        return f"order-{order}" if self.tenant == "default" else f"{self.tenant}::order-{order}"

    def has_flawed_archive(self):
        """A copy has rotted, or another history has erased from it what this one still has."""
        log = self.log
        return self.rotten or any(row.body_digest in log.ever_erased and row.seq not in log.erased for row in log.rows)

    def restorable(self):
        return [each for each in self.backups if (each / "manifest.json").exists()]

    def note_rewind(self):
        self.rewinds += 1
        self.retriable = []
