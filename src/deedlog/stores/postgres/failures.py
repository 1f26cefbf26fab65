"""PostgreSQL's errors, in words that say what to do."""

import psycopg
from psycopg import errors as pg

from deedlog.events import errors
from deedlog.stores.postgres.address import Address
from deedlog.stores.postgres.connection import UnconfirmedCommit

_MISSING = (pg.UndefinedTable, pg.UndefinedColumn, pg.UndefinedFunction, pg.InvalidSchemaName)
_DAMAGED = (pg.DataCorrupted, pg.IndexCorrupted)


def of_log(address: Address, error: psycopg.Error) -> errors.DeedlogError:
    if isinstance(error, UnconfirmedCommit):
        return in_doubt(address, error)
    words = address.words_of(error)
    if isinstance(error, pg.InsufficientPrivilege | pg.ReadOnlySqlTransaction):
        return errors.ReadOnly(
            f"{address} does not allow this ({words}). Nothing was written; use a role that may, on the primary."
        )
    if isinstance(error, pg.DiskFull):
        return errors.StoreFull(f"The disk of {address} is full. Nothing was written; free some space.")
    if isinstance(error, pg.LockNotAvailable | pg.QueryCanceled):
        return errors.StoreUnavailable(
            f"{address} gave up waiting ({words}). Nothing was written; look for an open transaction."
        )
    if isinstance(error, pg.NoDataFound):
        return errors.StoreNotFound(f"The tenant in {address} has been replaced. Nothing was written; open it again.")
    if isinstance(error, (*_MISSING, *_DAMAGED, psycopg.IntegrityError)):
        return errors.CorruptLog(f"{address} is damaged ({words}). Nothing was written; run `deedlog verify`.")
    return errors.StoreError(f"{address} cannot be used ({words}). Nothing was written.")


def of_views(address: Address, error: psycopg.Error) -> errors.DeedlogError:
    if isinstance(error, (*_MISSING, *_DAMAGED)):
        return errors.ViewDamaged(
            f"The views in {address} are damaged ({address.words_of(error)}). Run `deedlog rebuild`."
        )
    return of_log(address, error)


def in_doubt(address: Address, error: BaseException | None) -> errors.CommitUnknown:
    words = address.words_of(error) if error else "no answer"
    if isinstance(error, UnconfirmedCommit):
        return errors.CommitUnknown(
            f"{address} has the write, but stopped waiting for a standby to confirm it ({words}). "
            "A failover would lose it; retry it under the same key."
        )
    return errors.CommitUnknown(
        f"The connection to {address} was lost during a write, and its outcome could not be learned ({words}). "
        "It may or may not have been written; retry it under the same key."
    )


def unreachable(address: Address, error: BaseException | None) -> errors.StoreUnavailable:
    if error is None:
        return errors.StoreUnavailable(f"Every connection to {address} stayed busy. Nothing was written; try again.")
    words = address.words_of(error)
    return errors.StoreUnavailable(
        f"Cannot connect to {address} ({words}). Nothing was written; check the URL and the server."
    )
