"""Growth cases for lists."""

from benchmarks.growth.cases import case


@case("List one user's conversations")
def conversations_of_user(data):
    with data.open() as mem:
        while True:
            yield lambda: mem.page_conversations(user=f"user-{data.kept}")
