import pytest

from deedlog.events.ports import LogPosition, Row

AT = LogPosition(7, b"link")
ROWS = [
    Row("t", "b", 1, "on", b"1"),
    Row("t", "é\0", 2, "off", b"2"),
    Row("t", "B", 2, "on", b"3"),
    Row("u", "a", 1, "", b"4"),
]


@pytest.fixture
def views(opened):
    with opened.views.writing() as session:
        session.put("v", ROWS, AT)
    return opened.views


def test_rows_are_found_paged_counted_and_scanned(views):
    with views.reading() as session:
        assert session.checkpoints() == {"v": AT}
        assert session.get("v", "t", ["é\0", "a"]) == [ROWS[1]]
        assert session.page("v", "t", (), (0, ""), 2) == [ROWS[0], ROWS[2]]
        assert session.page("v", "t", ["on", "off"], (2, "B"), 2) == [ROWS[1]]
        assert session.page("v", "t", ["on"], (0, ""), 9) == [ROWS[0], ROWS[2]]
        assert session.count("v", "t") == {"on": 2, "off": 1}
        assert list(session.scan("v")) == [ROWS[2], ROWS[0], ROWS[1], ROWS[3]]


def test_rows_are_found_by_the_start_of_their_keys(views):
    with views.reading() as session:
        assert session.starting_with("v", "t", "é", 9) == [ROWS[1]]
        assert session.starting_with("v", "t", "", 2) == [ROWS[2], ROWS[0]]
        assert session.starting_with("v", "t", "a", 9) == session.starting_with("v", "t", "%", 9) == []


def test_rows_and_checkpoint_change_together_or_not_at_all(views):
    with pytest.raises(ZeroDivisionError), views.writing() as session:
        session.put("v", [Row("t", "b", 1, "off", b"9")], LogPosition(8, b"next"))
        raise ZeroDivisionError
    with views.reading() as session:
        assert (session.checkpoints(), session.get("v", "t", ["b"])) == ({"v": AT}, [ROWS[0]])


def test_a_reader_keeps_its_snapshot_while_a_slot_is_swapped(views):
    with views.reading() as reader:
        reader.checkpoints()
        with views.writing() as writer:
            writer.put("new", ROWS[:1], LogPosition(9, b"other"))
            writer.rename("new", "v")
        assert len(list(reader.scan("v"))) == 4
    with views.reading() as reader:
        assert (reader.checkpoints(), list(reader.scan("v"))) == ({"v": LogPosition(9, b"other")}, ROWS[:1])


def test_reset_empties_everything(views):
    views.reset()
    with views.reading() as session:
        assert (session.checkpoints(), list(session.scan("v"))) == ({}, [])
