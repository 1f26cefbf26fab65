"""Matching the tenants of a backup, a topic and a keyring."""

import os
from pathlib import Path

from deedlog.backups import keyring, manifest
from deedlog.backups.artifact import Artifact
from deedlog.backups.origin import Origin
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.ports import Relayed


def find(
    folder: Path | None, topic: Relayed | None, secrets: str | os.PathLike[str] | None, tenant: str | None
) -> tuple[list[Origin], str]:
    """With the digest of the backup's manifest, if there is one."""
    found = manifest.read(folder) if folder else None
    backups = {name: Artifact(folder, name, each) for name, each in found.tenants.items()} if folder and found else {}
    relayed = topic.heads() if topic else {}
    names = list({**backups, **relayed})
    if not names:
        raise NotFound("Nothing has been relayed to that topic. Nothing was written.")
    if tenant is not None and tenant not in names:
        what = "backup" if topic is None else "backup, with the topic," if folder else "topic"
        raise NotFound(f"The {what} has no tenant {tenant!r:.80}. It has: {', '.join(sorted(names)[:20])}.")
    origins, names = [], names if tenant is None else [tenant]
    identities = keyring.read(secrets) if secrets is not None and set(names) - backups.keys() else {}
    for name in names:
        backup, at = backups.get(name), relayed.get(name)
        identity = backup.identity if backup else identities.get(relayed[name].log_id)
        if identity is None:
            raise InvalidInput(
                f"The secret of {name!r} is not on the topic, and no backup or keyring that was given has it. Nothing "
                "was written; give the relay's --keyring, or restore the other tenants one by one with --tenant."
            )
        if at and at.log_id != identity.log_id:
            raise InvalidInput(f"The backup and the topic hold different logs of {name!r}. Nothing was written.")
        origins.append(origin := Origin(name, identity, backup, topic, at.head if at else None))
        origin.warnings += ["The topic holds nothing of this tenant."] * bool(topic and not at)
    return origins, found.digest if found else ""
