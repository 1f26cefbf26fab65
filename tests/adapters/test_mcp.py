import asyncio
import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

import deedlog
from deedlog.adapters.mcp import _Tools
from tests.support.world import said


@pytest.mark.slow
def test_a_host_remembers_corrects_and_forgets_for_one_user_only(place, store, mem):
    theirs = mem.remember("Deploys on Nomad", user="other", topic="platform").seq
    mem.conversation("private", user="other").append(said("I deploy on Swarm"))
    mine = mem.conversation("c", user="me").append(said("Our staging database is called tapir \ud83d")).seq
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "deedlog", "mcp", "--store", store, "--user", "me"], env=dict(os.environ)
    )

    async def session():
        async with Client(command) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert set(tools) == {"remember", "recall", "correct", "forget", "history"}
            assert not {"user", "tenant"} & {
                name for tool in tools.values() for name in tool.input_schema["properties"]
            }
            assert [name for name, tool in tools.items() if tool.annotations.destructive_hint] == ["forget"]

            assert "'user' is not an argument" in await call("remember", text="We deploy on okapi", user="other")
            first = await call("remember", text="We deploy on okapi", topic="platform")
            assert "'dry_run' is not an argument" in await call("forget", id=first["id"], dry_run=True)
            second = await call("correct", id=first["id"], text="We deploy on Fabric")
            found = await call("recall", query="where do we deploy?")
            assert (found["confident"], [hit["id"] for hit in found["hits"]]) == (True, [second["id"]])
            assert [fact["status"] for fact in (await call("history", topic="platform"))["facts"]] == [
                "retired",
                "current",
            ]
            assert not (await call("recall", query="which printer do I own?"))["confident"]

            assert [each["id"] for each in (await call("history", conversation="c"))["messages"]] == [mine]
            await call("correct", id=mine, text="Our staging database is called gnu")
            hits = (await call("recall", query="staging database"))["hits"]
            assert ("gnu" in hits[0]["text"], hits[1]["id"], hits[1]["outdated"]) == (True, mine, True)

            for tool, arguments in (
                ("forget", {"id": theirs}),
                ("correct", {"id": theirs, "text": "x"}),
                ("history", {"conversation": "private"}),
            ):
                assert "This user has no" in await call(tool, **arguments)
            assert "Nothing was written" in await call("remember", text=" ")
            assert (await call("forget", id=first["id"]))["erased_events"] == 1

    asyncio.run(session())
    assert (place.files_holding("okapi"), [fact.text for fact in mem.facts(user="other")]) == ([], ["Deploys on Nomad"])


@pytest.mark.parametrize("kind", ["fact", "message"])
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_the_last_correction_wins_and_a_refused_one_changes_nothing(mem, kind):
    tools, chat = _Tools(mem, "me"), mem.conversation("c", user="me")
    old = tools.remember("The editor is vim")["id"] if kind == "fact" else chat.append(said("The editor is vim")).seq
    with pytest.raises(deedlog.InvalidInput):
        tools.correct(old, " ")
    assert mem.head == old
    assert [tools.correct(old, f"The editor is {name}")["is_new"] for name in ("ed", "zed", "zed")] == [
        True,
        True,
        False,
    ]
    assert [fact.text for fact in mem.facts(user="me")] == ["The editor is zed"]


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_correcting_a_message_names_the_facts_drawn_from_it(mem):
    seq = mem.conversation("c", user="me").append(said("I moved north")).seq
    drawn = mem.remember("Lives in Oslo", user="me", sources=seq).seq
    assert [each["id"] for each in _Tools(mem, "me").correct(seq, "Has not moved")["similar"]] == [drawn]


@pytest.mark.parametrize("is_drawn_from_it", [False, True])
def test_correcting_a_message_keeps_the_topic_and_kind_of_the_fact_that_says_the_same(in_memory, is_drawn_from_it):
    mem, tools = in_memory, _Tools(in_memory, "me")
    seq = mem.conversation("c", user="me").append(said("The editor is vim")).seq
    about = {"topic": "editor", "kind": "preference", "importance": 0.9}
    mem.remember("The editor is vim", user="me", sources=[seq] * is_drawn_from_it, **about)
    for text in ("The editor is ed", "The editor is zed"):
        tools.correct(seq, text)
        assert [(each.text, each.topic, each.kind, each.importance) for each in mem.facts(user="me")] == [
            (text, *about.values())
        ]
    assert [hit["outdated"] for hit in tools.recall("editor vim")["hits"] if hit["id"] == seq] == [True]
