import pytest

import deedlog


def test_notes_hold_the_current_facts_of_one_user(mem, clock, tmp_path):
    folder = tmp_path / "notes"
    mem.remember("Heroku", user="u", topic="platform")
    mem.remember("Theirs", user="other")
    mem.export_notes(folder, user="u")
    (folder / "memory" / "2020-01-01.md").write_text("mine")
    clock.advance(days=1)
    mem.remember("Fabric", user="u", topic="platform")
    mem.remember("Tabs\n## Facts \x1b\ud83d", user="u", kind="preference")
    mem.export_notes(folder, user="u")
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert files == mem.notes(user="u") | {"memory/2020-01-01.md": "mine"} and "memory/2026-03-02.md" in files
    assert files["MEMORY.md"].splitlines()[2:] == [
        *("# Memory", "", "## Facts", "", "- **platform:** Fabric (since 2026-03-02, event 3)", ""),
        *("## Preferences", "", "- Tabs", "    ## Facts \ufffd\ufffd (since 2026-03-02, event 5)"),
    ]
    assert (folder / "MEMORY.md").stat().st_mode & 0o077 == 0


def test_someone_elses_file_is_left_alone(mem, tmp_path):
    (tmp_path / "MEMORY.md").write_text("mine")
    with pytest.raises(deedlog.InvalidInput):
        mem.export_notes(tmp_path)
    assert (tmp_path / "MEMORY.md").read_text() == "mine"
    with pytest.raises(deedlog.StoreError):
        mem.export_notes(tmp_path / "MEMORY.md")
