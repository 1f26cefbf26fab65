import shutil

import deedlog


def test_doctor_lists_the_witness_and_each_archive_and_probes_them_only_on_request(tmp_path):
    with deedlog.open(tmp_path / "desk", witness=tmp_path / "witness.db") as mem:
        mem.conversation("c").append({"role": "user", "content": "hello"})
        mem.archive(tmp_path / "cold", conversation="c")

        def states(**how):
            return {each.name: each.ok for each in mem.doctor(**how).dependencies}

        assert states() == {"witness": None, "archive 1": None}
        assert states(probe=True) == {"witness": True, "archive 1": True}
        shutil.rmtree(tmp_path / "cold")
        assert mem.doctor().ok
        assert states(probe=True) == {"witness": True, "archive 1": False}
        assert not mem.doctor(probe=True).ok
