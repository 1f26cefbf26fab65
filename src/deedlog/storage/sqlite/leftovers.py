"""Searching a log's file for leftovers: bytes of rows that lie where SQLite no longer keeps a row.

`secure_delete` prevents them, but release 0.1 wrote without it. The layout of pages is in
https://sqlite.org/fileformat.html, sections 1.5 and 1.6.
"""

import struct
from collections.abc import Iterator

import apsw

from deedlog.storage.sqlite.database import LazyConnection

_INTERIOR, _LEAF = 5, 13  # The first byte of a table's page.
_PAGES_AT_ONCE = 2000
_HARMLESS_BYTES = 16  # A deleted row of the table `amending` leaves a few. No copy of an event is so short.

_unpack_two = struct.Struct(">HH").unpack_from


def has_leftovers(reader: LazyConnection) -> bool:
    """It keeps no writer waiting. A page that is written meanwhile may be misread, which at worst says True."""
    firsts = range(2, reader.use(lambda connection: connection.pragma("page_count")) + 1, _PAGES_AT_ONCE)
    return reader.use(_in_root) or reader.use(_in_free_pages) or any(reader.use(_in_leaves, each) for each in firsts)


def _in_root(connection: apsw.Connection) -> bool:
    """The first events begin in the table's root page. Their copies stay there until it has filled with pointers."""
    (root,) = _pages(connection, connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'events'").get)
    has_filled = root[0] == _INTERIOR and _pages(connection, int.from_bytes(root[8:12]))[0][0] == _INTERIOR
    return not has_filled and _is_littered(root)


def _in_leaves(connection: apsw.Connection, first: int) -> bool:
    return any(page[0] == _LEAF and _is_littered(page) for page in _pages(connection, first, _PAGES_AT_ONCE))


def _in_free_pages(connection: apsw.Connection) -> bool:
    """Pages that no table uses are listed on a chain of trunk pages."""
    trunk, seen = int.from_bytes(_pages(connection, 1)[0][32:36]), set()
    while trunk and trunk not in seen:
        seen.add(trunk)
        (page,) = _pages(connection, trunk)
        end = min(8 + 4 * int.from_bytes(page[4:8]), len(page))
        listed = (_pages(connection, int.from_bytes(page[at : at + 4]))[0] for at in range(8, end, 4))
        if _not_zero(page[end:]) or any(map(_not_zero, listed)):
            return True
        trunk = int.from_bytes(page[:4])
    return False


def _is_littered(page: bytes) -> bool:
    return sum(map(_not_zero, _unused_parts(page))) > _HARMLESS_BYTES


def _unused_parts(page: bytes) -> Iterator[bytes]:
    """The gap between a page's header and its rows, and then each freed block among the rows."""
    rows, first_row = _unpack_two(page, 3)
    yield page[(8 if page[0] == _LEAF else 12) + 2 * rows : first_row or len(page)]
    start = int.from_bytes(page[1:3])
    while 0 < start <= len(page) - 4:
        following, size = _unpack_two(page, start)
        yield page[start + 4 : start + size]
        start = following if following > start else 0


def _not_zero(data: bytes) -> int:
    return len(data) - data.count(0)


def _pages(connection: apsw.Connection, first: int, count: int = 1) -> list[bytes]:
    """Pages past the file's end are zeros. SQLite's own descriptor is used: closing another would drop its locks."""
    size = connection.pragma("page_size")
    return [connection.read("main", 0, max(number - 1, 0) * size, size)[1] for number in range(first, first + count)]
