import shutil
import threading
from contextlib import closing
from datetime import timedelta

import apsw
import psycopg
import pytest

import deedlog
from deedlog.archives import archive_writer
from deedlog.archives.targets.folder import FolderTarget
from deedlog.erasure.eraser import Eraser
from deedlog.replay import erased_rows
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.storage.postgres import dead_rows
from deedlog.storage.postgres.log import PostgresLog
from deedlog.storage.sqlite import maintenance as sqlite_compacting
from deedlog.storage.sqlite.log import SqliteLog
from deedlog.storage.writer import Writer
from deedlog.transcripts.importer import import_paths
from tests.support.processes import in_processes, kills_at_every_step
from tests.support.stores import files_holding
from tests.support.world import KEY, ask, said

ALL = {"older_than": timedelta(0)}
USER = "cust-zebra"
WORDS = deedlog.View(
    "words",
    key=lambda event: "all" if event.type == "message.added" else None,
    fold=lambda words, event: [*words, event.body.message["content"]],
    initial=[],
)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


def spread(mem, billing):
    """The word okapi, in every kind of place that a conversation leaves it. Tapir is another user's."""
    chat = mem.conversation("c", user=USER)
    seq = chat.append(said("okapi"), key="first").seq
    mem.conversation("other", user="cust-8").append(said("tapir"))
    with chat.stream("r") as reply:
        reply.write("an okapi")
    chat.pin(seq)
    chat.summarize("about an okapi", last=seq)
    chat.describe({"title": "okapi"})
    chat.context(1000)
    mem.hold("c", by="counsel", reason="okapi")
    mem.lift_hold("c", by="counsel")
    run, refund = mem.run("run", conversation="c"), billing.refund(approval=True)
    run.step("search", lambda: "okapi")
    run.checkpoint({"topic": "okapi"})
    mem.approve(ask(run, refund), by="reviewer", reason="okapi")
    run.call(refund, order=1842, cents=4800)
    mem.reconcile(
        deedlog.Mirror("tickets", expected=lambda _: "okapi", read=(t := {}).get, write=t.__setitem__),
        billing.provider(),
        repair=True,
    )
    run.complete("okapi")
    return refund


def everything(mem):
    past = [mem.at(seq) for seq in range(mem.head + 1)]
    return repr(
        [
            list(mem.events()),
            [(each.conversations(), each.effects(), each.conversation("c").messages()) for each in past],
        ]
    )


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("scope", [{"user": USER}, {"conversation": "c"}])
def test_what_is_forgotten_is_in_no_call_at_no_offset_and_in_no_file(place, store, billing, folder, scope, archived):
    with deedlog.open(store, views=[WORDS]) as bystander:
        refund = spread(bystander, billing)
        if archived:
            bystander.archive(folder, purge=True, **ALL)
        early = bystander.at(2)
        assert "okapi" in bystander.view("words").get("all") and len(early.conversations()) == 2
        assert place.files_holding("okapi")
        with deedlog.open(store) as mem:  # It does not know the view.
            plan, receipt = mem.forget(**scope, dry_run=True), mem.forget(**scope, by="privacy desk")
        assert (receipt.complete, receipt.ranges, receipt.removed) == (True, plan.ranges, plan.removed)
        assert "Backups" in receipt.beyond_reach[0] and receipt.archive_objects == archived
        for word in ("okapi", USER, KEY):
            assert place.files_holding(word) == files_holding(folder, word) == []
            assert word not in everything(bystander) + repr(receipt)
        assert (bystander.view("words").get("all"), [each.id for each in early.conversations()]) == (
            ["tapir"],
            ["other"],
        )
        assert [each.matches_live for each in bystander.rebuild()] == [True] * 4
        assert (bystander.verify(archives=True).ok, bystander.reconcile(billing.provider(), repair=True).ok) == (
            True,
            True,
        )
        for retry in (
            lambda: bystander.conversation("c").append(said("okapi"), key="first"),
            lambda: bystander.run("again").call(refund, order=1842, cents=4800),
            lambda: bystander.run("run").checkpoint("okapi"),
            lambda: bystander.conversation("c").reply("r"),
        ):
            with pytest.raises(deedlog.Erased):
                retry()
        assert (billing.paid, place.files_holding(KEY)) == ([4800], [])


