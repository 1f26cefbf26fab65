import pytest

from deedlog.transcripts.importer import import_paths


@pytest.fixture
def import_text(mem, tmp_path):
    """Saves a file and imports it."""

    def save_and_import(content, name="input.jsonl"):
        path = tmp_path / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return import_paths([path], lambda: mem)

    return save_and_import
