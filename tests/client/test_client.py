import inspect

import pytest

import deedlog
from deedlog.client import Client
from deedlog.client.conversation_handle import Conversation
from deedlog.client.run_handle import Run
from tests.support.world import KEY, ask, said

OF_THE_SERVICE = {"identity", "findings", "share", "unshare"}


@pytest.mark.parametrize(
    ("remote", "local"), [(Client, deedlog.Memory), (Conversation, deedlog.Conversation), (Run, deedlog.Run)]
)
def test_methods_and_their_parameters_are_named_as_in_process(remote, local):
    for name, method in inspect.getmembers(remote, inspect.isfunction):
        if not name.startswith("_") and name not in OF_THE_SERVICE:
            known = inspect.signature(getattr(local, name)).parameters
            for each in inspect.signature(method).parameters.values():
                assert each.kind == known[each.name].kind, (name, each)
                assert each.default in (each.empty, known[each.name].default), (name, each)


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
