"""SQLite's errors, in words that say what to do."""

import errno

import apsw

from deedlog.events import errors
from deedlog.stores.sqlite.database import LOCK_TIMEOUT_S

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
_GROWING = (apsw.SQLITE_IOERR_WRITE, apsw.SQLITE_IOERR_SHMSIZE, apsw.SQLITE_IOERR_SHMOPEN)
_SYNCING = (apsw.SQLITE_IOERR_FSYNC, apsw.SQLITE_IOERR_DIR_FSYNC)


def of_log(path: object, error: Exception) -> errors.DeedlogError:
    code = getattr(error, "extendedresult", None)
    number = getattr(error, "errno", None)
    if isinstance(error, apsw.FullError) or number in _NO_ROOM:
        return errors.StoreFull(f"The disk that holds {path} is full. Nothing was written; free some space.")
    if code in _GROWING:
        return errors.StoreFull(
            f"{path} could not grow: its disk or quota is full, or the disk is failing. Nothing was written."
        )
    if code in _SYNCING:
        return errors.CommitUnknown(
            f"The disk failed while syncing {path}. The write may or may not have been kept; "
            "retry it under the same key."
        )
    if isinstance(error, apsw.ReadOnlyError) or number in _NOT_ALLOWED:
        return read_only(path)
    if isinstance(error, apsw.BusyError | apsw.LockedError):
        return errors.StoreUnavailable(
            f"Another process has kept {path} locked for {LOCK_TIMEOUT_S:.0f} s. Nothing was written; "
            "look for a stopped process or an open transaction."
        )
    if isinstance(error, apsw.NotADBError):
        return not_a_store(path)
    if isinstance(error, apsw.CorruptError | apsw.SQLError | UnicodeDecodeError):
        return errors.CorruptLog(f"{path} is damaged ({error}). Nothing was written; restore it from a copy.")
    if isinstance(error, apsw.CantOpenError):
        return errors.StoreUnavailable(f"{path} cannot be opened. Check that it is there, and its permissions.")
    return errors.StoreError(f"{path} cannot be used ({error}). Nothing was written.")


def of_views(path: object, error: Exception) -> errors.DeedlogError:
    if isinstance(error, apsw.CorruptError | apsw.NotADBError | apsw.SQLError | UnicodeDecodeError):
        return errors.ViewDamaged(f"The views in {path} are damaged ({error}). Run `deedlog rebuild`.")
    if isinstance(error, apsw.CantOpenError):
        return errors.ReadOnly(f"{path} cannot be opened. Mend its permissions, or remove it: it holds only views.")
    return of_log(path, error)


def read_only(path: object) -> errors.ReadOnly:
    return errors.ReadOnly(
        f"{path} is read-only for this user. Nothing was written; mend its permissions, or open it with read_only=True."
    )


def not_a_store(path: object) -> errors.NotAStore:
    return errors.NotAStore(f"{path} is not a deedlog log, or its start is destroyed. It was left as it is.")