def test_built_in_views_are_mended_and_not_folded_anew(mem, billing):
    spread(mem, billing)
    mem.conversations(), mem.effects(), mem.records()
    before = mem.head
    mem.forget(conversation="c")
    assert max(mem.doctor().view_lag.values()) <= mem.head - before + 1
    assert mem.digests() == mem.at(mem.head).digests()


def test_rows_that_moved_between_pages_leave_no_copy(place, store):
    with deedlog.open(store) as mem:
        for number in range(400):
            name = ("okapi", "tapir", "gnu")[number % 3]
            mem.conversation(f"{name}-{number}", user=name).append(said(f"{name} " * (1 + number * 37 % 900)))
        mem.conversations()
        if "postgres" in store:
            place.sql("ANALYZE")
        for name in ("gnu", "okapi"):
            mem.forget(user=name)
        assert (place.files_holding("okapi"), bool(place.files_holding("tapir"))) == ([], True)


def test_one_message_goes_with_what_was_made_from_it_and_nothing_else(mem):
    chat = mem.conversation("c")
    first, secret, last = (chat.append(said(text)).seq for text in ("a", "okapi", "b"))
    fork, early = chat.fork("fork"), chat.fork("early", at=first)
    fork.summarize("okapi, in short", last=last)
    early.summarize("harmless", last=early.append(said("c")).seq)
    chat.summarize("also harmless", first=last, last=last)
    fork.pin(secret)
    record, cursor = chat.context(1000).seq, chat.page(limit=2).next
    receipt = mem.forget(seq=secret)
    assert receipt.removed == {"message.added": 1, "summary.added": 1, "message.pinned": 1, "context.supplied": 1}
    assert chat.messages() == fork.messages() == fork.context(1000).messages == [said("a"), said("b")]
    assert [item.seq for item in chat.page(after=cursor).items + chat.page(before=cursor).items] == [last, first]
    assert (mem.why(secret).verdict, chat.state().messages, len(chat.tree())) == ("erased", 2, 3)
    with pytest.raises(deedlog.Erased):
        chat.supplied(record)


def test_a_streamed_message_goes_with_its_chunks(place, mem):
    with mem.conversation("c").stream("r") as reply:
        reply.write("okapi")
        reply.flush()
        seq = reply.finish().seq
    mem.forget(seq=seq)
    assert (place.files_holding("okapi"), mem.replies()) == ([], [])


def test_forks_keep_their_own_messages_and_their_other_ancestors(mem):
    root = mem.conversation("root")
    root.append(said("a"))
    (middle := root.fork("middle")).append(said("okapi"))
    (leaf := middle.fork("leaf")).append(said("b"))
    mem.forget(conversation="middle")
    assert mem.conversation("leaf").messages() == [said("a"), said("b")]
    mem.forget(conversation="root")
    assert mem.conversation("leaf").messages() == [said("b")]
    assert [branch.conversation.id for branch in leaf.tree()] == ["middle", "leaf"]


def test_a_name_can_be_used_again_and_a_shared_conversation_loses_only_that_user(mem):
    mem.conversation("c", user="u").append(said("old"))
    mem.conversation("shared").append(said("welcome"))
    for user in "uv":
        mem.conversation("shared", user=user).append(said(user))
    mem.forget(user="u")
    mem.conversation("c", user="w").append(said("new"))
    assert [mem.conversation(name).messages() for name in ("c", "shared")] == [
        [said("new")],
        [said("welcome"), said("v")],
    ]
    with pytest.raises(deedlog.WrongUser):
        mem.conversation("c", user="v").messages()


def test_another_tenant_is_untouched(store, mem):
    with deedlog.open(store, "other") as other:
        for each in (mem, other):
            each.conversation("c", user="u").append(said("a"))
        mem.forget(user="u")
        assert other.conversation("c").messages() == [said("a")]


