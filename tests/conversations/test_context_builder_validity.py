"""Whatever happens to a conversation, each context of it is a request that the model's API accepts."""

import random
from itertools import count

import pytest

import deedlog
from deedlog.conversations.token_estimate import estimate_tokens
from tests.support import model_apis
from tests.support.world import said

SEEDS = 15


class Chat:
    """Each of these plays one API: `reply` gives what the model and the tools add after a request."""

    def __init__(self, rng):
        self.rng, self.ids = rng, map(str, count())

    check = staticmethod(model_apis.check_chat)
    user = staticmethod(said)

    def reply(self, sent):
        rng, ids = self.rng, [self.rng.choice("ab") + str(each) for each in range(self.rng.randrange(3))]
        if not ids:
            return [said(rng.choice(["Done.", "Done.", None]), "assistant")]
        calls = [{"role": "assistant", "tool_calls": [{"id": each} for each in ids]}]
        if rng.random() < 0.2:
            calls = [{"role": "assistant", "tool_calls": [{"id": each}]} for each in ids]
        more = [said("page", "tool") | rng.choice([{}, {"tool_call_id": ids[-1]}]) for _ in range(rng.randrange(3))]
        return [*calls, *(said("found", "tool") | {"tool_call_id": each} for each in ids), *more]


class Responses(Chat):
    def __init__(self, rng):
        super().__init__(rng)
        self.reasoning_of = {}

    def check(self, sent):
        model_apis.check_responses(sent, self.reasoning_of)

    def reply(self, sent):
        one, two = f"c{next(self.ids)}", f"c{next(self.ids)}"
        text = {"type": "message", "role": "assistant", "content": "Done."}
        call, output = ({"type": kind, "call_id": two} for kind in ("function_call", "function_call_output"))
        program, child = {"type": "program", "call_id": one}, call | {"caller": {"type": "program", "caller_id": one}}
        put_out, answers = self.rng.choice(
            [
                ([text], []),
                ([text, call], [output]),
                ([program, child], [output, {"type": "program_output", "call_id": one}]),
                ([{"type": "local_shell_call", "call_id": one}], [{"type": "local_shell_call_output", "id": one}]),
                ([{"type": "web_search_call"}, text], []),
                ([{"type": "tool_search_call", "call_id": None}], [{"type": "tool_search_output", "call_id": None}]),
                (
                    [{"type": "mcp_approval_request", "id": one}],
                    [{"type": kind, "approval_request_id": one} for kind in ("mcp_approval_response", "mcp_call")],
                ),
                ([text], [{"type": "compaction_trigger"}]),
            ]
        )
        put_out = [{"id": f"i{next(self.ids)}"} | each for each in put_out]
        if self.rng.random() < 0.4:
            return [*put_out, *answers]
        reasoning = {"type": "reasoning", "id": f"rs{next(self.ids)}"}
        self.reasoning_of |= {each["id"]: reasoning["id"] for each in put_out}
        return [reasoning, *put_out, *answers]


class Gemini(Chat):
    check = staticmethod(model_apis.check_gemini)

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def reply(self, sent):
        names = self.rng.choices("fg", k=self.rng.randrange(3))
        if not names:
            return [{"role": "model", "parts": [{"text": "Done."}] * self.rng.randrange(3)}]
        return [
            {"role": "model", "parts": [{"functionCall": {"name": name, "id": next(self.ids)}} for name in names]},
            {"role": "user", "parts": [{"functionResponse": {"name": name}} for name in names]},
        ]


class Anthropic(Chat):
    def __init__(self, rng):
        super().__init__(rng)
        self.claude = model_apis.Claude()
        self.check = self.claude.check

    def reply(self, sent):
        one, two, text = next(self.ids), next(self.ids), {"type": "text", "text": "Done."}
        thought = [self.claude.think(sent, "Hm. " * self.rng.randrange(60))] * (self.rng.random() < 0.8)
        call, result = {"type": "tool_use", "id": one}, said([{"type": "tool_result", "tool_use_id": one}])
        search = {"type": "server_tool_use", "id": two}
        found = said([{"type": "web_search_tool_result", "tool_use_id": two}, text], "assistant")
        first, *rest = self.rng.choice(
            [[[text]], [[text]], [[]], [[call], result], [[search], found], [[search, call], result, found]]
        )
        if thought and first and self.rng.random() < 0.2:  # As Claude Code stores it.
            return [said(thought, "assistant"), said(first, "assistant"), *rest]
        return [said(thought + first, "assistant"), *rest]


def play(chat, mem, api, rng):
    """Gives every context that was built."""
    budget = rng.choice([150, 400, 9999])
    chat.append(said("Be brief.", "system"))
    seqs = [chat.append(api.user("Hello.")).seq]
    for _ in range(25):
        step, (first, last) = rng.random(), sorted(rng.choices(seqs, k=2))
        if step < 0.55:
            yield chat, budget, (context := chat.context(budget))
            added = api.reply(context.messages)
            if len(added) > 1 and rng.random() < 0.25:
                added = added[: rng.randrange(1, len(added))]  # The program died.
                added += [api.user("Are you there?")]
            elif len(added) > 2 and type(api) is not Responses and rng.random() < 0.1:
                added.insert(-1, api.user("Hurry."))
            for message in added:
                seqs.append(chat.append(message).seq)
                yield chat, (other := rng.randrange(600)), chat.context(other, record=False)
        elif step < 0.8:
            seqs.append(
                chat.append(api.user(rng.choice(["More.", "More, please. " * 9, "password=hunter2hunter2"]))).seq
            )
        elif step < 0.85:
            chat.pin(first, place=rng.choice(["start", "end"]))
        elif step < 0.88:
            chat.unpin(first)
        elif step < 0.91:
            chat.summarize("So far.", first=rng.choice([None, first]), last=last, read_at=mem.head)
        elif step < 0.94:
            chat = chat.fork(f"c{mem.head}")
        elif step < 0.97:
            budget = rng.choice([150, 400, 9999])
        elif last != seqs[0] and type(api) is not Responses:
            mem.forget(seq=last)
            seqs.remove(last)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Chat, Responses, Gemini, Anthropic])
def test_every_context_is_accepted_and_can_be_reproduced(kind):
    sent = thinking = 0
    for seed in range(SEEDS):
        with deedlog.open(":memory:") as mem:
            api = kind(rng := random.Random(seed))
            for chat, budget, context in play(mem.conversation("c"), mem, api, rng):
                api.check(context.messages)
                assert context.tokens == sum(map(estimate_tokens, context.messages)) <= budget
                assert context.seq is None or chat.supplied(context.seq).messages == context.messages
                sent, thinking = sent + len(context.messages), thinking + str(context.messages).count("signed-")
    # Empty contexts, and those without thinking, would pass too.
    assert sent > 100 * SEEDS and (kind is not Anthropic or thinking > 10 * SEEDS)
