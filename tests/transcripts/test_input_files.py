import gzip
import io
import json
import os
import zipfile

import pytest

from deedlog.transcripts import input_files
from deedlog.transcripts.importer import import_paths
from tests.transcripts.samples import chat, lines, problems, texts

pytestmark = pytest.mark.any_store

CHATS = [chat("Grüße 🎉"), chat("two", "more")]
CLEAN = lines(*CHATS)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "no last newline": CLEAN.rstrip(),
    "pretty": "".join(json.dumps(each, indent=2) for each in CHATS),
    "a list": json.dumps(CHATS),
    "a pretty list": json.dumps(CHATS, indent="\t", sort_keys=True),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstandard": input_files.zstd.compress(CLEAN.encode()),
    "zip": zipped({"a/chats.jsonl": CLEAN, "a/photo.png": b"\x89PNG\0", "user.json": '{"id": "u"}'}),
    "nested": gzip.compress(zipped({"inner.zip": zipped({"chats": CLEAN})})),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_is_the_same_however_it_was_saved_or_named(import_text, how):
    assert import_text(CLEAN).added == 3
    again = import_text(SAVED[how], "renamed.dat")
    assert (again.added, again.already_present, again.problems) == (0, 3, [])


def test_bytes_that_are_not_utf_8_cost_only_their_record(import_text, mem):
    report = import_text(lines(chat("café"), chat("tea")).encode("latin-1"))
    assert problems(report) == [(1, "holds the byte 0xe9, which is not UTF-8; save the file as UTF-8")]
    assert list(texts(mem).values()) == [["tea"]]


def test_a_gzip_that_is_cut_off_gives_what_it_has(import_text):
    packed = gzip.compress(lines(*(chat(str(number)) for number in range(200))).encode())
    report = import_text(packed[:-100])
    assert 0 < report.conversations < 200
    assert "cut off" in report.problems[-1].problem
    assert import_text(packed).added == 200 - report.conversations


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(b"name,age\n", "known format", id="csv"),
        pytest.param(b'{"name": "deedlog"}', "known format", id="other json"),
        pytest.param(bytes(range(256)), "known format", id="binary"),
        pytest.param(zipped({"a.jsonl": CLEAN})[:-10], "damaged or cut off", id="cut zip"),
        pytest.param(zipped({"a.jsonl": CLEAN}, zipfile.ZIP_BZIP2), "other than deflate", id="bzip2"),
        pytest.param(gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"{}")))), "archives deep", id="deep"),
        pytest.param(zipped({"a.jsonl": b" " * 5_000_000}), "300 times its size", id="zip bomb"),
        pytest.param(input_files.zstd.compress(b"\n" * 5_000_000), "300 times its size", id="zstandard bomb"),
        pytest.param(gzip.compress(b"\n" * 5_000_000), "300 times its size", id="gzip bomb"),
    ],
)
def test_unusable_input_is_refused_with_its_cause_before_a_store_is_opened(content, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "FREE_EXPANSION_BYTES", 1_000_000)
    (path := tmp_path / "input").write_bytes(content)
    report = import_paths([path], lambda: pytest.fail("opened"))
    assert [cause in each.problem for each in report.problems] == [True]


def test_a_folder_is_walked_and_a_bad_path_stops_nothing(mem, tmp_path):
    (folder := tmp_path / "export" / "deep").mkdir(parents=True)
    (folder / "chats.jsonl").write_text(CLEAN)
    (folder / "broken.json").write_text('{"messages": [')
    (folder / "README.md").write_text(f"[a link](elsewhere)\n\n{CLEAN}")
    (folder / "loop").symlink_to(folder.parent)
    os.mkfifo(folder / "pipe.jsonl")
    seen = []
    report = import_paths([tmp_path / "missing", folder.parent], lambda: mem, lambda *both: seen.append(both))
    assert [os.path.basename(each.file) for each in report.problems] == ["missing", "broken.json"]
    assert (report.added, report.passed_over) == (3, [str(folder / "README.md")])
    assert seen[-1][0] == seen[-1][1] > 0
