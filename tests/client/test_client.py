import asyncio
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import deedlog
from deedlog.client import AsyncClient, Client, ServiceError, conversation_handle, transport
from deedlog.client import client as client_module
from deedlog.events import values
from deedlog.service.responses import logged
from tests.support.world import KEY, ask, said


def test_reads_give_what_a_memory_gives_at_every_offset_and_before_anything_has_begun(served, mem, billing):
    client, refund = served.client(served.admin), billing.refund(approval=True)
    chat, run = client.conversation("c", user="ann"), client.run("r", conversation="c")
    chat.pin(chat.append(said("one")).seq)
    chat.describe({"title": "t"})
    run.step("find", lambda: 7), run.checkpoint([1])
    client.approve(ask(run, refund))
    run.complete(run.call(refund, order=1842, cents=4800))

    def read(memory):
        chat, run = memory.conversation("c"), memory.run("r")
        of_chat = chat.messages(), chat.page(role="user").items, chat.state(), chat.version(), chat.metadata()
        of_run = run.state(), run.steps(), run.effects(), run.last_checkpoint(), run.result()
        return memory.head, memory.effect(KEY), chat.reply("none"), of_chat, of_run

    assert read(client) == read(mem)
    for offset in range(0, mem.head, 2):
        with mem.at(offset) as past:
            assert read(client.at(offset)) == read(past)
    with pytest.raises(deedlog.ReadOnly):
        client.at(2).conversation("c").append(said("two"))
    with pytest.raises(deedlog.EffectForbidden):
        client.at(2).run("r").call(refund, order=1, cents=1)
    with Client(f"{served.url}/wrong", served.admin) as astray, pytest.raises(deedlog.InvalidInput):
        astray.conversation("c").messages()


def test_a_program_gets_its_sealed_state_back_and_an_auditor_gets_masks(served):
    state = {"password": "Tr0ub4dor&3xyz"}
    for role in ("agent", "admin"):
        run = served.client(served.token(role)).run(role)
        run.checkpoint(state), run.step("s", lambda: state)
        assert [run.last_checkpoint(), run.steps()["s"], run.step("s", dict)] == [state] * 3
    audited = served.client(served.token("auditor")).run("agent").last_checkpoint()
    assert (
        audited
        == served.http(served.admin).get("/v1/runs/agent").json()["checkpoint"]
        == {"password": "[secret:password]"}
    )


