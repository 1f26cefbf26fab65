"""What masking changes in real code: the Python and JavaScript that is installed on this machine."""

import random
import re
import shutil
import sysconfig
import zlib
from collections.abc import Iterator
from pathlib import Path

from pygments.lexers import PythonLexer, TypeScriptLexer
from pygments.token import Comment, Name, String

from benchmarks.measuring import Result
from deedlog.storage.masking.masker import Masker, SecretFinder
from tests.storage.masking.code_wrappers import WRAPPERS

_SUFFIXES = (".py", ".pyi", ".js", ".cjs", ".mjs", ".ts")
_SECRET_NAMES = ("password", "db_password", "PASSWORD", "api_key", "accessToken", "client_secret", "token")
# The rest of a line that assigns, annotates, imports or calls a name, and holds no string, comment or long number.
_WITHOUT_LITERAL = re.compile(r" ?(?:[=:(]|\?:| as )(?:(?!\b\d{4})[^\n\"'`#])*\n")
_SAMPLED_FILES, _SAMPLED_LINES, _LARGEST_SAMPLED = 1000, 25, 30_000


def run(masker: Masker) -> Iterator[Result]:
    files = list(sources())
    changed = [(path, code) for path, code in files if masker.mask(code)[1]]
    broken = sum(_changes_more_than_literals(masker, *file) for file in changed)
    size = f"{len(files):,} files"
    yield Result("Mask a sixth of the installed packages", size, "", f"{len(changed)} changed", "", None)
    yield Result("Change only their strings and comments", size, "", f"{broken} changed elsewhere", "none", not broken)

    clean = (code for path, code in files if (path, code) not in changed)
    carried = sum(any(masker.mask(carry(code))[1] for carry in WRAPPERS.values()) for code in clean)
    yield Result(
        f"Leave the others alone in {len(WRAPPERS)} forms", size, "", f"{carried} changed", "none", not carried
    )

    lines = [(before, line) for before, line in _renamed(files) if not masker.mask(before)[1]]
    count = sum(bool(masker.mask(before + line)[1]) for before, line in lines)
    work = "Leave their lines alone, with a name changed to a secret's"
    yield Result(work, f"{len(lines):,} lines", "", f"{count} changed", "none", not count)


def _lexer(path: Path) -> PythonLexer | TypeScriptLexer:
    return PythonLexer() if path.suffix in (".py", ".pyi") else TypeScriptLexer()


def _changes_more_than_literals(masker: Masker, path: Path, code: str) -> bool:
    spans = SecretFinder(masker.secrets).find(code)[0]
    return any(
        at < span.end and span.start < at + len(token)
        for at, kind, token in _lexer(path).get_tokens_unprocessed(code)
        if kind not in String and kind not in Comment and token.strip()
        for span in spans
    )


def _renamed(files: list[tuple[Path, str]]) -> Iterator[tuple[str, str]]:
    """Few real lines name a secret, so any line is made into one. Each comes with the code before it."""
    chance = random.Random(0)
    small = [file for file in files if len(file[1]) < _LARGEST_SAMPLED]
    for path, code in chance.sample(small, min(len(small), _SAMPLED_FILES)):
        names = [
            (at, rest[0])
            for at, kind, token in _lexer(path).get_tokens_unprocessed(code)
            if kind in Name and (rest := _WITHOUT_LITERAL.match(code, at + len(token)))
        ]
        for at, rest_of_line in chance.sample(names, min(len(names), _SAMPLED_LINES)):
            yield code[max(0, at - 400) : at], chance.choice(_SECRET_NAMES) + rest_of_line


def is_held_out(package: Path) -> bool:
    """A sixth of the packages, chosen by name. A rule that is made for their renamed lines spoils the figure."""
    return zlib.crc32(package.name.encode()) % 6 == 3


def packages() -> Iterator[Path]:
    """Those of this environment, the standard library's modules, and npm with its own packages."""
    folders = [Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")]
    if command := shutil.which("npm"):
        npm = Path(command).resolve().parents[1]
        folders += (npm, npm / "node_modules")
    for folder in filter(Path.is_dir, folders):
        yield from sorted(each for each in folder.iterdir() if each.name not in ("site-packages", "node_modules"))


def sources() -> Iterator[tuple[Path, str]]:
    for package in packages():
        if is_held_out(package):
            for path in sorted(package.rglob("*")) if package.is_dir() else [package]:
                if path.suffix in _SUFFIXES and path.is_file():
                    yield path, path.read_text("utf-8", errors="replace")