@pytest.mark.parametrize(
    "wrong", [{}, {"user": "u", "seq": 1}, {"seq": 2}, {"user": "u", "reason": "asked by u"}, {"user": ""}]
)
def test_an_unclear_request_erases_nothing(mem, wrong):
    mem.conversation("c", user="u").append(said("a"))
    mem.run("r").checkpoint(1)
    with pytest.raises(deedlog.InvalidInput):
        mem.forget(**wrong)
    assert mem.head == 3


def test_a_summary_is_refused_if_its_only_message_goes_while_it_is_checked(mem, monkeypatch):
    chat, find = mem.conversation("c"), Lineage.message
    seq = chat.append(said("okapi")).seq
    monkeypatch.setattr(Lineage, "message", lambda lineage, at: (find(lineage, at), mem.forget(seq=seq))[0])
    with pytest.raises(deedlog.Erased):
        chat.summarize("about an okapi", last=seq)


def test_an_erasure_that_a_later_one_has_applied_still_answers_for_the_archive(mem, store, folder, monkeypatch):
    first, second = (mem.conversation(name).append(said(name)).seq for name in ("okapi", "tapir"))
    mem.archive(folder, **ALL)
    folder.rename(folder.with_name("unmounted"))
    apply = Eraser.apply

    def overtaken(*arguments):
        monkeypatch.setattr(Eraser, "apply", apply)
        with deedlog.open(store) as other, pytest.raises(deedlog.ErasureUnfinished):
            other.forget(seq=second)
        return apply(*arguments)

    monkeypatch.setattr(Eraser, "apply", overtaken)
    with pytest.raises(deedlog.ErasureUnfinished):
        mem.forget(seq=first)


def test_a_summary_that_was_being_written_is_refused(mem):
    chat = mem.conversation("c")
    secret, last = (chat.append(said(text)).seq for text in ("okapi", "b"))
    chat.messages()
    mem.forget(seq=secret)
    for _ in range(2):
        with pytest.raises(deedlog.Erased, match="read the messages again"):
            chat.summarize("okapi and b", last=last)
    chat.messages()
    kept = chat.summarize("b", last=last).seq
    mem.forget(conversation="unrelated")
    assert chat.timeline()[-1].seq == kept


@pytest.mark.parametrize("is_the_same_handle", [False, True])
def test_a_stale_summary_is_refused_whatever_has_been_read_since(mem, is_the_same_handle):
    chat = mem.conversation("c")
    secret = chat.extend(map(said, ["okapi", "b"])).first_seq
    chat.messages()
    mem.forget(seq=secret)
    live = chat if is_the_same_handle else mem.conversation("c")
    last = live.append(said("c")).seq
    live.context(4000)
    live.messages()
    for handle, covered in ((chat, last), (mem.conversation("c"), secret + 1)):
        with pytest.raises(deedlog.Erased):
            handle.summarize("okapi and b", last=covered)


def test_a_summary_that_was_written_after_the_erasure_is_accepted(mem):
    secret = mem.conversation("c").extend(map(said, ["okapi", "b"])).first_seq
    before = mem.head
    mem.forget(seq=secret)
    (reader := mem.conversation("c")).messages()
    with pytest.raises(deedlog.Erased):
        reader.summarize("okapi and b", last=secret + 1, read_at=before)
    assert (
        reader.summarize("b", last=secret + 1).seq
        < mem.conversation("c").summarize("b", last=secret + 1, read_at=mem.head).seq
    )


def test_a_reply_in_flight_is_fenced_off(place, mem):
    reply = mem.conversation("c", user="u").stream("r", flush_every=timedelta(hours=1))
    reply.write("okapi")
    mem.forget(user="u")
    with pytest.raises(deedlog.Erased):
        reply.finish()
    assert place.files_holding("okapi") == []


def test_what_is_added_between_the_search_and_the_removal_goes_too(place, mem):
    chat = mem.conversation("c", user="u")
    seq, reply = chat.append(said("okapi")).seq, chat.stream("r", flush_every=timedelta(hours=1))
    reply.write("okapi")
    late = [
        lambda: (
            chat.summarize("okapi", last=seq),
            reply.finish(),
            mem.conversation("new", user="u").append(said("new")),
        )
    ]
    mem.forget(user="u", progress=lambda done, total: late and late.pop()())
    assert (place.files_holding("okapi"), [each.id for each in mem.conversations()]) == ([], ["new"])


