import pytest

from deedlog import NewMessage, NewNote
from tests.support.processes import command
from tests.support.service import serve  # noqa: F401
from tests.support.world import said


def sums(found):
    return [(each.name, each.calls, each.input_tokens, each.output_tokens) for each in found]


def test_usage_is_summed_from_each_shape_by_model_run_conversation_and_user(mem, store, serve):  # noqa: F811
    reply = said("ok", "assistant")
    anthropic = reply | {
        "id": "m1",
        "model": "b",
        "usage": {"input_tokens": 1, "cache_read_input_tokens": 99, "output_tokens": 5},
    }
    langchain = {"type": "ai", "data": {"content": "ok", "usage_metadata": {"input_tokens": 30, "output_tokens": 3}}}
    langchain["data"]["response_metadata"] = {"model_name": "a"}
    mem.conversation("c1", user="ann").extend([
        said("hi"), anthropic, anthropic, langchain, reply | {"usage": "none"},
        NewMessage(reply, metadata={"model": "a", "run": "r", "usage": {"prompt_tokens": 10, "completion_tokens": 1}}),
    ])  # fmt: skip
    mem.conversation("c2", user="bob").append(NewNote({"model": "a", "run": "r2", "usage": {"input_tokens": 2}}))
    mem.conversation("c1").fork("fork").append(said("again"))
    assert sums(mem.usage()) == [("b", 1, 100, 5), ("a", 3, 42, 4)]
    assert sums(mem.usage(per="user")) == [("ann", 3, 140, 9), ("bob", 1, 2, 0)]
    assert sums(mem.usage(per="run", conversation="c1")) == [(None, 2, 130, 8), ("r", 1, 10, 1)]
    assert sums(mem.usage(per="conversation", run="r2")) == [("c2", 1, 2, 0)]
    served = serve(store)
    assert sums(served.client(served.token("agent", user="bob")).usage()) == [("a", 1, 2, 0)]
    assert "140" in command("usage", "--per", "user", "--store", store).stdout
    mem.forget(user="ann")
    assert mem.usage(user="ann") == []


@pytest.mark.parametrize(
    "usages",
    [
        [{"prompt_tokens": 100, "cache_read_input_tokens": 90, "completion_tokens": 30}],
        [{"inputTokens": 10, "cacheReadInputTokens": 80, "cacheWriteInputTokens": 10, "outputTokens": 30}],
        [{"promptTokenCount": 100, "cachedContentTokenCount": 90, "candidatesTokenCount": 5, "thoughtsTokenCount": 25}],
        [{"prompt_token_count": 100, "candidates_token_count": None, "thoughts_token_count": 30}],
        [{"input_tokens": 100, "output_tokens": so_far} for so_far in (1, 30, 30)],
    ],
)
def test_every_token_of_a_reply_counts_once(mem, usages):
    mem.conversation("c").extend([said("ok", "assistant") | {"id": "m1", "usage": each} for each in usages])
    assert sums(mem.usage()) == [(None, 1, 100, 30)]
