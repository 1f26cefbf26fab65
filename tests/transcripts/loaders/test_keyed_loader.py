import io
import platform
import zipfile

import pytest

from deedlog.events.message_input import NewMessage
from deedlog.transcripts.transcript import digest
from tests.transcripts.samples import stored_once, texts

CLAUDE = ".claude/projects/-home-me-shop/memory/MEMORY.md"


def facts(mem):
    return sorted(fact.text for fact in mem.facts())


def notes(words):
    return "".join(f"- {word}\n" for word in words.split())


def as_first_released(mem, words):
    """That release stored no word of which file a block came from."""
    for word in words.split():
        message = NewMessage({"role": "assistant", "content": f"- {word}"}, None, {"section": ""})
        seq = mem.conversation("openclaw/MEMORY.md").append(message, key=f"note-{digest(['', f'- {word}'])}-1").seq
        mem.remember(word, sources=seq, key=f"note-{seq}")


@pytest.mark.parametrize("other", [CLAUDE, "two/MEMORY.md", "one/memory/MEMORY.md"])
def test_a_file_retracts_only_what_no_other_file_holds(import_text, mem, other):
    import_text(notes("both1 both2 both3 mine"), "one/MEMORY.md")
    assert import_text(notes("both1 both2 both3 theirs"), other).facts_retracted == 0
    assert (import_text(notes("both3 new"), other).facts_retracted, facts(mem)) == (
        1,
        ["both1", "both2", "both3", "mine", "new"],
    )
    assert (import_text(notes("both2"), "one/MEMORY.md").facts_retracted, facts(mem)) == (2, ["both2", "both3", "new"])


def test_the_notes_of_claude_code_are_not_those_of_openclaw(import_text, mem):
    import_text(notes("a"), "MEMORY.md")
    import_text(notes("a b"), CLAUDE)
    assert texts(mem) == {"openclaw/MEMORY.md": ["- a"], "claude-code/-home-me-shop/MEMORY.md": ["- a", "- b"]}


def test_two_archives_are_two_sources(import_text, mem):
    for name in "ab":
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("workspace/MEMORY.md", notes(name))
        import_text(packed.getvalue(), f"{name}.zip")
    assert facts(mem) == ["a", "b"]


def test_a_file_does_not_retract_what_a_program_remembered(import_text, mem):
    mem.remember("a")
    import_text(notes("a b"), "MEMORY.md")
    assert (import_text(notes("c"), "MEMORY.md").facts_retracted, facts(mem)) == (1, ["a", "c"])


@pytest.mark.parametrize("other", [CLAUDE, "two/MEMORY.md"])
def test_facts_of_the_first_release_are_safe_from_other_files(import_text, mem, other):
    as_first_released(mem, "a b c")
    import_text(notes("a x"), other)
    import_text(notes("y"), other)
    assert facts(mem) == ["a", "b", "c", "y"]


@pytest.mark.parametrize("name", [CLAUDE, "MEMORY.md"])
def test_a_file_of_the_first_release_is_stored_once_and_goes_on(import_text, mem, name):
    as_first_released(mem, "a b c")
    gone, report = mem.facts()[2].seq, import_text(notes("a b d"), name)
    assert (stored_once(mem), f"facts {gone}." in report.warnings[0].problem) == (["- a", "- b", "- c", "- d"], True)
    assert (import_text(notes("b"), name).warnings, facts(mem)) == ([], ["b", "c"])


def test_a_file_that_was_moved_goes_on(import_text, mem, tmp_path):
    import_text(notes("a b"), "old/MEMORY.md")
    (tmp_path / "files/old/MEMORY.md").unlink()
    assert import_text(notes("a b"), "new/MEMORY.md").added == 0
    assert (import_text(notes("b"), "new/MEMORY.md").facts_retracted, facts(mem)) == (1, ["b"])


@pytest.mark.parametrize(("there", "kept"), [("a b x", "a b x"), ("a x y", "a b c x y")])
def test_one_path_on_another_machine_is_one_file_only_if_it_reads_so(import_text, mem, monkeypatch, there, kept):
    import_text(notes("a b c"), "MEMORY.md")
    monkeypatch.setattr(platform, "node", lambda: "elsewhere")
    import_text(notes(there), "MEMORY.md")
    assert facts(mem) == kept.split()


def test_a_fact_that_is_remembered_right_after_its_import_outlives_its_block(import_text, mem):
    import_text(notes("tea jazz chess"), "MEMORY.md")
    seqs = [(mem.remember("tea"), mem.head)[1] for _ in range(2)]
    assert import_text(notes("chess"), "MEMORY.md").facts_retracted == 1
    assert (facts(mem), seqs[0]) == (["chess", "tea"], seqs[1])
