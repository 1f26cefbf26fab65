import itertools
import threading
from collections import defaultdict
from dataclasses import dataclass

import pytest

import deedlog
from deedlog.testing.mocks import MockState
from deedlog.testing.processes import ChildProcess

pytestmark = pytest.mark.slow


def test_what_a_fork_did_is_put_into_the_same_objects(tmp_path):
    @dataclass(slots=True)
    class Payment:
        cents: int

    class Bank:
        def __init__(self):
            self.lock, self.ids, self.gone = threading.Lock(), itertools.count(1), True
            self.by_key, self.first = defaultdict(list), Payment(1)
            self.seen, self.itself = {"a"}, self

    bank = Bank()
    find, first, lock, mocks = bank.by_key.get, bank.first, bank.lock, MockState([bank])

    def work():
        bank.by_key["k"].append(Payment(next(bank.ids)))
        bank.first.cents = 2
        bank.seen.add("b")
        del bank.gone
        (tmp_path / "state").write_bytes(mocks.dump())

    assert ChildProcess(work, 60).wait() == 0
    mocks.load((tmp_path / "state").read_bytes())
    assert (find("k"), first, next(bank.ids), bank.seen) == ([Payment(1)], Payment(2), 2, {"a", "b"})
    assert bank.lock is lock and bank.itself is bank and not hasattr(bank, "gone")


def test_state_that_cannot_be_carried_is_refused():
    mocks = MockState([state := {}])
    state["lock"] = threading.Lock()
    with pytest.raises(deedlog.InvalidInput, match="cannot be carried"):
        mocks.dump()
