"""An `exec:` archive that misbehaves on request: archive_program.py FOLDER

FOLDER/mode is read on each call. Its first word is one of MODES. Further words narrow it: `after-probe`
keeps it honest for probe objects, and `put`, `get` or `delete` for the other operations.
Objects are files in FOLDER/objects, and FOLDER/calls gets a line `OP NAME` for each call.
"""

import base64
import json
import shlex
import sys
import time
from pathlib import Path

MODES = (
    "honest", "says-false", "unknown-operation", "stores-nothing", "truncates", "alters", "merges-equal",
    "garbage", "silent", "hangs", "flaky", "always-busy", "never-deletes", "never-replaces",
)  # fmt: skip
OPERATIONS = {"put", "get", "delete"}


def location(folder):
    return "exec:" + shlex.join([sys.executable, "-I", "-S", __file__, str(folder)])


def set_mode(folder, mode, *, after_probe=False, only=()):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "mode").write_text(" ".join([mode, *["after-probe"] * after_probe, *only]))


def mode_for(folder, request):
    mode, *limits = ((folder / "mode").read_text().split() if (folder / "mode").exists() else []) or ["honest"]
    assert mode in MODES, mode
    is_spared = "after-probe" in limits and request["name"].rpartition("/")[2].startswith("probe-")
    return "honest" if is_spared or request["op"] not in (OPERATIONS.intersection(limits) or OPERATIONS) else mode


def message_text(line):
    try:
        record = json.loads(line)
        body = record.get("body", record)
        return json.dumps((json.loads(body) if isinstance(body, str) else body)["message"]["content"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def merged(data):
    """Without the first line that repeats an earlier message, or else without the last line."""
    lines = data.splitlines(keepends=True)
    texts = [message_text(line) for line in lines]
    del lines[next((at for at, text in enumerate(texts) if text is not None and text in texts[:at]), -1)]
    return b"".join(lines)


def spoiled(mode, data):
    middle = len(data) // 2
    if mode == "truncates":
        return data[:middle]
    if mode == "alters":
        return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    return merged(data) if mode == "merges-equal" else data


def perform(mode, request, path):
    if request["op"] == "get":
        return {"data": base64.b64encode(path.read_bytes()).decode() if path.exists() else None}
    if request["op"] == "delete":
        if mode != "never-deletes":
            path.unlink(missing_ok=True)
    elif mode != "stores-nothing" and not (mode == "never-replaces" and path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        aside = path.with_name(path.name + "~")
        aside.write_bytes(spoiled(mode, base64.b64decode(request["data"])))
        aside.replace(path)
    return {}


def main(folder):
    request = json.load(sys.stdin)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "calls", "a") as calls:
        print(request["op"], request["name"], file=calls)
    mode = mode_for(folder, request)
    if mode == "flaky":  # Every other call fails.
        failed = folder / "failed-last-time"
        mode = "honest" if failed.exists() else "always-busy"
        failed.unlink() if failed.exists() else failed.touch()
    if mode == "hangs":
        time.sleep(300)
    elif mode == "garbage":
        print("<html>502 Bad Gateway</html>")
    elif mode != "silent":
        refusal = {
            "says-false": {"error": "the vault is sealed"},
            "unknown-operation": {"code": "unknown-operation", "error": f"Unknown operation: {request['op']}"},
            "always-busy": {"error": "busy", "retry": True},
        }.get(mode)
        fields = refusal or perform(mode, request, folder / "objects" / request["name"])
        print(json.dumps({"protocol": 1, "success": not refusal, **fields}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
