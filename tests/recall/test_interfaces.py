"""Pages, marks and passages, as asyncio and MCP show them."""

import asyncio

import deedlog.aio
from deedlog.adapters.mcp import _Tools
from tests.support.recall import say

QUERY = "What am I allergic to?"


def fill(mem):
    return say(mem, "Some words. " * 150 + "I'm allergic to peanuts", "I meant cashews", conversation="c")


def test_asyncio(tmp_path):
    with deedlog.open(tmp_path) as mem:
        old, new = fill(mem)

    async def pages():
        async with await deedlog.aio.open(tmp_path) as mem:
            first = await mem.recall(QUERY, user="u", limit=1)
            return first.hits + (await mem.recall(QUERY, user="u", limit=1, after=first.next)).hits

    assert [(hit.seq, hit.corrected_by) for hit in asyncio.run(pages())] == [(new, None), (old, new)]


def test_mcp(mem):
    (old, new), tools = fill(mem), _Tools(mem, "u")
    first = tools.recall(QUERY, limit=1)
    second = tools.recall(QUERY, limit=1, after=first["next"])
    (hit,) = second["hits"]
    assert first["hits"][0]["id"] == new and "next" not in second
    assert (hit["id"], hit["outdated"], hit["corrected_by"], hit["excerpt"]) == (old, True, new, True)