def test_an_effect_in_flight_ends_without_content(place, mem, billing):
    billing.before = lambda: mem.forget(user=USER)
    assert mem.run("r", user=USER).call(billing.refund(), order=1842, cents=4800)["id"] == "re_1"
    assert place.files_holding(USER) == place.files_holding(KEY) == []
    assert next(mem.events(last=1)).body.outcome == "attempt.succeeded"
    billing.pay(KEY)
    assert [each.kind for each in mem.reconcile(billing.provider()).findings if each.is_open] == ["duplicate_effect"]


def test_a_view_does_not_keep_a_page_that_it_read_before_the_erasure(place, store, mem, monkeypatch):
    def page_then_erase(*args):
        monkeypatch.undo()
        events = Reader.page(*args)
        mem.forget(user=USER)
        return events

    mem.conversation("okapi", user=USER).append(said("okapi"))
    with deedlog.open(store, views=[WORDS]) as follower:
        words = follower._runtime.stored_views.named("words")
        monkeypatch.setattr(Reader, "page", page_then_erase)
        follower._runtime.stored_views.advance_if_sound(words)
        assert place.files_holding("okapi") == []


def test_an_erasure_waits_for_an_archiver_in_flight(mem, folder, monkeypatch):
    def slow_put(target, name, data):
        if b"okapi" in data:
            reading.set()
            go_on.wait(30)
        put(target, name, data)

    put, reading, go_on = FolderTarget.put, threading.Event(), threading.Event()
    monkeypatch.setattr(FolderTarget, "put", slow_put)
    monkeypatch.setattr(archive_writer, "_WAIT_FOR_ARCHIVERS_S", 0.1)
    mem.conversation("c").extend([said("okapi"), said("tapir")])
    archiver = threading.Thread(target=lambda: mem.archive(folder, purge=True, **ALL))
    archiver.start()
    assert reading.wait(30)
    with pytest.raises(deedlog.ErasureUnfinished, match="still writing"):
        mem.forget(seq=1)
    go_on.set()
    archiver.join()
    assert mem.finish_erasures().complete
    assert (files_holding(folder, "okapi"), len(files_holding(folder, "tapir"))) == ([], 1)
    assert mem.conversation("c").messages() == [said("tapir")]


def test_an_archive_out_of_reach_leaves_the_erasure_unfinished(store, mem, folder, tmp_path):
    mem.conversation("c", user="u").append(said("okapi"))
    mem.archive(folder, purge=True, **ALL)
    mem.conversation("d", user="u").append(said("still in the log"))
    folder.rename(tmp_path / "unmounted")
    with pytest.raises(deedlog.ErasureUnfinished) as unfinished:
        mem.forget(user="u")
    assert (unfinished.value.receipt.events, mem.verify().ok) == (1, False)
    assert "erasure_unfinished" in [each.kind for each in mem.reconcile(repair=True).findings]
    (tmp_path / "unmounted").rename(folder)
    assert (mem.reconcile(repair=True).ok, files_holding(folder, "okapi"), mem.conversations()) == (True, [], [])


def test_an_archive_that_is_lost_for_good_can_be_given_up(mem, folder):
    mem.conversation("c").append(said("okapi"))
    mem.archive(folder, purge=True, **ALL)
    shutil.rmtree(folder)
    with pytest.raises(deedlog.ErasureUnfinished):
        mem.forget(conversation="c")
    assert str(folder) in mem.finish_erasures(give_up=True).beyond_reach[-1]
    assert (mem.verify().ok, mem.conversation("c").messages()) == (True, [])
    assert mem.forget(user="someone else").complete


def test_an_open_transaction_that_can_still_see_the_content_is_not_passed_over(place, store, mem, monkeypatch):
    monkeypatch.setattr(sqlite_compacting, "_WAIT_FOR_READERS_S", 0.2)
    monkeypatch.setattr(dead_rows, "_TIMEOUT_S", 0.1)
    mem.conversation("c").append(said("okapi"))
    is_server = "postgres" in store
    with closing(
        psycopg.connect(store, autocommit=True) if is_server else apsw.Connection(f"{store}/default.log.db")
    ) as other:
        other.execute(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1" if is_server else "BEGIN; SELECT count(*) FROM events"
        )
        if is_server:
            assert "still in the files of deedlog.events" in mem.forget(seq=1).pending[0]
        else:
            with pytest.raises(deedlog.ErasureUnfinished, match="open transaction"):
                mem.forget(seq=1)
    assert (mem.finish_erasures().complete, place.files_holding("okapi")) == (True, [])


