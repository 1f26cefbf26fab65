"""Any sequence of calls leaves a store in the state of a plain in-memory model, now and at every offset."""

import copy
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import deedlog
from tests.support.world import Billing, Clock, raises, said

chats, orders, handles = st.sampled_from("ab"), st.sampled_from([1, 2]), st.sampled_from([0, 1])


class Machine(RuleBasedStateMachine):
    def __init__(self, place, folder):
        super().__init__()
        place.wipe()
        (folder / "billing").unlink(missing_ok=True)
        self.place, self.clock, self.billing = place, Clock(), Billing(folder / "billing")
        self.provider = self.billing.provider(settle=timedelta(0))
        self.refund = self.billing.refund(self.provider, approval=True)
        self.mems = [deedlog.open(place.location, clock=self.clock) for _ in range(2)]
        self.messages, self.keys, self.past = {"a": [], "b": []}, {}, []
        self.asked, self.denied, self.paid = {}, set(), {}

    def teardown(self):
        with self.mems[0] as mem, self.mems[1]:
            assert mem.verify().ok
            assert [event.seq for event in mem.events()] == list(range(1, mem.head + 1))

    @rule(
        who=handles,
        name=chats,
        texts=st.lists(st.sampled_from("xy"), min_size=1, max_size=3),
        key=st.none() | st.sampled_from("jk"),
        expected=st.none() | st.integers(0, 3),
    )
    def append(self, who, name, texts, key, expected):
        mem, batch = self.mems[who], [said(text) for text in texts]
        head, earlier = mem.head, self.keys.get((name, key))

        def extend():
            return mem.conversation(name).extend(batch, key=key, expected_version=expected).seq

        if earlier and earlier[0] == batch:
            assert extend() == earlier[1]
        elif earlier or expected not in (None, len(self.messages[name])):
            pytest.raises(deedlog.KeyConflict if earlier else deedlog.VersionConflict, extend)
        else:
            head += len(batch)
            assert extend() == head
            self.messages[name] += batch
            if key:
                self.keys[name, key] = (batch, head)
        assert mem.head == head

    @rule(who=handles, order=orders, cents=st.sampled_from([48, 480]), fault=st.sampled_from([None, "before", "after"]))
    def call(self, who, order, cents, fault):
        self.billing.before = self.billing.after = None
        if fault:
            setattr(self.billing, fault, raises(TimeoutError()))

        def call():
            return self.mems[who].run(f"run-{who}").call(self.refund, order=order, cents=cents)

        request = self.asked.get(order)
        if order in self.paid and self.paid[order] == cents:
            assert call()["cents"] == cents
        elif (order, cents) in self.denied:
            pytest.raises((deedlog.Denied, deedlog.KeyConflict) if order in self.paid else deedlog.Denied, call)
        elif request and request["cents"] != cents:
            pytest.raises(deedlog.KeyConflict, call)
        elif not request or not request["granted"]:
            approval = pytest.raises(deedlog.ApprovalRequired, call).value.approval_id
            assert self.asked.setdefault(order, {"id": approval, "cents": cents, "granted": False})["id"] == approval
        else:
            pytest.raises(deedlog.OutcomeUnknown, call) if fault else call()
            if fault != "before":
                self.paid[order] = cents

    @precondition(lambda self: any(not request["granted"] for request in self.asked.values()))
    @rule(who=handles, grant=st.sampled_from([True, True, False]))
    def decide(self, who, grant):
        order, request = next(item for item in self.asked.items() if not item[1]["granted"])
        if grant:
            self.mems[who].approve(request["id"], by="reviewer")
            request["granted"] = True
        else:
            self.mems[who].deny(request["id"], by="reviewer")
            self.denied.add((order, self.asked.pop(order)["cents"]))

    @rule(who=handles, hours=st.sampled_from([-1, 0, 1]))
    def reopen_at_another_time(self, who, hours):
        self.clock.advance(hours=hours)
        self.mems[who].close()
        self.mems[who] = deedlog.open(self.place.location, clock=self.clock)

    @rule(who=handles)
    def rebuild_and_reconcile(self, who):
        mem = self.mems[who]
        digests = mem.digests()
        assert {each.view: each.digest for each in mem.rebuild()} == digests
        assert mem.reconcile(self.provider, repair=True).ok

    @rule(who=handles)
    def remember_and_replay(self, who):
        mem = self.mems[who]
        self.past.append((mem.head, copy.deepcopy(self.messages), mem.digests()))
        head, messages, digests = self.past[len(self.past) // 2 - 1]
        with mem.at(head) as then:
            assert {name: then.conversation(name).messages() for name in "ab"} == messages
            assert then.digests() == digests

    @invariant()
    def matches_the_model(self):
        mem = self.mems[0]
        for name, messages in self.messages.items():
            assert mem.conversation(name).messages(last=4) == messages[-4:]
        assert {each.id: each.messages for each in mem.conversations()} == {
            n: len(m) for n, m in self.messages.items() if m
        }
        assert sorted((each["order"], each["cents"]) for each in self.billing.payments) == sorted(self.paid.items())
        assert {each.id for each in mem.approvals()} == {r["id"] for r in self.asked.values() if not r["granted"]}


@pytest.mark.slow
def test_the_store_behaves_like_the_model(place, tmp_path):
    examples = 5 if "://" in place.location else 12  # Each takes six times as long on PostgreSQL.
    run_state_machine_as_test(
        lambda: Machine(place, tmp_path), settings=settings(max_examples=examples, stateful_step_count=40)
    )
