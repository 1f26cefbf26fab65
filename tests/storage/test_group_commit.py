import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import deedlog
from deedlog.storage.group_commit import GroupCommit


def behind_a_slow_leader(then):
    """Five threads queue while a first commit is under way. Gives their futures, and the groups."""
    groups, go_on = [], threading.Event()

    def commit(batches):
        groups.append(list(batches))
        go_on.wait(30)
        return then(batches) if len(groups) == 2 else list(batches)

    group = GroupCommit(commit)
    with ThreadPoolExecutor(6) as pool:
        futures = []
        for number in range(6):
            futures.append(pool.submit(group.submit, [number, -number]))
            while len(groups) + len(group._queue) <= number:
                time.sleep(0.001)
        go_on.set()
    assert group.submit(["later"]) == ["later"]
    return futures[1:], groups


def test_those_who_wait_share_one_commit_and_get_their_own_outcomes():
    futures, groups = behind_a_slow_leader(list)
    assert [future.result() for future in futures] == [[n, -n] for n in range(1, 6)]
    assert [len(group) for group in groups] == [2, 10, 1]


@pytest.mark.parametrize(
    ("error", "told"), [(deedlog.StoreFull("full"), deedlog.StoreFull), (KeyboardInterrupt(), deedlog.CommitUnknown)]
)
def test_a_failed_commit_is_told_to_all_and_strands_nobody(error, told):
    def fail(_):
        raise error

    leader, *followers = behind_a_slow_leader(fail)[0]
    assert leader.exception() is error
    assert [type(future.exception()) for future in followers] == [told] * 4
