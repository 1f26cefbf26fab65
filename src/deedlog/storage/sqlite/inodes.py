"""Finding which file a path names, without asking for the file's times.

Since Linux 6.13, a file whose times have been asked for gets an exact time at its next write. That changes its inode,
which makes the write and its sync slower. `os.stat` always asks, and a commit checks its WAL every time, so this uses
`statx`, which Python does not offer.
"""

import ctypes
import os
import struct

_AT_FDCWD, _STATX_INO = -100, 0x100
# The inode, and the device's major and minor numbers, in a `struct statx`. It is the same on every architecture.
_FIELDS = struct.Struct("=32xQ96xII112x")
_Buffer = ctypes.c_char * _FIELDS.size
_statx = getattr(ctypes.CDLL(None), "statx", None)


def device_and_inode(path: bytes) -> tuple[int, int] | None:
    """None if the file is missing, or if this system cannot say."""
    if _statx is None or _statx(_AT_FDCWD, path, 0, _STATX_INO, found := _Buffer()):
        return None
    inode, major, minor = _FIELDS.unpack(found)
    return os.makedev(major, minor), inode
