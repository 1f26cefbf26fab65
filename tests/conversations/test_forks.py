import pytest

import deedlog
from tests.support.world import said


def texts(items):
    return "".join(item["content"] if isinstance(item, dict) else item.message["content"] for item in items)


@pytest.fixture
def chat(mem):
    mem.conversation("c", user="u").extend(map(said, "abc"))
    return mem.conversation("c")


def test_a_fork_shares_the_past_and_nothing_after(mem, chat):
    fork = chat.fork("f", at=2)
    forked = mem.head
    fork.append(said("x"))
    chat.append(said("d"))
    assert (texts(fork.messages()), texts(chat.messages())) == ("abx", "abcd")
    assert [texts(mem.at(seq).conversation("f").messages()) for seq in (forked - 1, forked)] == ["", "ab"]
    assert (fork.state().parent, fork.state().forked_at, fork.state().user) == ("c", 2, "u")
    assert [
        texts(each.messages()) for each in (fork.fork("all"), fork.fork("early", at=1), fork.fork("none", at=0))
    ] == ["abx", "a", ""]
    with pytest.raises(deedlog.WrongUser):
        mem.conversation("f", user="other").messages()


def test_forking_again_is_absorbed_and_a_wrong_fork_is_refused(mem, chat):
    chat.fork("f", at=2)
    chat.fork("g")
    chat.append(said("d"))
    head = mem.head
    assert (texts(chat.fork("f", at=2).messages()), texts(chat.fork("g").messages())) == ("ab", "abc")
    for error, fork in [
        (deedlog.KeyConflict, lambda: chat.fork("f", at=1)),
        (deedlog.KeyConflict, lambda: chat.fork("c")),
        (deedlog.NotFound, lambda: mem.conversation("f").fork("h", at=3)),
        (deedlog.NotFound, lambda: chat.fork("h", at=99)),
        (deedlog.NotFound, lambda: mem.conversation("nothing").fork("h")),
    ]:
        pytest.raises(error, fork)
    assert mem.head == head


def test_the_tree_and_two_branches_side_by_side(mem, chat):
    late, early = chat.fork("late", at=3), chat.fork("early", at=1)
    early.extend(map(said, "xy"))
    early.fork("leaf").append(said("z"))
    mem.conversation("unrelated").append(said("q"))
    assert [(each.depth, each.conversation.id) for each in late.tree()] == [
        (0, "c"),
        (1, "early"),
        (2, "leaf"),
        (1, "late"),
    ]
    compared = late.compare("leaf")
    assert (compared.shared.seq, texts(compared.left), texts(compared.right)) == (1, "bc", "xyz")
    assert (chat.compare("unrelated").shared, chat.compare("late").left) == (None, [])


@pytest.mark.slow
def test_any_depth(mem, chat):
    for depth in range(1100):
        chat = chat.fork(f"f{depth}")
        chat.append(said("."))
    fresh = mem.conversation(chat.id)
    assert texts(fresh.messages()) == texts(fresh.context(99_999).messages) == "abc" + "." * 1100
    assert fresh.tree()[-1].depth == 1100


def test_a_fork_never_performs_its_parents_effects_again(mem, chat, billing):
    refund = billing.refund(deedlog.Provider("billing"))
    paid = mem.run("r", conversation="c").call(refund, order=1, cents=48)
    chat.fork("from-before", at=1)
    retry = mem.run("r2", conversation="from-before")
    assert retry.call(refund, order=1, cents=48) == paid
    with pytest.raises(deedlog.KeyConflict):
        retry.call(refund, order=1, cents=480)
    assert billing.paid == [48]


def test_a_name_that_another_fork_has_is_no_retry(chat):
    parent = chat.fork("a")
    parent.append(said("x"))
    chat.fork("empty", at=0)
    for fork in (lambda: parent.fork("b").fork("a"), lambda: chat.fork("empty")):
        pytest.raises(deedlog.KeyConflict, fork)


def test_a_user_sees_no_other_users_fork_of_a_shared_conversation(mem):
    mem.conversation("shared").append(said("a"))
    for user in ("one", "two"):
        mem.conversation("shared", user=user).fork(user)
    assert [each.conversation.id for each in mem.conversation("two", user="two").tree()] == ["shared", "two"]
    pytest.raises(deedlog.WrongUser, mem.conversation("two", user="two").compare, "one")
