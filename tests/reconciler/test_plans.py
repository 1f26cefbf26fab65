"""Passes that go on from the last one. The share is made tiny, so that a store of 30 refunds counts as large."""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest

import deedlog
from deedlog.reconciler import plans
from deedlog.reconciler.saved_passes import SavedPasses
from tests.support.world import ask, raises, said

ORDERS = 30
ROUND = 12  # More passes than one round takes.


class Ledger:
    """A provider whose listing honours `since`, and that counts what it is asked."""

    def __init__(self, clock, ways=("lookup", "listing")):
        self.clock, self.receipts, self.asked, self.is_down = clock, {}, Counter(), False
        self.provider = deedlog.Provider("billing", **{way: getattr(self, way) for way in ways})
        self.refund, self.careful = self.effect(), self.effect(approval=True)

    def effect(self, **options):
        @deedlog.effect(self.provider, key="refund-{order}", record="order-{order}", wait=timedelta(0), **options)
        def refund(order, cents, *, key):
            self.pay(key, cents)

        return refund

    def pay(self, key, cents=100, name=None, status="succeeded", when=None):
        name = name or key or f"hand-{len(self.receipts)}"
        when = when or self.receipts.get(name, [self.clock.now])[0]
        self.receipts[name] = when, deedlog.Receipt(key, name, {"cents": cents}, status=status)

    def lookup(self, key):
        self.asked["lookups"] += 1
        return [each for _, each in self.all() if each.key == key]

    def listing(self, since):
        found = [each for when, each in self.all() if when >= since]
        self.asked["listed"] += len(found)
        return found

    def all(self):
        if self.is_down:
            raise ConnectionError("down")
        return list(self.receipts.values())


class Desk:
    def __init__(self, mem, clock, ways=("lookup", "listing")):
        self.mem, self.clock, self.ledger, self.tickets = mem, clock, Ledger(clock, ways), {}
        self.mirror = deedlog.Mirror(
            "tickets",
            expected=lambda record: "refunded" if record.succeeded() else None,
            read=lambda name: self.tickets.get(name),
            write=self.tickets.__setitem__,
        )
        for order in range(ORDERS):
            self.refund(order)

    def refund(self, order):
        self.mem.conversation(f"c-{order}", user=f"user-{order}").append(said("cancel it"))
        (run := self.mem.run(f"r-{order}", conversation=f"c-{order}")).call(self.ledger.refund, order=order, cents=100)
        run.complete()
        self.tickets[f"order-{order}"] = "refunded"
        self.clock.advance(minutes=5)

    def check(self, mem=None, **options):
        self.clock.advance(minutes=5)
        self.ledger.asked.clear()
        return (mem or self.mem).reconcile(self.ledger.provider, self.mirror, **options)

    def until_found(self, count=1):
        return next(report for report in (self.check() for _ in range(2 * ROUND)) if len(found(report)) >= count)


def found(report):
    return sorted((str(each.kind), each.subject) for each in report.findings if each.is_open)


@pytest.fixture(autouse=True)
def _tiny_share(monkeypatch):
    monkeypatch.setattr(plans, "SHARE_EVENTS", 40)
    monkeypatch.setattr(plans, "SHARE_EFFECTS", 4)


@pytest.fixture
def desk(mem, clock):
    desk = Desk(mem, clock)
    assert desk.check().is_full
    return desk


@pytest.fixture(params=["lookup", "listing", "lookup listing"])
def any_desk(request, sqlite_place, clock):
    with deedlog.open(sqlite_place.location, clock=clock) as mem:
        desk = Desk(mem, clock, request.param.split())
        assert desk.check().ok
        yield desk


def test_a_fresh_process_checks_the_change_and_a_share(desk, store, clock):
    began = clock.now
    desk.refund(99)
    desk.ledger.pay("refund-99", name="again")
    with deedlog.open(store, read_only=True, clock=clock) as cron:
        report = desk.check(cron)
    assert (found(report), report.is_full, report.covered_at) == ([("duplicate_effect", "refund-99")], False, began)
    assert max(report.checked["effects"], report.checked["records"], sum(desk.ledger.asked.values())) <= 8
    assert (desk.check(full=True).checked["effects"], desk.check().covered_at > began) == (ORDERS + 1, True)


