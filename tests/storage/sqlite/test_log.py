import apsw

import deedlog
from deedlog.memory.runtime import runtime_of
from tests.support.world import said


def test_a_read_is_compiled_once(tmp_path):
    with deedlog.open(tmp_path) as mem:
        mem.conversation("c").append(said("Hello"))
        log, compiled = runtime_of(mem).store.log, []
        stream = log.read(0)[-1].stream

        def note(*action):
            compiled.append(action)
            return apsw.SQLITE_OK

        log._database.reader().use(lambda connection: connection.set_authorizer(note))
        counts = []
        for limit in (1, 2, 3):
            assert log.read(0, limit=limit) and log.read_stream(stream, limit=limit)
            counts.append(len(compiled))
        assert counts[0] > 0 and len(set(counts)) == 1