@pytest.mark.slow
def test_an_erasure_that_is_killed_at_any_step_is_finished_later(place, store, folder):
    def start():
        place.wipe()
        shutil.rmtree(folder, ignore_errors=True)
        with deedlog.open(store, views=[WORDS]) as mem:
            mem.conversation("c", user=USER).append(said("okapi"))
            mem.run("r", conversation="c").checkpoint("okapi")
            mem.conversation("other").append(said("tapir"))
            mem.digests()
            mem.archive(folder, purge=True, **ALL)

    start()
    steps = [(log, name) for log in (SqliteLog, PostgresLog) for name in ("amend", "compact")]
    steps += (Writer, "submit"), (erased_rows, "refold_erased"), (FolderTarget, "put"), (FolderTarget, "delete")
    for step in kills_at_every_step(lambda: deedlog.open(store).forget(user=USER), *steps):
        with deedlog.open(store) as mem:
            assert mem.conversation("other").messages() == [said("tapir")]
            assert (mem.forget(user=USER) if step == 1 else mem.finish_erasures()).complete
            assert place.files_holding("okapi") == place.files_holding(USER) == files_holding(folder, "okapi") == []
            assert (mem.verify(archives=True).ok, len(files_holding(folder, "tapir"))) == (True, 1)
        start()


@pytest.mark.slow
def test_erasers_that_run_at_once_lose_nothing_else(mem, folder):
    for user in range(8):
        mem.conversation(f"c{user}", user=f"u{user}").append(said(f"okapi{user}"))
    mem.archive(folder, purge=True, **ALL)
    assert in_processes(3, lambda n: [mem.forget(user=f"u{user}").complete for user in (n, n + 3)]) == [[True] * 2] * 3
    assert [bool(files_holding(folder, f"okapi{user}")) for user in range(8)] == [False] * 6 + [True] * 2
    assert (mem.verify(archives=True).ok, [each.id for each in mem.conversations()]) == (True, ["c6", "c7"])


def test_content_that_is_put_back_by_hand_is_noticed(place, mem):
    mem.conversation("c").append(said("okapi"))
    ((body,),) = place.sql("SELECT body FROM events")
    mem.forget(seq=1)
    place.tamper(f"UPDATE events SET body = {place.blob(body)} WHERE seq = 1")
    assert [each.kind for each in mem.verify().problems] == ["erasure"]


def test_importing_again_brings_nothing_back(place, mem, tmp_path):
    lines = [
        '{"id": "c", "messages": [{"role": "user", "content": "okapi"}]}',
        '[{"role": "user", "content": "okapi 2"}]',
    ]
    (path := tmp_path / "chats.jsonl").write_text("\n".join(lines))
    import_paths([path], lambda: mem)
    for each in mem.conversations():
        mem.forget(conversation=each.id)
    report = import_paths([path], lambda: mem)
    assert (report.added, report.withheld_count, place.files_holding("okapi")) == (0, 2, [])


def test_a_users_conversation_takes_the_runs_that_began_before_it_had_an_owner(place, mem, billing):
    (run := mem.run("r", conversation="c")).step("search", lambda: "okapi")
    mem.conversation("c", user="u").append(said("hi"))
    run.call(billing.refund(), order="okapi", cents=1)
    mem.forget(user="u")
    assert place.files_holding("okapi") == []


def test_a_conversation_that_loses_its_only_message_keeps_its_owner(place, mem):
    mem.forget(seq=mem.conversation("c", user=USER).append(said("a")).seq)
    with pytest.raises(deedlog.WrongUser):
        mem.conversation("c", user="v").append(said("mine now"))
    mem.conversation("c").append(said("okapi"))
    mem.forget(user=USER)
    assert place.files_holding("okapi") == place.files_holding(USER) == []