def test_drift_without_an_event_is_found_by_rotation_and_then_stays(any_desk):
    desk, ledger = any_desk, any_desk.ledger
    ledger.pay("refund-3", 999)
    del ledger.receipts["refund-11"]
    ledger.pay("refund-17", status="reversed")
    desk.tickets["order-25"] = "open"
    wanted = [
        ("arguments_differ", "refund-3"),
        ("completed_without_effect", "r-11"),
        ("effect_reversed", "refund-17"),
        ("view_stale", "order-25"),
    ]
    assert found(desk.until_found(4)) == wanted
    assert all(found(report) == wanted and not report.is_full for report in (desk.check() for _ in range(ROUND)))
    ledger.pay("refund-3")
    desk.tickets["order-25"] = "refunded"
    assert found(desk.check()) == wanted[1:3]


def test_coverage_moves_on_only_when_a_round_has_ended(mem, clock):
    desk = Desk(mem, clock, ["lookup"])
    first, second, *rest = (desk.check() for _ in range(ROUND))
    assert list(dict.fromkeys(each.covered_at for each in (first, second, *rest))) == [first.time, second.time]


def test_a_receipt_that_is_listed_too_late_is_found_by_the_daily_whole_listing(desk, clock):
    desk.ledger.pay(None, when=clock.now - timedelta(days=3))
    assert all(desk.check().ok for _ in range(ROUND))
    clock.advance(days=1)
    assert [kind for kind, _ in found(desk.check())] == ["unapproved_effect"]


def test_a_receipt_under_no_key_stays_until_it_is_acknowledged_and_a_later_repair_records_it(desk, mem):
    desk.ledger.pay(None)
    for _ in range(3):
        [finding] = desk.check().findings
        assert (finding.kind, desk.ledger.asked["listed"]) == ("unapproved_effect", 1)
    mem.acknowledge(finding.id, by="kim", reason="Goodwill.")
    for _ in range(3):
        assert [(each.id, each.acknowledged_by) for each in desk.check().findings] == [(finding.id, "kim")]
    assert desk.ledger.asked["listed"] == 0
    desk.check(repair=True)
    assert mem.effect(finding.key).status == "succeeded"
    assert all([each.id for each in desk.check().findings] == [finding.id] for _ in range(ROUND))


def test_an_outage_loses_neither_a_change_nor_a_finding(any_desk):
    desk, ledger = any_desk, any_desk.ledger
    desk.refund(50)
    ledger.pay("refund-50", 1)
    covered = desk.check().covered_at
    desk.refund(51)
    ledger.pay("refund-51", name="again")
    ledger.is_down = True
    for report in (desk.check() for _ in range(ROUND)):
        assert found(report) == [("arguments_differ", "refund-50"), ("provider_unchecked", "billing")]
        assert report.covered_at == covered
    ledger.is_down = False
    assert found(desk.check()) == [("arguments_differ", "refund-50"), ("duplicate_effect", "refund-51")]


def test_a_provider_that_was_not_given_stays_unchecked(desk, mem):
    reports = [mem.reconcile() for _ in range(ROUND)]
    assert {(*found(each)[0], each.covered_at) for each in reports} == {("provider_unchecked", "billing", None)}
    assert reports[-1].checked["effects"] < 8
    assert desk.check().ok


def test_a_mirror_is_not_written_before_its_provider_has_been_asked(mem, clock):
    desk = Desk(mem, clock, ["listing"])
    desk.check()
    del desk.ledger.receipts["refund-1"]
    desk.tickets["order-1"] = "open"
    assert not desk.check(repair=True).ok
    assert desk.tickets["order-1"] == "open"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE rows SET status = 'failed' WHERE tab = 'effects' AND first_seq BETWEEN 100 AND 110",
        "DELETE FROM rows WHERE tab = 'runs' AND first_seq BETWEEN 100 AND 110",
    ],
)
def test_a_damaged_row_is_found_by_rotation(desk, place, damage):
    place.tamper_with_views(damage)
    assert found(desk.until_found()) == found(desk.check()) == [("view_damaged", "execution")]
    assert (desk.check(repair=True).ok, desk.check().is_full) == (True, False)


def test_lost_progress_and_a_restore_each_bring_a_full_pass(desk, mem, place, store, clock, tmp_path):
    place.tamper_with_views("DELETE FROM rows WHERE tab = 'notes'")
    assert [desk.check().is_full for _ in range(2)] == [True, False]
    mem.backup(tmp_path / "backup")
    desk.refund(50)
    desk.check()
    mem.close()
    deedlog.restore(tmp_path / "backup", store, replace=True, clock=clock)
    with deedlog.open(store, clock=clock) as restored:
        first, second = desk.check(restored), desk.check(restored)
    assert (first.is_full, second.is_full, found(first)) == (True, False, found(second))
    assert {kind for kind, _ in found(second)} == {"unapproved_effect", "attempt_lost"}
    assert len([group for group in second.causes() if group[0].is_open]) == 1


