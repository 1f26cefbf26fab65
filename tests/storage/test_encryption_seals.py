import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deedlog
from deedlog.adapters.eventsourcing import DeedlogRecorder, StoredEvent
from deedlog.storage.postgres.key_table import PostgresKeys
from deedlog.storage.sqlite.tenant_files import KeyFile
from tests.support.processes import command, command_json, in_processes
from tests.support.world import KEY, said

SECRET = "Tr0ub4dor&3xyz"
STATE = {"login": {"user": "kim", "password": SECRET}, "notes": ["fine", f"the password is {SECRET}"], "n": 2**70}
FIRST, SECOND = "first key, long enough", "second key, long enough"
ISSUER = deedlog.Provider("issuer")


@deedlog.effect(ISSUER, key="login-{user}")
def make_login(user, *, key):
    make_login_calls.append(user)
    return STATE


make_login_calls = []


@pytest.fixture(autouse=True)
def _no_calls_yet():
    make_login_calls.clear()


def save(store, **options):
    with deedlog.open(store, **options) as mem:
        run = mem.run("r", user="kim")
        run.step("log in", lambda: STATE)
        run.call(make_login, user="kim")
        run.checkpoint(STATE)
        run.complete(STATE)


def readings(run):
    return [
        run.resume,
        run.last_checkpoint,
        run.result,
        lambda: run.steps()["log in"],
        lambda: run.step("log in", lambda: pytest.fail("It ran again.")),
        lambda: run.call(make_login, user="kim"),
    ]


def comes_back(store):
    with deedlog.open(store) as mem:
        assert [read() for read in readings(mem.run("r"))] == [STATE] * 6
    return True


@pytest.mark.parametrize("key", [None, FIRST])
def test_a_program_gets_back_what_it_saved_and_nobody_else_sees_it(place, store, monkeypatch, key):
    if key:
        monkeypatch.setenv("DEEDLOG_KEY", key)
    save(store)
    assert comes_back(store) and make_login_calls == ["kim"]
    with deedlog.open(store) as mem:
        shown = repr([list(mem.events()), mem.effects(), mem.run("r").timeline()])
        assert (SECRET in shown, "[secret:password]" in shown, mem.verify().ok) == (False, True, True)
        assert len(mem._runtime.store.keys.read()) == (key is None)
    assert place.files_holding(SECRET) == place.files_holding(FIRST) == []


@pytest.mark.slow
def test_commands_show_masks(store):
    save(store)
    for words in (["show", "run", "r"], ["show", "effect", "login-kim"], ["log"]):
        printed = command(*words, "--store", store).stdout + command(*words, "--store", store, "--json").stdout
        assert SECRET not in printed and "[secret:password]" in printed


json_values = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 123456, "", "\ud83d", SECRET, f"password={SECRET}", "[secret:password]"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["password", "a", f"pwd={SECRET}"]), inner),
    max_leaves=12,
)


@given(json_values)
def test_any_state_comes_back_exactly(state):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEEDLOG_KEY", FIRST)
        with deedlog.open(":memory:") as mem:
            mem.run("r").checkpoint(state)
            assert json.dumps(mem.run("r").resume()) == json.dumps(state)


def test_one_secret_does_not_double_a_large_state(mem):
    seq = mem.run("r").checkpoint({"text": "word " * 50_000, "password": SECRET})
    assert len(mem._runtime.reader.entry(seq).body) < 251_000


def test_a_retry_is_absorbed_and_another_secret_is_not(mem):
    run = mem.run("r")
    assert run.checkpoint(STATE, key="k") == run.checkpoint(STATE, key="k")
    with pytest.raises(deedlog.KeyConflict):
        run.checkpoint(STATE | {"login": {"user": "kim", "password": "An0ther&Secret9"}}, key="k")


def test_a_result_that_a_receipt_or_a_person_gave_comes_back_too(mem, billing):
    receipt = deedlog.Receipt(KEY, "re_1", {}, STATE)
    assert mem.run("r").call(billing.refund(billing.provider(lookup=lambda _: receipt)), order=1842, cents=1) == STATE
    billing.after = lambda: 1 / 0
    with pytest.raises(deedlog.OutcomeUnknown):
        mem.run("r").call(blind := billing.refund(deedlog.Provider("billing")), order=7, cents=1)
    mem.settle("order-7-refund", performed=True, result=STATE, by="lead", reason="checked")
    assert mem.run("r").call(blind, order=7, cents=1) == STATE


def test_an_aggregates_state_comes_back(mem):
    recorder, event = DeedlogRecorder(mem), StoredEvent("account", 1, "Opened", json.dumps(STATE).encode())
    recorder.insert_events([event])
    assert (recorder.select_events("account"), recorder.select_notifications(1, 1)[0].state) == ([event], event.state)
    assert SECRET.encode() not in next(iter(mem.events())).body.state


@pytest.mark.parametrize("other", [None, SECOND])
def test_without_the_key_each_reading_raises_and_nothing_is_repeated(store, monkeypatch, other):
    monkeypatch.setenv("DEEDLOG_KEY", FIRST)
    save(store)
    monkeypatch.setenv("DEEDLOG_KEY", other or "")
    with deedlog.open(store) as mem:
        for read in readings(mem.run("r")):
            with pytest.raises(deedlog.EncryptionKeyError, match="another key" if other else "is not set"):
                read()
        assert (make_login_calls, mem.verify().ok) == (["kim"], True)
    with deedlog.open(store, secrets="destroy") as mem:
        assert mem.run("r").resume()["login"]["password"] == "[secret:password]"


