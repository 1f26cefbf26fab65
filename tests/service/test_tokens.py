from datetime import timedelta

import pytest

import deedlog
from deedlog.service import tokens
from deedlog.service.tokens import TokenStore
from tests.support.service import issue
from tests.support.world import said


def statuses(store, **options):
    with deedlog.open(store, **options) as mem:
        ring = TokenStore(mem._runtime.reader).read()
        return {each.name: ring.status(each, mem._runtime.reader.now()) for each in ring.tokens.values()}


def test_only_a_hash_is_stored_and_a_token_pasted_into_a_message_is_masked(place):
    secret = issue(place.location, "agent", tenant="a_b.c")
    assert tokens.tenant_of(secret) == "a_b.c"
    with deedlog.open(place.location) as mem:
        assert mem.conversation("c").append(said(f"try {secret} please")).masked == ("deedlog-token",)
    assert place.files_holding(secret[5:69]) == []
    assert place.files_holding(tokens.digest_of(secret)) != []


def test_a_token_expires_is_revoked_or_goes_with_its_user(store, clock):
    for name, options in {
        "brief": {"lifetime": timedelta(hours=1)},
        "fired": {},
        "ann": {"user": "ann"},
        "kept": {},
    }.items():
        issue(store, "agent", name=name, clock=clock, **options)
    clock.advance(hours=1)
    with deedlog.open(store, clock=clock) as mem:
        token_store, writer = TokenStore(mem._runtime.reader), mem._runtime.writer
        assert [len(token_store.revoke(writer, "fired", "boss")) for _ in range(2)] == [1, 0]
        with pytest.raises(deedlog.NotFound):
            token_store.revoke(writer, "nobody", "boss")
        mem.forget(user="ann")
    assert statuses(store, clock=clock) == {"brief": "expired", "fired": "revoked", "kept": "active"}


def test_a_restore_cannot_bring_a_revoked_token_back_unasked(tmp_path):
    store = tmp_path / "desk"
    for name in ("fired", "kept"):
        issue(store, "approver", name=name)
    deedlog.backup(store, tmp_path / "backup")
    with deedlog.open(store) as mem:
        TokenStore(mem._runtime.reader).revoke(mem._runtime.writer, "fired", "boss")
    deedlog.restore(tmp_path / "backup", store, replace=True)
    assert statuses(store) == {"fired": "revoked", "kept": "suspended"}
    # With no log to replace, nothing tells of the revocation.
    deedlog.restore(tmp_path / "backup", store := tmp_path / "elsewhere")
    assert statuses(store) == {"fired": "suspended", "kept": "suspended"}
    with deedlog.open(store) as mem:
        token_store = TokenStore(mem._runtime.reader)
        token_store.revoke(mem._runtime.writer, "fired", "boss")
        token_store.reinstate(mem._runtime.writer, None, "boss")
    assert statuses(store) == {"fired": "revoked", "kept": "active"}
