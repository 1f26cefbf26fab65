import importlib
from pathlib import Path

import pytest

import deedlog
from tests.adapters.contract.desk import ASK, Desk
from tests.support.processes import until_killed

DRIVERS = [
    driver
    for path in sorted(Path(__file__).parent.glob("*_driver.py"))
    for driver in importlib.import_module(f"{__package__}.{path.stem}").DRIVERS
]


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        needed = set(getattr(metafunc.function, "needs", ()))
        metafunc.parametrize("driver", [pytest.param(d, id=d.name) for d in DRIVERS if not needed & d.lacks])


class Agent:
    """A driver, with the defaults that most tests want."""

    def __init__(self, driver, desk, location, clock):
        self.driver, self.desk, self.model, self.mem = driver(desk), desk, desk.model, desk.mem
        self._location, self._clock = location, clock

    def protect(self, **rule):
        self.desk.rules = {"refund": deedlog.Rule(**rule)}

    def say(self, text=ASK, conversation="chat", user="ann"):
        return self.driver.say(text, conversation, user)

    def resume(self, conversation="chat", user="ann"):
        return self.driver.resume(conversation, user)

    def recover(self, text=ASK):
        return self.driver.recover(text, "chat", "ann")

    def decide(self, approve=True, **more):
        return self.driver.decide("chat", "ann", approve=approve, **more)

    def killed(self, prepare, work=None):
        """Run `work`, or else say the usual, in another process. `prepare` runs there first, and sets up its death."""

        def child():
            self.desk.mem = deedlog.open(self._location, clock=self._clock)
            prepare()
            (work or self.say)()

        until_killed(child)

    @property
    def told(self):
        return self.model.told


@pytest.fixture
def agent(driver, one_store, sqlite_place, clock, billing, tmp_path):
    made = Agent(driver, Desk(one_store, billing, tmp_path), sqlite_place.location, clock)
    made.protect()
    return made
