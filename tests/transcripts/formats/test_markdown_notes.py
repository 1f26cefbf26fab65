import pytest

from deedlog.transcripts.importer import import_paths
from tests.transcripts.samples import said, texts

NOTES = "# Billing\nRefunds need approval.\n\n- Host is X\n  and stays so\n- Done\n- Done\n\n```\na\n\n# b\n```\n"


def test_notes_that_were_rewritten_add_only_what_changed(import_text, mem):
    blocks = ["# Billing", "Refunds need approval.", "- Host is X\n  and stays so", "- Done", "- Done"]
    import_text(NOTES, "MEMORY.md")
    rewritten = NOTES.replace("Refunds need approval.", "- Host is Z").replace("\n", "\r\n")
    assert import_text(rewritten.encode("utf-16"), "MEMORY.md").added == 1
    assert texts(mem) == {"openclaw/MEMORY.md": [*blocks, "```\na\n\n# b\n```", "- Host is Z"]}


def facts(mem):
    return [fact.text for fact in mem.facts()]


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_the_blocks_of_the_memory_file_are_facts_from_their_messages(import_text, mem):
    content = f"<!-- a remark -->\n\nTitle\n=====\n\n---\n{NOTES}\n{'long ' * 3000}"
    first, head, _ = import_text(content, "MEMORY.md"), mem.head, import_text("- Shipped.", "memory/2026-02-03.md")
    assert facts(mem) == ["Refunds need approval.", "Host is X\n  and stays so", "Done", "```\na\n\n# b\n```"]
    blocks = {each.seq: each.message["content"] for each in mem.conversation("openclaw/MEMORY.md").page().items}
    assert [blocks[seq] for seq in mem.facts()[2].sources] == ["- Done", "- Done"]
    assert (first.facts_added, "only as a message" in first.warnings[0].problem) == (4, True)
    assert (import_text(content, "MEMORY.md").facts_added, mem.head) == (0, head + 1)


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_recall_gives_each_block_once_and_as_a_fact(import_text, mem):
    import_text(
        "# Deploys\n- The web app is deployed on Fabric\n- The worker is deployed by hand",
        "MEMORY.md",
    )
    hits = [hit for hit in mem.recall("where is the web app deployed?").hits if not hit.text.startswith("#")]
    assert ({hit.kind for hit in hits}, len({hit.seq for hit in hits})) == ({"fact"}, len(hits))
    assert [hit.score for hit in hits] == pytest.approx(sorted((sum(hit.why.values()) for hit in hits), reverse=True))


def test_a_fact_leaves_and_comes_back_with_its_block(import_text, mem):
    import_text("# A\n- Host is X\n- Tabs\n- Tabs", "MEMORY.md")
    for _ in range(2):
        assert (import_text("# B\n- Tabs", "MEMORY.md").facts_retracted, facts(mem)) == (1, ["Tabs"])
        assert all(hit.outdated for hit in mem.recall("host").hits if "Host" in hit.text)
        for _ in range(2):
            head = mem.head
            import_text("# A\n- Host is X\n- Tabs", "MEMORY.md")
        assert (facts(mem), mem.head) == (["Tabs", "Host is X"], head)
    assert [fact.text for fact in mem.facts(history=True)].count("Tabs") == 1


def test_importing_again_undoes_no_correction_and_no_erasure(import_text, mem):
    import_text(content := "- Host is X\n- Tabs\n- Okapi\n- Tapir\n- Shared", "MEMORY.md")
    host, tabs, okapi, tapir, _ = mem.facts()
    mem.remember("Host is Z", replaces=host.seq)
    mem.retract(tabs.seq)
    mem.forget(seq=okapi.seq)
    mem.forget(seq=tapir.sources[0])
    mem.remember("Shared", sources=mem.conversation("c").append(said("Shared")).seq)
    head = mem.head
    import_text(content, "MEMORY.md")
    assert (facts(mem), mem.head) == (["Shared", "Host is Z"], head)
    assert import_text("# Nothing", "MEMORY.md").facts_retracted == 0


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_memory_files_in_one_import_do_not_retract_each_other(mem, tmp_path):
    for name in ("one", "two"):
        (tmp_path / "all" / name).mkdir(parents=True)
        (tmp_path / "all" / name / "MEMORY.md").write_text(f"- Project {name}")
    reports = [import_paths([tmp_path / "all"], lambda: mem) for _ in range(2)]
    assert [(each.facts_added, each.facts_retracted) for each in reports] == [(2, 0), (0, 0)]


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_an_import_that_stopped_before_retracting_is_finished_by_the_next(import_text, mem, monkeypatch):
    import_text("- Host is X\n- Tabs", "MEMORY.md")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(mem), "retract", lambda *_: 1 / 0)
        import_text("- Tabs", "MEMORY.md")
    assert (import_text("- Tabs", "MEMORY.md").facts_retracted, facts(mem)) == (1, ["Tabs"])


def test_a_daily_note_is_dated_by_its_name(import_text, mem):
    import_text("Shipped.", "memory/2026-02-03-release.md")
    started = mem.conversation("openclaw/memory/2026-02-03-release.md").state().started_at
    assert started.isoformat() == "2026-02-03T00:00:00+00:00"
