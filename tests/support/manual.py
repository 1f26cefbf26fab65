"""The manual's pages and their examples, and following a page as a reader would.

It needs only the standard library, and runs the `python` and `deedlog` that are on the PATH. So it also checks an
installed wheel: `PATH=VENV/bin:$PATH python tests/support/manual.py docs/tutorial.md`.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^( *)```(\w*).*\n((?s:.*?))^\1```$", re.MULTILINE)

_FILE_NAME = re.compile(r"# (\w+\.py)\n")
_APPROVAL = re.compile(r"ap-\d+-[0-9a-f]{10}")
_VARIES = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{10,}\b")  # Times, and digests under the store's secret.


def blocks(text):
    """Each fenced block as its language and its content."""
    return [(language, textwrap.dedent(code) if indent else code) for indent, language, code in FENCE.findall(text)]


def is_file(code):
    """Whether a Python block is one to save, which its first line says by naming the file."""
    return bool(_FILE_NAME.match(code))


def follow(text, folder, environment):
    """Save the page's files, apply its diffs and type its `console` lines, in order. Gives each line's exit status."""
    statuses, approvals = [], {}
    environment = {name: value for name, value in environment.items() if not name.startswith("DEEDLOG_")}
    environment["XDG_STATE_HOME"] = str(folder / "state")
    for language, code in blocks(text):
        if language == "python" and is_file(code):
            (folder / _FILE_NAME.match(code)[1]).write_text(code)
        elif language == "diff":
            _apply(code, folder)
        elif language == "console":
            for line, shown in steps(code):
                typed = _APPROVAL.sub(lambda found: approvals[found[0]], line)
                status, printed = _run(typed, folder, environment)
                assert _comparable(printed) == _comparable(shown), f"$ {line}\n{printed}\nThe page shows:\n{shown}"
                approvals.update(zip(_APPROVAL.findall(shown), _APPROVAL.findall(printed), strict=True))
                statuses.append((line, status))
    return statuses


def steps(session):
    """Each line that a `console` block types, with the output that it shows."""
    return [step.partition("\n")[::2] for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]]


def _apply(diff, folder):
    before, after = ("".join(f"{line[1:]}\n" for line in diff.splitlines() if line[:1] != sign) for sign in "+-")
    (path,) = (each for each in folder.glob("*.py") if before in each.read_text())
    path.write_text(path.read_text().replace(before, after, 1))


def _run(line, folder, environment):
    done = subprocess.run(
        ["bash", "-c", line], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    # An interactive shell would say so.
    return done.returncode, done.stdout + "Killed" * (done.returncode == -signal.SIGKILL)


def _comparable(output):
    return [line.rstrip() for line in _VARIES.sub("*", output).strip("\n").splitlines()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        followed = follow(Path(sys.argv[1]).read_text(), Path(scratch), os.environ)
    print(f"All {len(followed)} commands printed what {sys.argv[1]} shows.")
