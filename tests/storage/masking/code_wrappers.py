"""The ways in which source code reaches an agent's messages."""

import json


def _each_line(form):
    return lambda code: "".join(form(number, line) for number, line in enumerate(code.splitlines(True), 995))


WRAPPERS = {
    "plain": lambda code: code,
    "a diff": _each_line(lambda number, line: "+- "[number % 3] + line),
    "numbered lines": _each_line(lambda number, line: f"{number:6}\t{line}"),
    "search results": _each_line(lambda number, line: f"src/app.py:{number}:{line}"),
    "a Markdown fence": lambda code: f"Here it is:\n\n```\n{code}\n```\n",
    "a JSON string": lambda code: json.dumps({"path": "app", "content": code}),
}
