import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import deedlog
from deedlog.service import openapi
from tests.service.test_middleware import populate
from tests.support.world import Billing

# Two times in three, generated names are swapped for real ones, so that requests get past "not found".
HOOKS = """
import itertools, schemathesis
REAL, turns = {real!r}, itertools.count()

@schemathesis.hook
def before_call(context, case, kwargs):
    if next(turns) % 3:
        case.path_parameters.update({{name: REAL[name] for name in case.path_parameters or ()}})
"""


def test_the_schema_names_no_module_and_every_reference_resolves():
    text = openapi.document().decode()
    names = json.loads(text)["components"]["schemas"].keys()
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) == names >= {"Problem", "ApprovalPage"}
    assert [name for name in names if not name.isalpha()] == []


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(serve, tmp_path):
    served = serve(tmp_path / "desk", requests_per_second=10**6)
    with deedlog.open(served.store) as mem:
        seen = populate(served, mem, Billing(tmp_path / "billing"))
    (tmp_path / "hooks.py").write_text(HOOKS.format(real=seen))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    words = [
        "run",
        f"{served.url}/openapi.json",
        "--header",
        f"Authorization: Bearer {served.admin}",
        "--checks",
        checks,
    ]
    words += ["--exclude-path-regex", "feed$", "--seed", "1", "--generation-database", "none"]
    words += os.environ.get("DEEDLOG_TEST_SCHEMATHESIS", "--phases fuzzing --max-examples 6").split()
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), *words],
        cwd=tmp_path,
        env=os.environ | {"SCHEMATHESIS_HOOKS": "hooks", "NO_PROXY": "*"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-12000:] + done.stderr[-2000:]
