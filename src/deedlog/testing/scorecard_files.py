"""Scorecards and raw evidence files on disk: written once, hashed, optionally signed, and checked later."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from deedlog.events.errors import InvalidInput, NotFound
from deedlog.recovery import signatures
from deedlog.recovery.signatures import FilePath, PrivateKey, PublicKey, new_file

SUMS, SIGNATURE, EVIDENCE = "SHA256SUMS", "SHA256SUMS.sig", "evidence"
_CARDS = "case-?.yaml"
_DOMAIN = "deedlog drill 1"
_LINE = re.compile(r"([0-9a-f]{64})  (case-[A-F]\.yaml|evidence/[\w-]+\.json)")


def prepare_folder(out: FilePath) -> Path:
    """Create and check the output folder. Call it before the drill, so that an unusable folder costs no time."""
    if not isinstance(out, str | os.PathLike) or not os.fspath(out):
        raise InvalidInput("The scorecards need the path of a folder.")
    folder = Path(out).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        taken = any(folder.glob(_CARDS)) or any((folder / name).exists() for name in (SUMS, SIGNATURE, EVIDENCE))
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The scorecards cannot be written to {folder}: {error}.") from error
    if taken:
        raise InvalidInput(f"{folder} holds an earlier drill, and evidence is never written over. Name a new folder.")
    if not os.access(folder, os.W_OK):
        raise InvalidInput(f"The scorecards cannot be written to {folder}: it is read-only.")
    return folder


def write_scorecards(
    folder: Path, cards: Mapping[str, Any], record: Mapping[str, bytes], key: "PrivateKey | None"
) -> None:
    """Write the scorecards, the evidence files, their hashes and, given a key, a signature of the hashes."""
    import yaml

    files = {
        f"case-{case}.yaml": yaml.safe_dump(card, sort_keys=False, width=120).encode() for case, card in cards.items()
    } | dict(record)
    files[SUMS] = sums = "".join(f"{sha256(data).hexdigest()}  {name}\n" for name, data in files.items()).encode()
    if key is not None:
        signed = {
            "public_key": signatures.public_key_of(key),
            "signature": signatures.sign_bytes(key, signatures.statement(_DOMAIN, sums)),
        }
        files[SIGNATURE] = json.dumps(signed).encode() + b"\n"
    (folder / EVIDENCE).mkdir(exist_ok=True)
    for name, data in files.items():
        with new_file(folder / name, 0o644) as file:
            file.write(data)


def verify_scorecards(folder: FilePath, public_key: PublicKey | None = None) -> list[str]:
    """Why a drill's folder cannot be relied on: a file changed, missing or added, a card expired or on hold.

    Empty if it can. Without `public_key`, whoever changes a file can also change the hashes.
    """
    root = Path(folder)
    trusted = None if public_key is None else signatures.load_public_key(public_key)
    if (sums := _read(root / SUMS)) is None:
        raise NotFound(f"{root} holds no finished drill: there is no {SUMS} to read.")
    lines = [_LINE.fullmatch(line) for line in sums.decode(errors="replace").splitlines()]
    listed = {line[2]: line[1] for line in lines if line}
    problems = [f"{SUMS} is damaged."] * (not all(lines) or not any(name.endswith(".yaml") for name in listed))
    if trusted:
        problems += _signature_problems(root, sums, trusted)
    for name, digest in listed.items():
        if (data := _read(root / name)) is None:
            problems.append(f"{name} is missing.")
        elif sha256(data).hexdigest() != digest:
            problems.append(f"{name} has been changed.")
        elif name.endswith(".yaml"):
            problems += _card_problems(name, data)
    present = {str(path.relative_to(root)) for path in (*root.glob(_CARDS), *root.glob(f"{EVIDENCE}/*.json"))}
    return problems + [f"{name} is not part of this drill." for name in sorted(present - listed.keys())]


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _signature_problems(root: Path, sums: bytes, public_key: str) -> Iterator[str]:
    try:
        signature = json.loads(_read(root / SIGNATURE) or b"")["signature"]
    except (ValueError, TypeError, KeyError):
        yield f"{SIGNATURE} is missing or damaged."
    else:
        if not signatures.is_signed(public_key, signature, signatures.statement(_DOMAIN, sums)):
            yield f"{SUMS} is not as this key signed it."


def _card_problems(name: str, data: bytes) -> Iterator[str]:
    import yaml

    try:
        card = yaml.safe_load(data)
        if card["decision"] != "pass":
            yield f"{name} says hold."
        if datetime.fromisoformat(card["expires_at"]) <= datetime.now(UTC):
            yield f"{name} expired at {card['expires_at']}."
    except (yaml.YAMLError, ValueError, TypeError, KeyError):
        yield f"{name} is not a scorecard."
