"""The analysts' SQL views, held against the folds that the product itself uses."""

import random
from contextlib import suppress
from datetime import timedelta

import psycopg
import pytest
from psycopg.rows import dict_row

import deedlog
from deedlog.projections.effect_state import STATUSES
from tests.support.processes import command
from tests.support.world import raises, said

pytestmark = pytest.mark.postgres


@pytest.fixture
def rows(postgres_place):
    deedlog.open(url := postgres_place.location).close()
    command("sql-views", "--store", url)
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
        yield lambda query: (found := connection.execute(query)).description and found.fetchall()
        connection.execute("RESET ROLE; DROP SCHEMA deedlog_reports CASCADE")


def random_history(mem, billing, rng, order):
    rule = deedlog.Approval(when=lambda cents, **_: cents > 100, approvers=rng.choice((1, 1, 2)), editable=["cents"])
    undo = deedlog.effect(deedlog.Provider("billing"), key="back-{order}", name="back")(lambda order: deedlog.Pending())
    lifetime = rng.choice((None, None, None, timedelta(microseconds=1)))
    options = {"approval": rule, "money": deedlog.Money("cents", "USD"), "undo": undo, "approval_lifetime": lifetime}
    refund, run, key = (
        billing.refund(deedlog.Provider("billing"), **options),
        mem.run(f"r{order}", user="ann"),
        f"order-{order}-refund",
    )

    def call():
        billing.before = rng.choice((None, raises(TimeoutError()), raises(deedlog.NotPerformed())))
        run.call(refund, order=order, cents=rng.choice((100, 4800, 4800)))

    def decide(action, **more):
        if (state := mem.effect(key)) and state.approval:
            action(state.approval.id, by=rng.choice("ab"), **more)

    statuses = ("pending", "succeeded", "failed")
    steps = [call] * 4 + [lambda: decide(mem.approve)] * 3 + [
        lambda: decide(mem.approve, arguments={"cents": rng.randrange(9000)}),
        lambda: decide(mem.revoke, reason="no"),
        lambda: run.withdraw(key),
        lambda: run.undo(refund),
        lambda: mem.settle(key, performed=rng.random() < 0.4, by="a", reason="seen"),
        lambda: mem.add_receipt(deedlog.Receipt(key, "re", status=rng.choice(statuses)), by="a"),
    ]  # fmt: skip
    for step in (call, *rng.choices(steps, k=rng.randrange(7))):
        with suppress(deedlog.DeedlogError):
            step()


def test_the_views_agree_with_the_folds_on_random_histories(postgres_place, billing, rows):
    with deedlog.open(postgres_place.location, "acme") as mem:
        for order in range(120):
            random_history(mem, billing, random.Random(order), order)
        effects, approvals = mem.effects(), mem.approvals(None)
    assert set(STATUSES) - {each.status for each in effects} <= {"requested", "started", "held", "expired"}
    columns = "key, status, amount, arguments, performed_at, attempts, user_id"
    assert [tuple(each.values()) for each in rows(f"SELECT {columns} FROM deedlog_reports.effects ORDER BY seq")] == [
        (e.key, e.status, e.amount, e.arguments, e.performed_at, len(e.attempts), e.user) for e in effects
    ]
    columns = "id, status, amount, approved_by, approvers_needed, tenant"
    assert [tuple(each.values()) for each in rows(f"SELECT {columns} FROM deedlog_reports.approvals ORDER BY seq")] == [
        (a.id, a.status, a.amount, list(a.approved_by), a.rule.approvers, "acme") for a in approvals
    ]


def test_an_analyst_reads_any_text_and_nothing_else_and_an_erasure_still_clears_the_files(postgres_place, rows):
    blocks = {"role": "assistant", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]}
    with deedlog.open(postgres_place.location) as mem:
        mem.conversation("c", user="ann").extend([said("a\x00\x00b \ud83d \\u0000 😀"), blocks])
        mem.conversation("d", user="bob").append(said("okapi"))
        rows("DROP ROLE IF EXISTS report_reader; CREATE ROLE report_reader")
        command("sql-views", "--store", postgres_place.location, "--grant", "report_reader")
        assert not mem.forget(user="bob").pending
    assert postgres_place.files_holding("okapi") == []
    rows("SET ROLE report_reader")
    found = rows("SELECT user_id, text, is_removed FROM deedlog_reports.messages ORDER BY seq")
    assert [tuple(each.values()) for each in found] == [
        ("ann", "a\ufffd\ufffdb \ufffd \\u0000 😀", False), ("ann", "one\ntwo", False), (None, None, True),
    ]  # fmt: skip
    assert rows("SELECT * FROM deedlog_reports.effects, deedlog_reports.approvals") == []
    for statement in ("SELECT * FROM deedlog.tenants", "DELETE FROM deedlog_reports.messages"):
        with pytest.raises(psycopg.Error):
            rows(statement)


def test_a_folder_has_no_sql_views(sqlite_place):
    assert "PostgreSQL" in command("sql-views", "--store", sqlite_place.location, status=2).stderr


def test_a_frameworks_message_has_its_speakers_words(rows, postgres_place):
    rules, prompt = ({"part_kind": f"{kind}-prompt", "content": kind} for kind in ("system", "user"))
    shapes = [
        {"type": "human", "data": {"content": "wrapped"}},
        {
            "lc": 1,
            "type": "constructor",
            "id": ["langchain", "AIMessage"],
            "kwargs": {"content": "dumped", "type": "ai"},
        },
        {"kind": "request", "parts": [rules, prompt]},
        {"kind": "request", "parts": [rules]},
    ]
    with deedlog.open(postgres_place.location) as mem:
        mem.conversation("c").extend(shapes)
    found = rows("SELECT role, text, message FROM deedlog_reports.messages ORDER BY seq")
    assert [(each["role"], each["text"]) for each in found] == [
        ("human", "wrapped"), ("ai", "dumped"), ("request", "user"), ("request", "system"),
    ]  # fmt: skip
    assert [each["message"] for each in found] == shapes
