"""Growth cases for forgetting."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import deedlog
from benchmarks.growth.cases import case
from benchmarks.growth.dataset import THREADS, Dataset, thread_graph

Calls = Iterator[Callable[[], object]]

_MESSAGES = deedlog.View("messages", key=lambda event: event.body.user, fold=lambda count, _: count + 1, initial=0)


def _forgetting(data: Dataset, subject: Callable[[deedlog.Memory, int], dict[str, object]]) -> Calls:
    """Each round opens the store anew, as a command does."""
    with data.open(read_only=True) as reader:
        for number in data.spare(reader):
            with data.open() as mem:
                yield partial(mem.forget, **subject(mem, number))


@case("Forget a message", indexed=True)
def forget_message(data: Dataset) -> Calls:
    return _forgetting(data, lambda mem, number: {"seq": mem.conversation(f"chat-{number}-0").timeline()[0].seq})


@case("Forget a conversation", indexed=True)
def forget_conversation(data: Dataset) -> Calls:
    return _forgetting(data, lambda _, number: {"conversation": f"chat-{number}-0"})


@case("Forget a user", indexed=True)
def forget_user(data: Dataset) -> Calls:
    return _forgetting(data, lambda _, number: {"user": f"user-{number}"})


@case("Forget a user, and keep the payments", indexed=True)
def forget_user_keeping_effects(data: Dataset) -> Calls:
    return _forgetting(data, lambda _, number: {"user": f"user-{number}", "keep_effects": True})


@case("Forget a user, and read a view of your own", indexed=True)
def forget_user_and_read_view(data: Dataset) -> Calls:
    with data.open(views=[_MESSAGES]) as mem:
        view = mem.view(_MESSAGES.name)
        for number in data.spare(mem):
            view.get("user-0")
            yield lambda number=number: (mem.forget(user=f"user-{number}"), view.get("user-0"))


@case("Forget a user who is in a backup", indexed=True)
def forget_user_in_backup(data: Dataset) -> Calls:
    with tempfile.TemporaryDirectory() as folder, data.open() as mem:
        mem.backup(folder)
        for number in data.spare(mem):
            yield partial(mem.forget, user=f"user-{number}")


@case("Forget a LangGraph thread with delete_thread", indexed=True)
def delete_thread(data: Dataset) -> Calls:
    with data.open() as mem:
        saver = thread_graph(mem).checkpointer
        for name in (f"thread-{number}" for number in range(THREADS // 2, THREADS)):
            if mem.conversation(name).state():
                yield partial(saver.delete_thread, name)
