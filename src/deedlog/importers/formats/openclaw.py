"""The sessions of OpenClaw and pi: a header, then entries that from version 2 on name their parents."""

from collections.abc import Iterable, Iterator
from typing import Any

from deedlog.events.errors import InvalidInput
from deedlog.importers.formats.lines import item_of
from deedlog.importers.records import Record
from deedlog.importers.transcript import Branched, Place, Remark, digest, name_in
from deedlog.importers.tree import Follows, Tree, key_of


def recognises(value: dict[str, Any]) -> bool:
    if "type" not in value or "role" in value or "messages" in value:
        return False
    is_message = value["type"] == "message" and isinstance(value.get("message"), dict)
    return is_message or "parentId" in value or (value["type"] == "session" and "id" in value)


def read(records: Iterable[Record], id: str | None = None) -> Iterator[Branched | Remark]:
    """`id` names a session that has no header."""
    tree, header, first_line = Tree(), dict[str, Any](), 0
    try:
        for record in records:
            try:
                item = item_of(record, ("message",))
            except InvalidInput as error:
                yield Remark(Place(record.line), str(error))
                continue
            entry = record.value
            if entry["type"] == "session":
                yield from _finish(tree, header, id, first_line)
                tree.close()
                tree, header, first_line = Tree(), entry, record.line
            else:
                is_root = "parentId" in entry and entry["parentId"] is None
                parent = name_in(entry, "parentId") or (Follows.NOTHING if is_root else Follows.PREVIOUS)
                tree.add(item, parent, record.line)
                first_line = first_line or record.line
        yield from _finish(tree, header, id, first_line)
    finally:
        tree.close()


def _finish(tree: Tree, header: dict[str, Any], id: str | None, line: int) -> Iterator[Branched | Remark]:
    if not header and not len(tree):
        return
    for number, gap in tree.finish():
        yield Remark(Place(number or None), gap, "warning")
    if (id := name_in(header, "id") or id) is None:
        id = f"openclaw-{digest(header) if header else key_of(tree.item(0)).hex()[:16]}"
        yield Remark(Place(line), f"has no header with the session's id, so it is called {id}", "warning")
    yield Branched(place=Place(line), id=id, tree=tree, metadata=header)
