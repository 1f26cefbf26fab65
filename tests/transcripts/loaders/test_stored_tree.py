import pytest

import deedlog
from deedlog.events import messages
from deedlog.transcripts import exporters
from deedlog.transcripts.importer import import_paths
from deedlog.transcripts.loaders import tree_loader
from tests.transcripts.samples import PI_HEADER, chatgpt, claude, codex, lines, node, pi, response_item, said, texts

A, B, C, D = pi("a", None), pi("b", "a", "assistant"), pi("c", "b"), pi("d", "c", "assistant")
FIRST = [PI_HEADER, A, B, C, D]
EDITED = [*FIRST, pi("e", "b")]
MENDED = [PI_HEADER, A, B | {"message": said("mended", "assistant")}, C, D]
CLAUDE = [claude("a", None), claude("b", "a", "assistant"), claude("c", "b")]
CODEX = [
    codex("session_meta", id="s"),
    *(codex("response_item", n, **response_item(*each)) for n, each in enumerate([["a"], ["b", "assistant"], ["c"]])),
]
NODES = [node("a", "root"), node("b", "a", "assistant"), node("c", "a", "assistant")]
# The files of one session, in the order in which they are imported.
CHANGES = {
    "an edit": [FIRST, EDITED],
    "an edit of the first prompt": [FIRST, [*FIRST, pi("e", None)]],
    "an edit that removed the old lines": [FIRST, [PI_HEADER, A, B, pi("e", "b")]],
    "going back without a new turn": [FIRST, [*FIRST, {"type": "leaf", "id": "x", "parentId": "d", "targetId": "b"}]],
    "returning to the abandoned branch": [FIRST, EDITED, [*EDITED, pi("f", "d")]],
    "a mended message": [FIRST, MENDED],
    "a message that was mended twice": [FIRST, MENDED, [*FIRST, pi("e", "d")]],
    "Claude Code's rewind": [CLAUDE, [*CLAUDE, claude("d", "b")]],
    "Codex's rollback": [CODEX, [*CODEX, codex("event_msg", 9, type="thread_rolled_back", num_turns=1)]],
    "a regenerated reply": [[chatgpt("s", "b", *NODES[:2])], [chatgpt("s", "c", *NODES)]],
    "another reply chosen": [[chatgpt("s", "c", *NODES)], [chatgpt("s", "b", *NODES)]],
}


def readings(mem):
    chat = mem.conversation("s")
    pages = [chat.page(limit=1, from_end=True)]
    while pages[-1].previous:
        pages.append(chat.page(limit=1, before=pages[-1].previous))
    return {
        "messages": chat.messages(),
        "last": chat.messages(last=2),
        "pages": [each.message for page in pages for each in page.items],
        "context": chat.context(10_000, record=False).messages,
        "export": "".join(exporters.export_openai([chat])),
        "count": [each.messages for each in mem.conversations() if each.id == "s"],
    }


def seq_of(mem, text, name="s"):
    return next(each.seq for each in mem.conversation(name).page().items if messages.text(each.message) == text)


@pytest.mark.parametrize("case", CHANGES)
@pytest.mark.any_store
def test_the_conversation_reads_like_a_fresh_import(import_text, mem, tmp_path, case):
    past = {}
    for content in CHANGES[case]:
        report = import_text(lines(*content))
        past[mem.head] = texts(mem)
    assert (report.rewound, report.problems, report.warnings) == (1, [], [])
    with deedlog.open(":memory:") as fresh:
        import_paths([tmp_path / "files" / "input.jsonl"], lambda: fresh)
        assert readings(mem) == readings(fresh)
        assert all(each in texts(mem).values() for each in texts(fresh).values())
    assert all(texts(mem.at(offset)) == then for offset, then in past.items())
    assert (import_text(lines(*content)).rewound, mem.head) == (0, max(past))


@pytest.mark.parametrize("case", ["an edit", "going back without a new turn", "a mended message", "Codex's rollback"])
def test_the_earlier_file_does_not_undo_it(import_text, mem, case):
    for content in CHANGES[case]:
        import_text(lines(*content))
    head = mem.head
    import_text(lines(*CHANGES[case][0]))
    assert mem.head == head


@pytest.mark.parametrize("later", [EDITED, MENDED])
def test_an_import_that_stops_after_the_rewind_is_finished(import_text, mem, monkeypatch, later):
    import_text(lines(*FIRST))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tree_loader._TreeWriter, "_write", lambda *_: 1 / 0)
        import_text(lines(*later))
    import_text(lines(*later))
    expected = [list("abe"), list("abcd")] if later is EDITED else [["a", "mended", "c", "d"]]
    assert list(texts(mem).values()) == expected


def test_an_open_handle_its_forks_and_its_contexts(import_text, mem):
    import_text(lines(*FIRST))
    chat, abandoned = mem.conversation("s"), seq_of(mem, "c")
    chat.pin(abandoned)
    chat.summarize("all of it", last=abandoned)
    given, before = chat.context(10_000), chat.fork("before")
    import_text(lines(*CHANGES["going back without a new turn"][1]))
    assert chat.context(10_000).messages == chat.fork("after").messages() == [A["message"], B["message"]]
    assert (len(before.messages()), chat.supplied(given.seq).messages) == (4, given.messages)
    with pytest.raises(deedlog.NotFound):
        chat.pin(abandoned)


def test_a_message_that_is_stored_again_keeps_its_pin(import_text, mem):
    import_text(lines(*FIRST))
    mem.conversation("s").pin(seq_of(mem, "c"))
    report = import_text(lines(*MENDED))
    assert (report.added, report.already_present) == (1, 3)
    assert mem.conversation("s").context(10_000).messages[0] == C["message"]


def test_what_a_program_appended_stays_while_the_session_only_grows(import_text, mem):
    import_text(lines(PI_HEADER, A, B))
    mem.conversation("s").append(said("ours"))
    import_text(lines(*FIRST))
    assert texts(mem) == {"s": ["a", "b", "ours", "c", "d"]}


def test_recall_in_the_conversation_leaves_the_abandoned_branch_out(import_text, mem):
    first = [PI_HEADER, A, B, pi("zebra", "b")]
    import_text(lines(*first))
    import_text(lines(*first, pi("e", "b")))
    assert [len(mem.recall("zebra", conversation=name).hits) > 0 for name in texts(mem)] == [False, True]


def test_forgetting_the_abandoned_branch_erases_its_messages(import_text, mem):
    import_text(lines(*FIRST))
    import_text(lines(*EDITED))
    mem.forget(conversation=list(texts(mem))[1])
    left = [each.body.message["content"] for each in mem.events(types=["message.added"]) if not each.is_erased]
    assert (texts(mem), left) == ({"s": list("abe")}, list("abe"))
    assert (import_text(lines(*EDITED)).withheld_count, mem.conversation("s").state().messages) == (1, 3)


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize("which", [0, 1])
def test_forgetting_a_message_erases_each_time_that_it_was_stored(import_text, mem, tmp_path, which, is_archived):
    seqs = []
    for content in (FIRST, MENDED):
        import_text(lines(*content))
        seqs.append(seq_of(mem, "c"))
        mem.conversation("s").summarize("about c", last=seqs[-1])
    if is_archived:
        mem.archive(tmp_path / "archive", conversation="s", purge=True)
    assert mem.forget(seq=seqs[which]).removed == {"message.added": 2, "summary.added": 2}
    assert texts(mem) == {"s": ["a", "mended", "d"]}
