import threading
from contextlib import closing

import apsw
import pytest

from deedlog.events.errors import StoreUnavailable
from deedlog.storage.sqlite import database


def count(connection):
    return connection.execute("SELECT count(*) FROM t").get


@pytest.fixture
def path(tmp_path):
    with closing(apsw.Connection(name := str(tmp_path / "db"))) as connection:
        connection.execute("CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    return name


@pytest.fixture
def lazy(path):
    made = database.LazyConnection(
        lambda: database.connect(path, ""), lambda error: StoreUnavailable(str(error)), reopens=True
    )
    with closing(made):
        yield made


def test_at_once_it_does_not_connect(lazy):
    assert [lazy.use_at_once(count), lazy.use(count), lazy.use_at_once(count)] == [None, 1, 1]


def test_at_once_it_does_not_wait_for_another_thread(lazy):
    def from_another_thread(_):
        found = []
        (thread := threading.Thread(target=lambda: found.append(lazy.use_at_once(count)))).start()
        thread.join(30)
        return found

    assert lazy.use(from_another_thread) == [None]
    assert from_another_thread(None) == [1]


def test_at_once_it_does_not_wait_for_a_locked_file_but_later_calls_do(lazy, path, monkeypatch):
    lazy.use(count)
    with closing(apsw.Connection(path)) as other:
        other.execute("BEGIN EXCLUSIVE; INSERT INTO t VALUES (2)")
        monkeypatch.setattr(database.time, "sleep", lambda _: other.execute("COMMIT"))
        assert lazy.use_at_once(count) is None
        assert lazy.use(count) == 2
