from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from deedlog.decisions.context_units import REACH, Turn, units

SHAPES = {
    "t": {"role": "user", "content": "text"},
    "m": {"role": "assistant", "content": "text"},
    "r": {"type": "reasoning"},
    "A": {"type": "function_call", "call_id": "a"},
    "B": {"type": "function_call", "call_id": "b"},
    "P": {"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]},
    "a": {"role": "tool", "tool_call_id": "a"},
    "b": {"role": "tool", "tool_call_id": "b"},
    "G": {"type": "program", "call_id": "g"},
    "C": {"type": "function_call", "call_id": "a", "caller": {"type": "program", "caller_id": "g"}},
    "g": {"type": "program_output", "call_id": "g"},
    "L": {"type": "local_shell_call", "id": "lsh", "call_id": "l"},
    "l": {"type": "local_shell_call_output", "id": "l"},
    "Y": {"type": "function_call", "call_id": "y", "async": True},
    "y": {"type": "function_call_output", "call_id": "y"},
    "S": {"role": "assistant", "content": [{"type": "server_tool_use", "id": "s"}]},
    "s": {"role": "assistant", "content": [{"type": "web_search_tool_result", "tool_use_id": "s"}]},
    "O": {"role": "assistant", "tool_calls": [{"function": {"name": "find"}}]},
    "o": {"role": "tool", "content": "It names no call."},
    "e": {"role": "assistant", "content": []},
}


def cut(letters):
    found = units(Turn(seq, SHAPES[letters[seq]]) for seq in reversed(range(len(letters))))
    return [(unit.is_orphan, [turn.seq for turn in unit.turns]) for unit in found]


def spelled(letters):
    return " ".join("!" * orphan + "".join(letters[seq] for seq in seqs) for orphan, seqs in reversed(cut(letters)))


def test_what_stays_together():
    assert spelled("tPbatAaAa") == "t Pba t Aa Aa"
    assert spelled("rABabrt") == "rABab !r t"
    assert spelled("Ata") == "Aat"
    assert (spelled("ABtab"), spelled("AtBba")) == ("ABabt", "AatBb")
    assert (spelled("rmAa"), spelled("rABb")) == ("rmAa", "!rABb")
    assert spelled("PatbAAar") == "Pabt !A Aa !r"
    assert spelled("atPat") == "!a t !Pa t"
    assert spelled("A" + "t" * REACH + "a").count("!") == 2


def test_pairs_of_the_rarer_kinds():
    assert spelled("tGCaCagLlSsOo") == "t GCaCag Ll Ss Oo"
    assert spelled("tlgsoe") == "t !l !g !s !o !e"
    assert spelled("Cag") == "!Ca !g"
    assert spelled("G" + "Ca" * REACH + "g").count("!") == 0


def test_a_call_that_the_api_answers_may_wait_only_in_the_turn_in_progress():
    assert [spelled(each) for each in ("tS", "St", "tGCa", "GCat", "tG")] == ["t S", "!S t", "t GCa", "!GCa t", "t !G"]


def test_an_asynchronous_call_needs_no_result_and_its_result_stays_in_place():
    assert [spelled(each) for each in ("Yt", "Ytmyt")] == ["Y t", "Ytmy t"]


def test_only_what_is_needed_is_read():
    read = count()
    endless = (Turn(-next(read), SHAPES["a" if n == 0 else "t"]) for n in count())
    assert next(units(endless)).is_orphan
    assert next(read) <= REACH + 2


@settings(max_examples=300)
@given(st.text("trmABPabab", max_size=14))
def test_whole_units_can_be_sent_alone_and_every_message_is_in_one_unit(letters):
    found = cut(letters)
    assert sorted(seq for _, seqs in found for seq in seqs) == list(range(len(letters)))
    whole = [seqs for orphan, seqs in reversed(found) if not orphan]
    assert [seq for seqs in whole for seq in sorted(seqs)] == sorted(seq for seqs in whole for seq in seqs)
    for seqs in whole:
        waiting = []
        for seq in seqs:
            waiting += {"A": "a", "B": "b", "P": "ab"}.get(letters[seq], "")
            if letters[seq] in "ab":
                waiting.remove(letters[seq])
            assert letters[seq] != "r" or seq + 1 in seqs
        assert waiting == []
