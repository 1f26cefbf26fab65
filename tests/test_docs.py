"""The manual: its examples work, its links lead somewhere, and it builds as a site. See CONTRIBUTING.md."""

import ast
import importlib
import json
import os
import pkgutil
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from deedlog.events.codec import BODY_TYPES
from deedlog.events.guards import Guard, GuardCount
from deedlog.reconciler.findings import Kind
from tests.support import command_lines, manual
from tests.support.manual import ROOT

PATHS = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
PAGES = {name: path.read_text() for name, path in PATHS.items()}


def examples(*languages):
    return [
        pytest.param(code, id=f"{name}-{number}")
        for name, text in PAGES.items()
        for number, code in enumerate(code for language, code in manual.blocks(text) if language in languages)
        if not manual.is_file(code)
    ]


def follow(text, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return manual.follow(text, folder, os.environ | {"PATH": path})


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python"))
def test_examples_run(code, tmp_path):
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "False" not in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```console" in text])
def test_sessions_print_what_they_show(page, tmp_path):
    statuses = [status for _, status in follow(PAGES[page], tmp_path)]
    if page == "tutorial.md":  # The kills are real, and only the unprotected agent pays twice.
        paid = [json.loads(line)["order"] for line in (tmp_path / "payments.jsonl").read_text().splitlines()]
        assert (paid, list(filter(None, statuses))) == ([1841, 1841, 1842, 1843], [-signal.SIGKILL] * 3)


def test_a_session_that_shows_other_output_fails(tmp_path):
    with pytest.raises(AssertionError, match="The page shows"):
        follow("```console\n$ echo twice\nonce\n```", tmp_path)


@pytest.mark.slow  # Imports every framework.
@pytest.mark.parametrize("code", examples("py"))
def test_fragments_compile_and_name_what_exists(code):
    for node in ast.walk(ast.parse(code.replace("…", "..."))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("deedlog"):
            assert {each.name for each in node.names} <= set(importlib.import_module(node.module).__all__)
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"deedlog(\.\w+)+", name := ast.unparse(node)):
            pkgutil.resolve_name(name)


@pytest.mark.parametrize("script", examples("sh"))
def test_shell_examples_are_real_calls(script, monkeypatch):
    assert subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True).stderr == ""
    for name, value in re.findall(r"^export (DEEDLOG_\w+)=(\S+)", script, re.MULTILINE):
        monkeypatch.setenv(name, value)
    for arguments in command_lines.invocations(script):
        command_lines.parse(arguments)


@pytest.mark.parametrize("page", [name for name in PAGES if name != "CHANGELOG.md"])
def test_the_commands_and_options_that_a_page_mentions_exist(page):
    for mention in re.findall(r"(?<!salt )`deedlog ([a-z-][^`]*)`", manual.FENCE.sub("", PAGES[page])):
        command_lines.parse(mention.split(), is_whole=False)


@pytest.mark.parametrize("page", PAGES)
def test_data_examples_parse(page):
    for language, code in manual.blocks(PAGES[page]):
        {"json": json.loads, "toml": tomllib.loads}.get(language, str)(code)


def test_every_finding_is_explained():
    assert [name for name in Kind if f"`{name}" not in PAGES["reconciling.md"]] == []


def test_every_guard_is_explained():
    assert [name for name in Guard if f"`{name}`" not in GuardCount.__doc__] == []


def anchors(text):
    headings = re.findall(r"^#+ (.*)", manual.FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere_on_a_git_host(page):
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
def test_the_site_builds_with_every_public_name_and_command_and_needs_no_network(tmp_path):
    from tests.release import surface

    words = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    html = "".join(path.read_text() for path in tmp_path.rglob("*.html"))
    names = [f"{module}.{name}" for module in surface.MODULES for name in importlib.import_module(module).__all__]
    names += ["deedlog.Memory.forget", "deedlog.Run.call", "deedlog.client.Client.approve"]
    names += [f"deedlog {name}".replace(" ", "-") for name, _ in command_lines.commands() if name]
    names += [name.replace(".", "") for name in BODY_TYPES]
    assert set(names) - set(re.findall(r' id="([^"]+)"', html)) == set()
    assert [module for module in surface.MODULES if f'href="python/{module}.html"><code>' not in html] == []
    assert 'id="deedlog.Embedder.busy"' not in html
    assert re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:https?:)?//[^"]*', html) == []
