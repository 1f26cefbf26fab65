"""The named fault points, and the choice of what happens at each."""

from collections import Counter
from contextlib import contextmanager
from hashlib import blake2b

from tests.simulation.checkers.violation import require

CRASH, OTHERS_RUN, IO_ERROR, DISK_FULL, REPLY_LOST = "crash", "others run", "I/O error", "disk full", "reply lost"

_WRITE = (CRASH, IO_ERROR, DISK_FULL)
_COMMIT = (*_WRITE, OTHERS_RUN), (CRASH, REPLY_LOST, OTHERS_RUN)
# While a lock is held, another worker could only wait.
_LOCKED = _WRITE, (CRASH,)


def _remote(*lies):
    return (CRASH, IO_ERROR, OTHERS_RUN, *lies), (CRASH, REPLY_LOST, OTHERS_RUN)


# What can happen before each, and after it.
_SIDES = {
    "log.append": _COMMIT,
    "log.amend": _COMMIT,
    "log.begin_epoch": _COMMIT,
    "log.adopt": _LOCKED,
    "log.count_guard": _COMMIT,
    "log.compact": ((*_WRITE, OTHERS_RUN), (CRASH, OTHERS_RUN)),
    "log.read": ((CRASH, IO_ERROR, OTHERS_RUN), ()),
    "log.create": _LOCKED,
    "views.commit": (_WRITE, (CRASH, OTHERS_RUN)),
    "views.compact": ((*_WRITE, OTHERS_RUN), (CRASH, OTHERS_RUN)),
    "search.commit": (_WRITE, (CRASH, OTHERS_RUN)),
    "witness.read": ((IO_ERROR, OTHERS_RUN), ()),
    "witness.write": _remote(),
    "archive.put": _remote("stores nothing", "stores a part", "stores it altered"),
    "archive.get": _remote("hides it", "gives it altered"),
    "archive.delete": _remote("keeps it"),
    "archive.rename": _LOCKED,
    "provider.call": ((CRASH, OTHERS_RUN, "refuses", "times out", "lands late"), (CRASH, REPLY_LOST, OTHERS_RUN)),
    "provider.ask": ((IO_ERROR, OTHERS_RUN), (OTHERS_RUN,)),
    "embedder.embed": ((IO_ERROR, OTHERS_RUN), ()),
    "staging.swap": _LOCKED,
    "backup.sync": ((*_WRITE, OTHERS_RUN), (CRASH,)),
    "backup.rename": ((*_WRITE, OTHERS_RUN), (CRASH,)),
    "disk.write": (_WRITE, ()),
    "disk.sync": ((CRASH, IO_ERROR), (CRASH,)),
}
POINTS = {
    f"{name}:{side}": faults
    for name, sides in _SIDES.items()
    for side, faults in zip(("before", "after"), sides, strict=True)
    if faults
}
PORTS = sorted({name.partition(".")[0] for name in _SIDES})

# Points that are passed very often would otherwise take every fault, and the rare ones none.
_WEIGHTS = {"log.read": 0.06, "witness.read": 0.2, "disk.write": 0.15, "provider.call": 6, "staging.swap": 10}
_WEIGHTS |= dict.fromkeys(("log.amend", "log.adopt", "backup.rename", "log.compact"), 2.5)
_WEIGHTS |= dict.fromkeys(("views.compact", "search.commit"), 2)
_WEIGHTS |= {"log.begin_epoch": 5, "archive.delete": 5}
_MOST_POINTS = 100_000
_OUTAGES = {"archive": IO_ERROR, "witness": IO_ERROR, "provider": IO_ERROR, "embedder": IO_ERROR, "room": DISK_FULL}
OUTAGES = tuple(_OUTAGES)
_BETWEEN_POINTS = ("power cut", "jumps back", "jumps ahead", "rolled back")


class Crash(BaseException):
    """Unwinds a killed worker. Every port and file operation raises it again, so no handler can write."""


class Faults:
    def __init__(self, simulation):
        self.hits = Counter()
        self.outages = set()
        self.open_transactions = 0
        self._simulation = simulation
        self._is_paused = False

    @property
    def step(self):
        """The step whose worker is running, unless the simulation is doing its own work."""
        stack = self._simulation.stack
        return stack[-1] if stack and not self._is_paused else None

    @contextmanager
    def paused(self):
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def stop_if_dead(self):
        if (step := self.step) and step.worker.is_dead:
            raise Crash

    def at(self, name, side):
        """Crashes, lets others run, or gives the fault that the port has to act out."""
        if (step := self.step) is None:
            return None
        if step.worker.is_dead:
            raise Crash
        point, step.has_worked = f"{name}:{side}", True
        step.points += 1
        require(step.points < _MOST_POINTS, None, f"{step.operation.name} does not end.")
        if point == step.operation.yields_at and self._simulation.plan.interleaved_share and not step.others:
            self._note(point, OTHERS_RUN)
            self._simulation.run_others(step)
        if self.outages and side == "before" and (fault := self._outage(name, point)):
            self._note_failure(step, name, fault)
            return fault
        if not (step.fault_rate or step.interleaving_rate) or point not in POINTS:
            return None
        step.passed[point] += 1
        # By name and count, so that one more read in the product does not change what happens at other points.
        dice = blake2b(f"{step.id} {point} {step.passed[point]}".encode(), digest_size=6).digest()
        weight, possible = _WEIGHTS.get(name, 1) * 65536, POINTS[point]
        may_yield = OTHERS_RUN in possible and not self.open_transactions
        if may_yield and int.from_bytes(dice[:2]) < step.interleaving_rate * weight:
            self._note(point, OTHERS_RUN)
            self._simulation.run_others(step)
        faults = [each for each in possible if each != OTHERS_RUN]
        weight *= self._simulation.plan.port_weights[name.partition(".")[0]]
        if not faults or int.from_bytes(dice[2:4]) >= step.fault_rate * weight:
            return None
        fault = faults[dice[4] % len(faults)]
        self._note(point, fault)
        self._note_failure(step, name, fault)
        step.fault_rate *= 0.5 * (dice[5] < 64)  # Now and then the handling of one fault meets another.
        if fault == CRASH:
            step.worker.kill()
            raise Crash
        return fault

    def _note_failure(self, step, name, fault):
        step.faults.append(fault)
        if name.startswith("disk") and step.operation.name != "forget":
            step.book.torn_users |= {step.book.owners[step.chat]}.difference(step.book.users)
        if fault != CRASH and name.startswith(("witness", "disk")):
            self._simulation.doubt_default_witness()

    def _outage(self, name, point):
        if "room" in self.outages and DISK_FULL in POINTS[point] and not name.startswith(("archive", "disk")):
            return DISK_FULL
        port = name.partition(".")[0]
        return _OUTAGES[port] if port in self.outages else None

    def _note(self, point, fault):
        self.hits[point, fault] += 1
        self._simulation.note(f"! {point} {fault}")


def never_hit(hits):
    """Points without a fault, points without a crash where one is possible, and kinds of fault that never came."""
    points, faults = {point for point, _ in hits}, {fault for _, fault in hits}
    kinds = {*(fault for each in POINTS.values() for fault in each), *OUTAGES, *_BETWEEN_POINTS}
    crashes = [f"{point} {CRASH}" for point, each in POINTS.items() if CRASH in each and (point, CRASH) not in hits]
    return [*sorted(POINTS.keys() - points), *crashes, *sorted(kinds - faults)]
