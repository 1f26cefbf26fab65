import re
import subprocess
import sys
from pathlib import Path

import pytest

from deedlog.cli.entry_point import app
from deedlog.events.codec import BODY_TYPES
from deedlog.events.guards import Guard, GuardCount
from deedlog.reconciler.findings import Kind

ROOT = Path(__file__).parents[1]
PATHS = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
PAGES = {name: path.read_text() for name, path in PATHS.items()}
EXAMPLES = [
    pytest.param(code, id=f"{name}-{number}")
    for name, text in PAGES.items()
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
]


@pytest.mark.slow
@pytest.mark.parametrize("code", EXAMPLES)
def test_examples_run(code, tmp_path):
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "False" not in done.stdout


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("format.md", BODY_TYPES),
        ("reconciling.md", Kind),
        ("commands.md", [command.name for command in app.registered_commands]),
    ],
)
def test_the_reference_is_complete(page, names):
    assert [name for name in names if f"`{name}" not in PAGES[page]] == []


def test_every_guard_is_explained():
    assert [name for name in Guard if f"`{name}`" not in GuardCount.__doc__] == []


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", text, flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    here, broken = PATHS[page], []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", PAGES[page]):
        target = here.parent / path if path else here
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", ["architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+/[\w/]*(?:\.py)?)`", PAGES[page])
    assert [each for each in named if not ((ROOT / each).exists() or (ROOT / "src/deedlog" / each).exists())] == []
    assert len(named) > 10


@pytest.mark.slow
def test_the_auditors_commands_run(tmp_path):
    (script,) = re.findall(r"```sh\n(.*?)```", PAGES["guide-auditors.md"], re.DOTALL)
    script = f'deedlog() {{ "{sys.executable}" -m deedlog "$@"; }}\n{script}'
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