def test_the_stored_key_is_in_no_backup_stays_through_a_restore_and_goes_with_a_copy(store, tmp_path, monkeypatch):
    save(store)
    with deedlog.open(store) as mem:
        (text,), made = mem._runtime.store.keys.read(), mem.backup(tmp_path / "backup")
    assert made.needs_stored_key and not any(
        text.encode() in each.read_bytes() for each in (tmp_path / "backup").iterdir()
    )
    deedlog.restore(tmp_path / "backup", store, replace=True)
    deedlog.copy(store, tmp_path / "copy")
    assert comes_back(store) and comes_back(tmp_path / "copy")
    assert os.stat(tmp_path / "copy" / "default.key").st_mode & 0o077 == 0
    deedlog.restore(tmp_path / "backup", tmp_path / "elsewhere")
    with pytest.raises(deedlog.EncryptionKeyError, match="export-key"):
        comes_back(tmp_path / "elsewhere")
    monkeypatch.setenv("DEEDLOG_OLD_KEYS", text)
    assert comes_back(tmp_path / "elsewhere")


def test_keys_are_rotated(store, monkeypatch):
    def sealed_with(mem):
        seq = mem.run("later").checkpoint(STATE)
        return next(iter(mem.events(after=seq - 1))).body.sealed[:10]

    save(store)
    with deedlog.open(store) as running, deedlog.open(store) as operator:
        used = [sealed_with(running)]
        operator.rotate_key()
        used.append(sealed_with(running))
        monkeypatch.setenv("DEEDLOG_KEY", FIRST)
        used.append(sealed_with(running))
        with pytest.raises(deedlog.InvalidInput, match="DEEDLOG_OLD_KEYS"):
            operator.rotate_key()
    monkeypatch.setenv("DEEDLOG_KEY", SECOND)
    monkeypatch.setenv("DEEDLOG_OLD_KEYS", FIRST)
    with deedlog.open(store) as mem:
        assert (mem.run("later").resume(), len({*used, sealed_with(mem)}), comes_back(store)) == (STATE, 4, True)


@pytest.mark.slow
def test_the_commands_rotate_and_export_the_stored_keys(store):
    save(store)
    command("rotate-key", "--store", store)
    texts = command_json("export-key", "--store", store)["keys"]
    assert (len(texts), command("export-key", "--store", store).stdout.split()) == (2, texts)


@pytest.mark.slow
def test_workers_that_make_the_first_key_together_can_read_each_others_state(store):
    def work(number):
        with deedlog.open(store) as mem:
            return mem.run(f"r{number}").checkpoint(STATE)

    deedlog.open(store).close()
    in_processes(4, work)
    with deedlog.open(store) as mem:
        assert [mem.run(f"r{number}").resume() for number in range(4)] == [STATE] * 4


def test_an_erasure_takes_the_seal(place, store):
    save(store)
    with deedlog.open(store) as mem:
        seals = [event.body.sealed for event in mem.events() if event.body.sealed]
        assert len(seals) == 4 and place.files_holding(seals[0][20:60])
        mem.forget(user="kim")
    assert [place.files_holding(each[20:60]) for each in seals] == [[]] * 4


def test_the_policy_that_destroys_keeps_nothing_and_makes_no_key(store):
    save(store, secrets="destroy")
    with deedlog.open(store) as mem:
        assert (mem._runtime.store.keys.read(), [event for event in mem.events() if event.body.sealed]) == ([], [])
        assert mem.run("r").resume()["login"]["password"] == "[secret:password]"


def test_a_plain_message_is_masked_for_good(mem):
    mem.conversation("c").append(said(f"password={SECRET}"))
    assert (next(iter(mem.events())).body.sealed, mem._runtime.store.keys.read()) == (None, [])


def test_with_no_key_to_be_had_a_result_is_still_recorded_and_never_passed_off(mem, monkeypatch):
    def refuse(*_):
        raise deedlog.EncryptionKeyError("The disk is full.")

    for kind in (KeyFile, PostgresKeys):
        monkeypatch.setattr(kind, "add", refuse)
    run = mem.run("r")
    with pytest.raises(deedlog.EncryptionKeyError):
        run.checkpoint(STATE)
    assert (run.call(make_login, user="kim"), mem.effect("login-kim").status) == (STATE, "succeeded")
    with pytest.raises(deedlog.EncryptionKeyError, match="destroyed"):
        run.call(make_login, user="kim")


def test_an_approver_can_tell_two_secrets_apart_and_know_one_again(mem):
    @deedlog.effect(ISSUER, key="reset-{number}", approval=True)
    def reset(number, password, *, key):
        return None

    for number, password in enumerate((SECRET, "An0ther&Secret9", SECRET)):
        with pytest.raises(deedlog.ApprovalRequired):
            mem.run("r").call(reset, number=number, password=password)
    first, second, third = (each.arguments["password"] for each in mem.approvals())
    assert first == third != second and first.startswith("[secret:password:")