def test_lists_views_and_timelines_are_those_of_a_memory(served, mem, billing, monkeypatch):
    for module in (client_module, conversation_handle, transport):
        monkeypatch.setattr(module, "PAGE_ITEMS", 2)
    client, refund = served.client(served.admin), billing.refund(approval=True)
    chat, run = client.conversation("c", user="ann"), client.run("r", conversation="c")
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    first = chat.extend([said("one"), {"role": "assistant", "tool_calls": [call]}, said("two")]).seq - 2
    chat.extend([deedlog.NewNote({"n": 1}), deedlog.NewMessage(said("three"), metadata={"m": 1})])
    chat.correct(said("not two")), chat.summarize("so far", last=first), chat.fork("f").close()
    supplied = [chat.context(1000 + n).seq for n in range(3)]
    chat.stream("reply"), chat.cancel_reply("reply", "enough")
    saved, _ = run.checkpoint(1), run.checkpoint(2)
    assert (run.resume(saved), run.resume()) == (1, mem.run("r").last_checkpoint())
    client.deny(ask(run, refund, order=1)), ask(run, refund, order=2), client.approve(ask(run, refund))
    run.call(refund, order=1842, cents=4800), client.remember("Likes tea", user="ann"), client.hold("c", reason="r")
    assert chat.extend([]) == mem.conversation("c").extend([])

    def read(m, as_sent):
        chat, record = m.conversation("c"), m.record("order-1842")
        events = (
            chat.timeline(), chat.contexts(), m.run("r").timeline(), record.timeline(), m.events(), m.events(last=5),
            m.events(after=3, types="approval.*"), m.page_events(limit=3, from_end=True).items,
        )  # fmt: skip
        return [
            [[values.encode(as_sent(event)) for event in each] for each in events],
            chat.tool_calls(), chat.tree(), chat.compare("f"),
            chat.supplied(supplied[0]), chat.page(kind=["text", "tool_call"]).items, m.position(), record.state(),
            m.conversations(), m.conversations(["open", "closed"], limit=1), m.runs("running"), m.effects(),
            m.approvals(), m.approvals(None), m.approvals("denied"), m.page_conversations(user="ann").items,
            m.page_runs().items, m.records(), m.replies(), m.observed(), m.counts(), m.digests(), m.holds(),
            m.rollbacks(), m.notes(user="ann"), m.view("business").digest(), list(m.view("business").rows()),
            m.view("business").get("none", 7), [each.key for each in m.changes(3)], m.why(first),
            m.verify(anchor=m.position()).ok, m.verify(anchor=(1, "00" * 32)).ok,
        ]  # fmt: skip

    assert read(client, lambda event: event) == read(mem, logged)
    with mem.at(offset := mem.head - 6) as past:
        assert read(client.at(offset), lambda event: event) == read(past, logged)
    assert [each.body.metadata for each in mem.events(types="message.added")][3] == {"m": 1}
    assert (client.guards(), client.doctor().head, client.unarchive()) == (mem.guards(), mem.head, 0)
    assert [each.view for each in client.rebuild("business")] == ["business"]
    assert client.reconcile().status == client.findings().report.status
    client.lift_hold("c"), client.index(), client.finish_erasures()
    assert mem.holds() == []


@pytest.mark.parametrize("name", [".", "..", "a/../b", "50% ?#", "\u2028"])
def test_any_name_and_text_arrive_whole(served, mem, name):
    client = served.client(served.admin)
    seq = client.conversation(name).append(said(name)).seq
    assert mem.conversation(name).messages() == [said(name)]
    with client.subscribe(after=seq - 1) as feed:
        assert next(feed).body["message"] == said(name)


def test_the_async_client_writes_follows_and_performs(served, mem):
    @deedlog.effect(deedlog.Provider("mail"), key="mail-{to}")
    async def send(to: str):
        loops.append(asyncio.get_running_loop())
        return to

    async def scenario():
        async with AsyncClient(served.url, served.admin) as client:
            chat, before = client.conversation("c"), (await client.position())[0]
            async with client.subscribe(after=before) as feed:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(feed), 0.1)
                await chat.append(said("one"))
                assert (await anext(feed)).body["message"] == said("one")
            async with chat.stream("r") as reply:
                await reply.write("two")
            follower = chat.follow("r")
            assert ([each.text async for each in follower], follower.state.status) == (["two"], "completed")
            assert [await client.run("r").call(send, to="ann") for _ in range(2)] == ["ann"] * 2
            assert loops == [asyncio.get_running_loop()]
            assert [each.seq async for each in client.events()] == list(range(1, mem.head + 1))
            assert await client.at(before).conversation("c").messages() == []

    loops = []
    asyncio.run(scenario())


def test_another_thread_can_stop_a_feed_that_waits(served, mem):
    feed = served.client(served.admin).subscribe(after=mem.head)
    (timer := threading.Timer(0.2, feed.stop)).start()
    assert list(feed) == []
    timer.join()


def test_a_redirect_is_not_followed():
    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(307)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    paths = []
    with HTTPServer(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", "t") as client, pytest.raises(ServiceError):
                client.identity()
        finally:
            server.shutdown()
    assert paths == ["/v1/me"]


def test_importing_the_client_loads_neither_the_server_extra_nor_httpx():
    code = "import sys, deedlog.client; print({'litestar', 'uvicorn', 'jinja2', 'httpx'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
