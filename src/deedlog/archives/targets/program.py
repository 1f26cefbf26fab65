"""Objects kept by any program. The protocol is in docs/archive-targets.md."""

import base64
import json
import re
import shlex
import time
from collections.abc import Sequence
from typing import Any

from deedlog.archives.targets import process
from deedlog.archives.targets.common import FIRST_PAUSE_S, RETRIES, check_name, cut_short, timeout_s
from deedlog.events.errors import ArchiveError
from deedlog.events.limits import MIB

SCHEME = "exec:"
PROTOCOL = 1

_MOST_OUTPUT_BYTES = {"get": 128 * MIB, "put": MIB, "delete": MIB}
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}")


class ProgramTarget:
    def __init__(self, command: Sequence[str]) -> None:
        self.location = SCHEME + shlex.join(command)
        self._command = command

    def put(self, name: str, data: bytes) -> None:
        self._ask("put", name, data=base64.b64encode(data).decode())

    def get(self, name: str) -> bytes | None:
        answer = self._ask("get", name)
        try:
            # Only an explicit null means "no such object". A bare success is what a careless program says to anything.
            return None if answer["data"] is None else base64.b64decode(answer["data"], validate=True)
        except (KeyError, TypeError, ValueError):
            raise self._failure("get", name, "claimed success, but its `data` is neither base64 nor null") from None

    def delete(self, name: str) -> None:
        self._ask("delete", name)

    def beyond_reach(self) -> list[str]:
        return [f"The program behind {self.location} may keep copies of objects that it reports as deleted."]

    def _ask(self, op: str, name: str, **more: str) -> dict[str, Any]:
        request = json.dumps({"protocol": PROTOCOL, "op": op, "name": check_name(name), **more}).encode() + b"\n"
        seconds, tries = timeout_s(), 0
        while True:
            try:
                ending = process.run(self._command, request, seconds, _MOST_OUTPUT_BYTES[op])
            except OSError as error:
                raise self._failure(op, name, f"could not be started: {error.strerror or error}") from error
            tries += 1
            answer = None if ending.trouble else _parse(ending.stdout)
            fault = _fault(op, ending, answer, seconds)
            if answer is not None and fault is None:
                return answer
            is_passing = answer is not None and answer.get("success") is False and answer.get("retry") is True
            if not is_passing or tries > RETRIES:
                fault = f"{fault}{f', {tries} times' * is_passing}{_details(op, ending, answer, more.get('data', ''))}"
                raise self._failure(op, name, fault)
            time.sleep(FIRST_PAUSE_S * 2 ** (tries - 1))

    def _failure(self, op: str, name: str, fault: str) -> ArchiveError:
        return ArchiveError(f"Asked to {op} {name}, the archive program {cut_short(self.location)} {fault}.")


def _parse(output: bytearray) -> dict[str, Any] | None:
    try:
        answer = json.loads(output)
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None


def _fault(op: str, ending: process.Ending, answer: dict[str, Any] | None, seconds: float) -> str | None:
    """None only if every sign agrees that it worked."""
    if ending.trouble:
        return {
            "hung": f"did not finish in {seconds:g} seconds (DEEDLOG_ARCHIVE_TIMEOUT), and was killed",
            "too much": f"wrote more than {_MOST_OUTPUT_BYTES[op] // MIB} MiB of output, and was killed",
            "pipe held": "ended, but a child of it kept its output open",
        }[ending.trouble]
    if answer and answer.get("code") == "unknown-operation":
        return f"does not know the operation {op!r}"
    if answer and answer.get("code") == "unknown-protocol":
        return f"does not know protocol version {PROTOCOL}"
    if status := ending.status:
        return f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    if answer is None:
        return "answered with something that is not one JSON object" if ending.stdout.strip() else "gave no answer"
    if answer.get("success") is False:
        return "exited with status 0, but answered `success: false`"
    if answer.get("success") is not True:
        return "answered with a `success` that is missing or not literally true"
    if type(answer.get("protocol")) is not int or answer["protocol"] != PROTOCOL:
        return f"did not answer in protocol version {PROTOCOL}"
    return "claimed success" if ending.left_input else None


def _details(op: str, ending: process.Ending, answer: dict[str, Any] | None, sent: str) -> str:
    if answer and isinstance(answer.get("error"), str):
        said = answer["error"][:2000]
    else:
        last_lines = b"\n".join(ending.stderr.strip().splitlines()[-3:])
        # What comes back from a `get` may be the object itself.
        garbage = ending.stdout[:2000] if answer is None and op != "get" else b""
        said = (last_lines or garbage).decode(errors="replace")
    # Errors are recorded for good, so a program that repeats its request must not get content into one.
    said = cut_short(_BASE64.sub(lambda found: "..." if found[0] in sent else found[0], said))
    return " without reading its input" * ending.left_input + f'. It said: "{said}"' * bool(said)
