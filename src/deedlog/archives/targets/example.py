"""A program for an `exec:` archive, to copy and change: python -m deedlog.archives.targets.example FOLDER"""

import base64
import json
import os
import sys
from typing import Any

from deedlog.archives.targets.folder import FolderTarget
from deedlog.events.errors import ArchiveError


def answer(request: dict[str, Any], storage: FolderTarget) -> dict[str, Any]:
    if request.get("protocol") != 1:
        return {"success": False, "code": "unknown-protocol"}
    try:
        match request.get("op"):
            case "put":
                storage.put(request["name"], base64.b64decode(request["data"]))
                return {"success": True}
            case "get":
                data = storage.get(request["name"])
                return {"success": True, "data": None if data is None else base64.b64encode(data).decode()}
            case "delete":
                storage.delete(request["name"])
                return {"success": True}
    except ArchiveError as error:
        # Add "retry": True for a failure that may pass, such as a busy server.
        return {"success": False, "error": str(error)}
    return {"success": False, "code": "unknown-operation"}


def main() -> None:
    # A relative folder would be another archive from each working directory.
    if len(sys.argv) != 2 or not os.path.isabs(sys.argv[1]):
        sys.exit("Give one argument: the absolute path of a folder.")
    print(json.dumps({"protocol": 1, **answer(json.load(sys.stdin), FolderTarget(sys.argv[1]))}))


if __name__ == "__main__":
    main()
