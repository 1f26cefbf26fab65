"""The product's guards, each with the change to its source that breaks it. Some rest on two checks, and both go."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Guard:
    """`needs` names the operations and traits without which no seed can catch it, so that those are skipped.

    One that starts with "-" must be absent.
    """

    promise: int
    name: str
    needs: tuple[str, ...]
    changes: tuple[tuple[str, str], ...]


GUARDS = []


def guard(promise, name, needs, *changes):
    """A change is a pair of texts, or a condition alone, which then never holds."""
    pairs = tuple((each, "False") if isinstance(each, str) else each for each in changes)
    GUARDS.append(Guard(promise, name, tuple(needs.split()), pairs))


def without(statement):
    return statement, "pass"


guard(
    1,
    "A commit is synced",
    "has_own_disk",
    ('_PRAGMAS + ("PRAGMA q', '_PRAGMAS + "PRAGMA synchronous=OFF;" + ("PRAGMA q'),
)
guard(1, "A key is recorded", "retry", ("key_digest = None if key is None else", "key_digest = None if True else"))
guard(1, "A key's content is compared", "retry", "not self.secret_filter.is_retry(stored, retried)")
guard(
    1,
    "The expected version is checked",
    "interleaved_share",
    "(actual := self._version(connection, stream)) != expected",
)
guard(1, "A restore stops at the end of a batch", "restore", ("count if entry.ends_batch else whole", "count"))
guard(1, "A backup keeps its earlier parts", "backup", ("[*parts, *new], head.seq", "new or parts, head.seq"))
guard(
    1,
    "Other code cannot drop the log's locks",
    "look_into_the_file",
    ("if descriptor is None:\n        return True", "if True:\n        return True"),
)
guard(1, "A restore keeps the log that it replaces", "restore", "replaced.head is None or replaced.head.seq")

guard(2, "Verify follows the links", "tamper", ("elif not envelope.follows(link, entry):", "elif False:"))
guard(2, "Verify checks the bodies", "tamper", "entry.body is not None and not codec.body_is_intact(entry)")
guard(2, "Verify misses no body", "tamper", without("problems += _unaccounted(reader, Ranges(absent))"))
guard(2, "Verify holds the log to an anchor", "tamper", without("problems += _lost_positions(reader, known, seq)"))
guard(2, "Triggers refuse edits", "edit", ("in _OBJECTS.values():", "in [*_OBJECTS.values()][:6]:"))
guard(2, "A restore starts an epoch", "restore", ("max(each.epoch for each in others) + 1", "1"))
guard(
    2,
    "The witness notices a rollback",
    "roll_back has_witness",
    ("seen and self._shows_rollback(seen) else None", "False else None"),
    "(seen and self._shows_rollback(seen))",
)

guard(
    3,
    "A view from another history is dropped",
    "look_at_views roll_back",
    ("elif self.reader.has_link(checkpoint.seq, checkpoint.link):", "elif True:"),
)
guard(3, "A view folds each event once", "look_at_views", ("events[at.seq - after :]", "events"))
guard(
    3,
    "An erasure refolds what it touched",
    "forget",
    ("session.put(slot, fold.rows(session, slot), at)", "session.put(slot, [], at)"),
)
guard(
    3,
    "A view that missed an erasure is dropped",
    "forget",
    ("at.seq if at and at.erasures == erasures else -1", "at.seq if at else -1"),
    ("checkpoints.get(slot)) is None or at.erasures != erasures:", "checkpoints.get(slot)) is None:"),
)
guard(
    3,
    "A read catches its view up",
    "",
    ("min(self.reader.head().seq, upto)\n        for _", "max(self.reader.head().seq - 1, 0)\n        for _"),
)

guard(
    4,
    "An attempt expects its key's version",
    "call interleaved_share",
    ("snapshot.expected | {self._folded.stream: version}", "snapshot.expected"),
)
guard(
    4,
    "An attempt in doubt is not repeated",
    "call",
    ("return _resolve_doubt(state, call, circumstances)", "return Perform([])"),
)
guard(
    4,
    "An exception means unknown",
    "call fault_share -has_lookup -honours_keys",
    ("self._end(effect_events.AttemptUnknown(", "self._end(effect_events.AttemptFailed("),
)
guard(
    4,
    "NotPerformed clears no earlier doubt",
    "call honours_keys fault_share -has_lookup",
    ("if state and state.doubts:", "if False:"),
)
guard(
    4,
    "An expired lease is no proof of death",
    "call has_lookup interleaved_share",
    ('if liveness == "gone"\n', "if True\n"),
)
guard(
    4,
    "An empty lookup counts only after settle",
    "call has_lookup",
    ("max(provider.settle - waited, timedelta(0))", "timedelta(0)"),
)
guard(
    4,
    "A key is trusted only for its lifetime",
    "call honours_keys fault_share -has_lookup",
    ("return timedelta(0) <= age < provider.key_lifetime - provider.settle", "return True"),
)
guard(
    4,
    "Nobody settles a call that is running",
    "settle interleaved_share -honours_keys",
    'not performed and "alive" in callers.values()',
)
guard(
    4,
    "Nothing runs without its approval",
    "call needs_approval",
    ("if is_granted or not _needs", "if True or not _needs"),
)
guard(
    4,
    "An approval binds the arguments",
    "call needs_approval",
    ("spec.name, bound.key, bound.arguments]", "spec.name, bound.key]"),
)
guard(
    4,
    "An approval expires",
    "call needs_approval approvals_expire",
    "current and current.has_lapsed(circumstances.now) and not state.doubts",
)
guard(
    4, "Effects are held after a restore", "call restore", ("if possibly_lost is None or (state", "if True or (state")
)
guard(
    4,
    "An attempt is synced to the witness",
    "call roll_back has_witness -has_lookup",
    (
        "if (witness := self.witness) is None:\n            return\n        head,",
        "if True:\n            return\n        head,",
    ),
    ("        self.note_head(writer)\n        if len(", "        pass\n        if len("),
)
guard(
    4,
    "A store has a witness by default",
    "call roll_back -has_witness -has_lookup",
    ("return self.named or self.default", "return self.named"),
)
guard(
    4,
    "A revocation outlives a rollback",
    "call decide needs_approval -has_witness",
    ('if lost == "denied":', "if False:"),
    ('if lost == "unknown" and state', "if False and state"),
    (
        "for name in sorted(lost):\n        if key := effect_key_of(reader, name",
        "for name in ():\n        if key := effect_key_of(reader, name",
    ),
    ("and state.approval and self._was_denied():", "and False:"),
)
guard(
    4,
    "Lookup comes before a first attempt",
    "call roll_back new_host has_lookup -has_witness",
    ('copy."""\n    if call.provider.lookup is not None:', 'copy."""\n    if False:'),
)
guard(
    4,
    "Approvers are different people",
    "vote",
    "is_among(vote.by, others)",
    ("if not is_among(body.by, approval.approved_by):", "if True:"),
)
guard(4, "An edit voids earlier approvals", "vote", ("original=original, approved_by=())", "original=original)"))
guard(4, "An effect runs with the edits", "vote", ("            call_rules.edits_for(state, call),", "            {},"))
guard(4, "A cap refuses", "work", ("excesses += [excess] if excess else []", "pass"))
guard(4, "An attempt expects its controls' versions", "work interleaved_share", (" | checked.expected)", ")"))
guard(4, "A pause stops attempts", "flip_switch", "each.covers(spec.name, spec.provider.name)")
guard(4, "An undo stops its run", "undo_sale", ("is_forward or state.status", "state.status"))

guard(5, "No effect is called while reading", "tempt", "activity := _activity.get()")
guard(
    5,
    "No effect is called from a replay",
    "tempt",
    ("past._present = None, self._present", "past._present = self._writer, self._present"),
    ("not self._runtime.reader.is_live:\n            raise EffectF", "False:\n            raise EffectF"),
)
guard(5, "Reconciling writes only to repair", "reconcile", ("runtime.writer if repair else None", "runtime.writer"))

guard(6, "A copy is read back", "archive", without("_check_read_back(target, name, target.get(name), records)"))
guard(
    6,
    "A copy is read again before a purge",
    "archive rot",
    without("self._archive_writer.archive_reader.check(copy, entries)"),
)
guard(6, "A hold stops a purge", "archive hold", ("if not holds.protect(entry)]", "]"))
guard(
    6,
    "A hold stops an erasure",
    "forget hold",
    ("if not self._override_hold:", "if False:"),
)
guard(
    6,
    "A purge expects no hold in between",
    "purge hold interleaved_share",
    ("snapshot.versions | holds.versions", "snapshot.versions"),
)
guard(6, "An erasure spares what came later", "forget", ("if entry.seq >= erasure.seq or (", "if ("))
guard(
    6,
    "Rewriting keeps the other bodies",
    "forget archive",
    "digest in seqs or digest in others",
    ("ranges - erased - there for", "Ranges() for"),
)

guard(
    7, "An erasure rewrites the log", "forget", ("[self.reader.log.compact, self._scrub_search", "[self._scrub_search")
)
guard(
    7,
    "An erasure rewrites the views",
    "forget look_at_views",
    ("self._scrub_search, self._scrub_views, ", "self._scrub_search, "),
)
guard(
    7,
    "An erasure clears the search index",
    "forget recall",
    ("if not index.exists():\n            return []", "if True:\n            return []"),
)
guard(7, "Rewriting drops lines that have rotted", "forget archive rot", ("if seq not in ranges}", "}"))
guard(7, "An erasure rewrites the archives", "forget archive", ("bool(copy.ranges & ranges))", "False)"))
guard(
    7,
    "A deletion from an archive is checked",
    "forget archive",
    ("if target.get(copy.name) is not None:\n", "if False:\n"),
)
guard(
    7,
    "An erasure takes summaries",
    "forget summarize",
    ('self._covers(getattr(body, "conversation", ""), ranges)', "False"),
)
guard(7, "An erasure takes facts", "forget remember", ("any(map(self._is_gone, Ranges(ranges)))", "False"))
guard(
    7,
    "A summary loses to an erasure",
    "forget summarize interleaved_share",
    (
        "return transaction.append([SummaryAdded(",
        "return self.writer().append([SummaryAdded(",
    ),
    ("last) if seq in since)", "last) if False)"),
)
guard(7, "An erasure waits for an archiver", "forget archive interleaved_share", ("elif waits:", "elif False:"))
guard(
    7,
    "A restore applies later erasures",
    "forget restore",
    ("count = reapply(self._eraser, recovered_erasures, progress)", "count = 0"),
)
guard(
    7,
    "A rollback does not undo an erasure",
    "forget roll_back has_witness",
    "witnessed.keys() - retention.erasures.keys()",
)
guard(
    7,
    "An erasure reaches the backups",
    "forget backup",
    ("if not (gone := gone.between(part.first, part.last)):", "if True:"),
)
guard(7, "An erasure searches a replaced log", "forget restore", "records and shared < backup.newest.head")
guard(
    7,
    "A backup drops erased content",
    "forget backup",
    ("reader.erased_after(clean_at) if parts else Ranges()", "Ranges()"),
)

guard(8, "A provider's key names the tenant", "call", ('return f"{tenant}::{key}"', "return key"))
guard(
    8,
    "A listing is filtered by tenant",
    "reconcile has_listing",
    ("if prefix[1] == tenant != DEFAULT_TENANT else None", ""),
)
guard(8, "Recall keeps to its user", "recall", ("None if request.all_users else sorted", "None if True else sorted"))
guard(
    8,
    "A conversation refuses another user",
    "",
    "owner is not None and self._user not in (None, owner)",
)

guard(9, "An unknown fails the report", "reconcile", ("ok=not severities", 'ok="problem" not in severities'))
guard(
    9,
    "An unfinished erasure fails verify",
    "verify forget",
    ("in runtime.retention_index.read().retention.unfinished():", "in ():"),
)
guard(
    9,
    "Verify fails without its archives",
    "verify archive outage",
    without("yield from audit(runtime.live_reader, runtime.retention_index, runtime.archive_reader)"),
)
guard(
    9,
    "Verify fails without its witness",
    "verify has_witness outage",
    without('yield VerificationProblem("witness", None, str(error))'),
)
guard(9, "Recall says when it is degraded", "recall has_embedder", ("degraded=degraded,", "degraded=None,"))
guard(
    9,
    "A restore admits unknown erasures",
    "restore",
    ("knows_erasures=len(later.histories) > 1 or bool(metadata)", "knows_erasures=True"),
)

guard(10, "A decision wakes its run", "vote", ('awaited is not None and awaited.status == "awaiting_approval"', "True"))
guard(
    10,
    "A dead worker's run is taken over",
    "work fault_share",
    ('return retry if holder == "gone" else max(retry, run.lease.until)', "return None"),
)
guard(10, "A worker finishes an undo", "undo_sale fault_share", without("self._run.undo()"))

guard(
    11,
    "A checkpoint's secrets are unsealed",
    "load_state",
    ("self._unseal(codec.decode(entry).body)", "codec.decode(entry).body"),
)