def test_an_erasure_takes_the_saved_details_and_leaves_the_progress(desk, mem, place):
    for order in ("okapi", 51):
        desk.refund(order)
        desk.ledger.pay(f"refund-{order}", name=f"again-{order}")
    before = desk.check()
    assert (mem.last_report(), len(found(before))) == (before, 2)
    mem.forget(user="user-okapi")
    after = mem.last_report()
    assert (found(after), "okapi" in repr(after)) == ([("duplicate_effect", "")] * 2, False)
    report = desk.check(full=True)
    # The provider still knows of the erased refund, so it is reported. It is not written down again.
    assert (found(report), "okapi" in repr(mem.last_report())) == (found(before), False)
    mem.forget(user="user-1")
    assert (found(report := desk.check()), report.is_full) == (found(before), False)
    if hasattr(place, "folder"):
        assert place.files_holding("okapi") == []


def test_a_secret_in_a_receipt_is_not_saved(mem):
    receipt = deedlog.Receipt("k", "re_1", {"password": "Tr0ub4dor&3xyz"})
    mem.reconcile(deedlog.Provider("billing", listing=lambda since: [receipt]))
    assert "[secret:" in mem.last_report().findings[0].receipts[0].arguments["password"]


def test_a_slower_pass_does_not_overwrite_what_a_quicker_one_found(desk, mem, store, clock):
    def read_and_let_another_pass_run(name):
        object.__setattr__(desk.mirror, "read", desk.tickets.get)
        desk.ledger.pay("refund-29", 999)
        with deedlog.open(store, clock=clock) as other:
            assert not desk.check(other, full=True).ok
        return desk.tickets.get(name)

    object.__setattr__(desk.mirror, "read", read_and_let_another_pass_run)
    assert desk.check().ok
    assert not mem.last_report().ok
    assert found(desk.check()) == [("arguments_differ", "refund-29")]


def test_a_small_store_is_covered_whole_each_time(mem, clock, monkeypatch):
    monkeypatch.setattr(plans, "SHARE_EVENTS", 1000)
    monkeypatch.setattr(plans, "SHARE_EFFECTS", ORDERS)
    desk = Desk(mem, clock)
    assert [(each.is_full, each.checked["effects"]) for each in (desk.check(), desk.check())] == [(True, ORDERS)] * 2


def test_whatever_happens_a_pass_finds_what_a_full_one_does(any_desk, monkeypatch):
    desk, mem, ledger, rng = any_desk, any_desk.mem, any_desk.ledger, random.Random(0)

    def run(order):
        return mem.run(f"r-{order}", conversation=f"c-{order}")

    steps = [
        lambda order: ask(run(order), ledger.careful, 100, order),
        lambda order: [mem.approve(each.id, by="lee") for each in mem.approvals()[:1]],
        lambda order: [mem.deny(each.id, by="lee") for each in mem.approvals()[:1]],
        lambda order: run(order).call(ledger.careful, order=order, cents=100),
        lambda order: run(order).step("look", raises(deedlog.NotFound("no"))),
        lambda order: run(order).complete(),
        lambda order: mem.conversation(f"c-{order}").close(),
        lambda order: ledger.provider.listing and ledger.pay(f"refund-{order}", name=f"extra-{rng.random()}"),
        lambda order: ledger.provider.listing and ledger.pay(None),
        lambda order: desk.clock.advance(hours=1),
        lambda order: [mem.acknowledge(f.id, by="kim", reason="ok") for f in mem.last_report().findings[:1] if f.id],
    ]
    seen = set()
    for _ in range(20):
        for step in rng.choices(steps, k=3):
            with suppress(deedlog.DeedlogError, pytest.fail.Exception):
                step(rng.randrange(100, 106))
        if rng.random() < 0.2:
            desk.check(repair=True)
        report = desk.check()
        with monkeypatch.context() as unsaved:
            unsaved.setattr(SavedPasses, "save", lambda *_: None)
            whole = mem.reconcile(ledger.provider, desk.mirror, full=True)
        assert not report.is_full
        assert found(report) == found(whole)
        seen |= {kind for kind, _ in found(report)}
    assert len(seen) >= 2
