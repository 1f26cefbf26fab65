"""The adapters are pinned loosely, so they must not depend on what LangChain and LangGraph keep private."""

import ast
from pathlib import Path

import deedlog

SOURCES = [*Path(deedlog.__file__).parent.glob("adapters/lang*/*.py")]


def test_no_private_name_is_imported_and_no_private_key_is_read():
    found = []
    for node in (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lang"):
            found += [name for name in (*node.module.split("."), *(n.name for n in node.names)) if name[0] == "_"]
        elif isinstance(node, ast.Constant) and str(node.value).startswith("__pregel"):
            found.append(node.value)
    assert (found, len(SOURCES) > 15) == ([], True)


def test_no_private_method_is_overridden():
    from langchain_core.tools import StructuredTool

    from deedlog.adapters.langgraph.tools import EffectTool

    defined = [name for name, value in vars(EffectTool).items() if getattr(value, "__module__", "").startswith("deed")]
    assert [name for name in defined if name[0] == "_" and hasattr(StructuredTool, name)] == []
