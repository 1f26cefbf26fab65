"""What people and their programs do through the service, while processes are killed around them."""

from contextlib import ExitStack, contextmanager, suppress

import deedlog
from deedlog.client import Client, NotAuthenticated, ServiceError
from tests.simulation.checkers import appends, formats, promises, retention, states
from tests.simulation.checkers.model import Sent
from tests.simulation.checkers.violation import Violation, require
from tests.soak import program

ROLES = {"bot": "agent", "lead-1": "approver", "lead-2": "approver", "operator": "admin"}
# Any call can meet a store or a server that is down, or a token that a rollback has suspended.
_OUTAGES = (deedlog.StoreError, ServiceError, NotAuthenticated, deedlog.ProviderUnavailable)
_STOPPED = (deedlog.NotPerformed, deedlog.RunFinished, deedlog.LeaseHeld, deedlog.NotFound, deedlog.Erased)
_WAITING = (deedlog.ApprovalRequired, deedlog.OutcomeUnknown, deedlog.EffectsPaused, deedlog.CapReached, deedlog.Denied)
_ACTIONS = {}


def action(weight, *refusals):
    """`refusals` are the errors that are answers."""

    def register(method):
        _ACTIONS[method.__name__] = weight, refusals
        return method

    return register


class Person(ExitStack):
    """One thread's clients of one tenant. The model is read and changed only under the soak's lock."""

    def __init__(self, soak, book, rng):
        super().__init__()
        self.soak, self.book, self.rng, self.lock = soak, book, rng, soak.lock
        self.clients = {name: self.enter_context(Client(soak.url, soak.tokens[book.tenant, name])) for name in ROLES}
        self.bot, self.operator = self.clients["bot"], self.clients["operator"]
        self.sales = program.sales_of(book.tenant)

    def act(self, name=None, **options):
        name = name or self.rng.choices(list(_ACTIONS), [weight for weight, _ in _ACTIONS.values()])[0]
        try:
            getattr(self, name)(**options)
            outcome = "done"
        except (*_OUTAGES, *_ACTIONS[name][1]) as error:
            outcome = type(error).__name__
        except Exception as error:
            raise Violation(None, f"{name} raised {error!r}") from error
        with self.lock:
            self.soak.outcomes[name, outcome] += 1

    @contextmanager
    def _looking(self):
        with self.lock:
            self.soak.look(self.book)
            yield self.book.log

    def _chat(self):
        with self.lock:
            return (chat := self.book.pick_chat(self.rng)), self.book.owners[chat]

    @action(10, deedlog.Erased)
    def append(self):
        book, (chat, user) = self.book, self._chat()
        with self.lock:
            sent = Sent(chat, [f"about {book.word(user)}" for _ in range(self.rng.choice((1, 1, 3)))], None)
            book.sent |= dict.fromkeys(sent.texts, sent)
            head = len(book.log.rows)
        answer = self.bot.conversation(chat, user=user).extend(
            [{"role": "user", "content": each} for each in sent.texts]
        )
        with self._looking() as log:
            if not log.erased.intersection(range(answer.seq - len(sent.texts) + 1, answer.seq + 1)):
                appends.check_answer(book, sent, answer.seq, head + 1)

    @action(3)
    def read(self):
        chat, _ = self._chat()
        with self._looking() as log:
            before, forgotten = log.transcript(chat), self.book.forgotten
        got = [message["content"] for message in self.bot.conversation(chat).messages()]
        with self._looking() as log:
            retention.check_lacks(forgotten, "a read", repr(got).encode())
            # An erasure hides its messages from when it is asked for, and takes them a moment later.
            if retention.requested(log) <= retention.completed(log):
                stayed = [text for text in log.transcript(chat) if text in before]
                require([text for text in got if text in stayed] == stayed, 1, f"{chat} reads as {got}, for {stayed}.")

    @action(2)
    def recall(self):
        (_, user), book = self._chat(), self.book
        with self._looking():
            question, forgotten = " ".join(list(book.user_of)[-30:]), book.forgotten
        found = self.bot.recall(question, user=user, limit=50, history=True)
        with self.lock:
            promises.check_recalled(book, user, [hit.text for hit in found.hits], forgotten)

    @action(0.7)
    def forget(self):
        book, (chat, user) = self.book, self._chat()
        with self._looking() as log:
            waiting = {thread for thread, *_ in self.soak.world.messages[book.tenant]}
            choices = [("conversation", chat), ("user", user)]
            choices += [("conversation", thread) for thread in sorted(book.threads - waiting - self.soak.closed)[-1:]]
            choices += [("event", row) for row in log.messages(chat)[-2:]]
            scope, name = self.rng.choice(choices)
            subject = name.body_digest if scope == "event" else formats.stream_id(log.secret, scope, name)
            book.asked_to_forget.add((scope, subject.hex()))
            book.retire(name)
            self.soak.closed.add(name)
        receipt = self.operator.forget(**{"seq": name.seq} if scope == "event" else {scope: name})
        with self._looking() as log:
            require(receipt.id in retention.completed(log), 7, "An erasure that is not complete was acknowledged.")
            book.owed_erasures.add(receipt.id)

    @action(2)
    def save_state(self):
        with self.lock:
            state = states.new_state(self.book, self.rng)
        self.bot.run("job").checkpoint(state)

    @action(2)
    def load_state(self):
        head = len(self.book.log.rows)
        got = self.bot.run("job").last_checkpoint()
        with self._looking():
            states.check_loaded(self.book, "job", got, head)

    def _sale(self, kind):
        """A new one, or a recent one again: the program that sends it may not know that it was done."""
        with self.lock:
            own = self.soak.sales[self.book.tenant, kind]
            if not own or self.rng.random() < 0.6:
                own.append(len(self.book.sales))
                self.book.sales[own[-1]] = self.rng.choice((3000, 4000, 6000))
                return own[-1]
            return self.rng.choice(own[-8:])

    @contextmanager
    def _claiming(self, sale):
        """The server cannot see whether a remote caller is still at work, so an operator has to."""
        with self.lock:
            is_free = (self.book, sale) not in self.soak.claimed
            self.soak.claimed.add((self.book, sale))
        try:
            yield is_free
        finally:
            if is_free:
                self.soak.claimed.discard((self.book, sale))

    @action(4)
    def start_sale(self):
        sale = self._sale("worker")
        self.bot.start("sell", f"sale-{sale}", sale=sale, cents=self.book.sales[sale])

    @action(2, *_WAITING, *_STOPPED)
    def sell_remotely(self):
        with self._claiming(sale := self._sale("client")) as is_free:
            if is_free:
                self.bot.run(f"remote-{sale}").call(self.sales.effects[0], sale=sale, cents=self.book.sales[sale])

    @action(2.5)
    def write_to_agent(self):
        book, queue = self.book, self.soak.world.messages[self.book.tenant]
        with self.lock:
            if len(queue) < 3:
                sale, threads = self._sale("chat"), sorted(book.threads - self.soak.closed)
                thread = self.rng.choice([*threads[-1:], f"thread-{len(book.threads):04}"])
                book.threads.add(thread)
                word = book.word(user := f"owner-of-{thread}")
                book.states[word] = f"buy {sale} {book.sales[sale]} {word} with {states.secret(self.rng)}"
                queue.append((thread, user, word, book.states[word]))

    @action(7, deedlog.AlreadyDecided, deedlog.InvalidInput, deedlog.NotFound, deedlog.Erased)
    def vote(self, verdict=None):
        for approval in self.operator.approvals()[:3]:
            by, choice = (
                self.rng.choice(("lead-1", "lead-2")),
                verdict or self.rng.choice(("yes",) * 12 + ("edit", "no")),
            )
            with self.lock:
                self.book.votes.add((approval.id, by))
            if choice == "no":
                self.clients[by].deny(approval.id)
            else:
                self.clients[by].approve(approval.id, arguments={"cents": 5000} if choice == "edit" else approval.edits)

    @action(3)
    def settle(self):
        world = self.soak.world
        for effect in self.operator.effects(("started", "unknown", "held"))[:6]:
            with self._claiming(sale := int(effect.key.rpartition("-")[2])) as is_free, ExitStack() as stack:
                if is_free:
                    with self.lock:
                        world.frozen.add((self.book, sale))
                        stack.callback(world.frozen.discard, (self.book, sale))
                        is_done = any(
                            each.key.endswith(effect.key) and each.tenant == self.book.tenant for each in world.deeds
                        )
                    attempt = effect.attempts[-1].number if effect.attempts else None
                    with suppress(deedlog.AlreadyDecided, deedlog.InvalidInput, deedlog.OutcomeUnknown, *_STOPPED):
                        self.operator.settle(effect.key, performed=is_done, reason="Checked", attempt=attempt)

    @action(0.3)
    def pause(self):
        self.operator.pause()

    @action(3)
    def unpause(self):
        self.operator.unpause()

    @action(0.3, *_STOPPED)
    def cancel_sale(self):
        if (run := self.operator.run(f"sale-{self._sale('worker')}")).state():
            run.cancel()
