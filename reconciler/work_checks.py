"""The checks of work: runs that ended without their effects, and work that nobody finishes.

Work that is merely under way, or waits for a person, is no finding. It becomes one after a *grace period* in which
nothing has moved it on. Where an effect's own finding says why a run stands still, the run gets no second one.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice, takewhile

from msgspec.structs import replace

from deedlog.decisions import worker_rules
from deedlog.events import codec, run_events, values
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationClosed, MessageAdded
from deedlog.events.errors import Erased, NotFound
from deedlog.events.framework_events import AgentBegun, AgentPaused, GraphCheckpointed, GraphWritten
from deedlog.events.ports import LivenessLock
from deedlog.projections.effect_state import PENDING, EffectState
from deedlog.projections.run_state import OPEN, RunState
from deedlog.reconciler.effect_checks import EffectChecker
from deedlog.reconciler.effect_findings import effect_finding
from deedlog.reconciler.findings import Finding, Kind, identify_finding
from deedlog.reconciler.subjects import Subjects
from deedlog.replay import streams
from deedlog.replay.reader import Reader

DEFAULT_GRACE = timedelta(minutes=30)

# The channels by which a LangGraph checkpoint says that a node is to run next.
_MOST_OVERTAKEN = 100
_TRIGGER = re.compile(r"branch:to:.+|__pregel_tasks|__start__")
_APPROVAL_ID = re.compile(r"\bap-\d+-[0-9a-f]{10}\b")


class WorkChecker:
    """Checks runs, threads and approved effects, after `EffectChecker` has checked the effects.

    `unfinished` collects the kinds and names of those to look at again in the next pass, as time alone can make them
    findings.
    """

    def __init__(
        self, reader: Reader, locks: LivenessLock, subjects: Subjects, effects: EffectChecker, grace: timedelta
    ) -> None:
        self.unfinished: set[tuple[str, str]] = set()
        # These checks read no body that can be in an archive.
        self._reader, self._now, self._grace = Reader(reader.bare).at(subjects.upto), reader.now(), grace
        self._locks, self._subjects, self._effects = locks, subjects, effects
        self._pending_by_record: dict[str, list[str]] = {}
        for key, (state, _) in effects.pending.items():
            if state.record is not None:
                self._pending_by_record.setdefault(state.record, []).append(key)
        self._explained: set[str] = set()
        self._reported: set[tuple[str, str]] = set()

    def add_related_runs(self) -> None:
        """Make subjects of the runs that an absent or pending effect may concern."""
        for finding in self._effects.absent.values():
            self._subjects.add("run", finding.run)
        for name in self._pending_by_record:
            record = streams.record_state(self._reader, name)
            for effect in record.effects.values() if record else ():
                self._subjects.add("run", effect.run)

    def findings(self) -> Iterator[Finding]:
        for run in self._subjects.runs():
            if run.status == "completed":
                yield from self._completed_without(run)
            elif run.status in OPEN:
                yield from self._stalled(run)
            if self._effects.pending and run.conversation is not None and run.effects:
                yield from self._closed_while_pending(run, run.conversation)
        for key, finding in self._effects.absent.items():
            if key not in self._explained and finding.kind == Kind.EFFECT_MISSING:
                yield finding
        for key, state in self._effects.unperformed.items():
            if key not in self._explained:
                yield from self._not_performed(state)
        for state in self._effects.undoable.values():
            if (own := self._subjects.run(state.performed_by or "")) and own.status == "undone":
                message = f"{state.key!r} has turned out to be performed, after its run {own.id!r} was undone."
                yield effect_finding(state, Kind.UNDO_UNFINISHED, (), f"{message} Run `deedlog undo` on it again.")
        blocked = {state.conversation for state in self._effects.unperformed.values() if _holds_up(state)}
        for thread in self._subjects.threads():
            yield from self._abandoned_thread(thread, thread in blocked)

    def _is_overdue(self, since: datetime, kind: str, name: str) -> bool:
        is_overdue = self._now - since >= self._grace
        if not is_overdue:
            self.unfinished.add((kind, name))
        return is_overdue

    def _completed_without(self, run: RunState) -> Iterator[Finding]:
        for key in filter(self._effects.absent.__contains__, run.effects):
            # After a denial, a key may go on under a later run.
            if (effect := self._subjects.effect(key)) and effect.requested_seq < run.last_seq:
                self._explained.add(key)
                absence = self._effects.absent[key]
                yield replace(
                    absence,
                    kind=Kind.COMPLETED_WITHOUT_EFFECT,
                    subject=run.id,
                    run=run.id,
                    message=f"The run {run.id!r} is completed. {absence.message}",
                    events=tuple(sorted((*absence.events, run.ended_seq or run.last_seq))),
                )

    def _closed_while_pending(self, run: RunState, conversation: str) -> Iterator[Finding]:
        pending = self._effects.pending
        effects = filter(None, map(self._subjects.effect, run.effects))
        keys = [key for each in effects for key in self._pending_by_record.get(each.record or "", [each.key])]
        if not (keys := [key for key in keys if key in pending]):
            return
        self.unfinished.add(("run", run.id))
        closed_seq = self._closed_at(conversation)
        for key in keys:
            state, still_pending = pending[key]
            # What was asked for after the close belongs to a later conversation.
            if state.requested_seq < closed_seq and (conversation, key) not in self._reported:
                self._reported.add((conversation, key))
                what = f"its record {state.record!r}" if state.record else "its work"
                message = f"The conversation {conversation!r} is closed while {what} waits on {key!r}."
                finding = effect_finding(state, Kind.CLOSED_WHILE_PENDING, state.receipts, message, run=run.id)
                events = tuple(sorted((*state.seqs, closed_seq)))
                yield replace(finding, subject=conversation, events=events, repaired=not still_pending)

    def _closed_at(self, conversation: str) -> int:
        """The newest event of a conversation that is closed, or else 0."""
        newest = 0
        for event in self._newest_first("conversation", conversation):
            newest = newest or event.seq
            if isinstance(event.body, ConversationClosed):
                return newest
            if issubclass(codec.BODY_TYPES[event.type], MessageAdded):
                break
        return 0

    def _not_performed(self, state: EffectState) -> Iterator[Finding]:
        if (approval := state.approval) is None or state.is_in_doubt or not _was_approved(state):
            return
        run, decided_seq = self._subjects.run(state.run) if state.run else None, approval.decided_seq or 0
        if run and run.status in ("cancelled", "undone") and (run.ended_seq or 0) > decided_seq:
            return  # Somebody has chosen not to go on.
        decided_at = next(each.time for each in approval.decisions if each.seq == decided_seq)
        if self._is_overdue(decided_at, "effect", state.key):
            message = f"{state.key!r} was approved at {_when(decided_at)}, and has not been performed."
            finding = effect_finding(state, Kind.APPROVED_NOT_PERFORMED, (), f"{message} {self._why_not(state, run)}")
            yield replace(finding, events=(approval.seq, decided_seq))

    def _why_not(self, state: EffectState, run: RunState | None) -> str:
        if state.approval and state.standing_of(state.approval, self._now) == "expired":
            return "The approval has expired."
        if state.status == "failed":
            return f"Its last attempt did nothing{f' ({error})' if (error := state.attempts[-1].error) else ''}."
        if run is None or run.status not in OPEN:
            return f"Its run is {run.status if run else 'gone'}."
        if run.wait and run.wait.on != "approval":
            return f"The run {run.id!r} waits: {run.wait.reason}"
        how = "No worker has taken up" if run.workflow else "Nothing has resumed"
        return f"{how} the run {run.id!r}. Resume it, or revoke the approval."

    def _stalled(self, run: RunState) -> Iterator[Finding]:
        effects = list(filter(None, map(self._subjects.effect, run.effects)))
        # A workflow may go on past an approval that waits, so its own record says what it waits for.
        if any(map(_has_own_finding if run.workflow else _holds_up, effects)):
            self.unfinished.add(("run", run.id))
        elif run.status == "undoing" and not any(map(_holds_up, effects)):
            yield from self._unfinished_undo(run)
        elif run.workflow is not None:
            yield from self._stalled_workflow(run, effects)
        else:
            yield from self._abandoned_run(run, effects)

    def _unfinished_undo(self, run: RunState) -> Iterator[Finding]:
        began = next(each for each in self._newest_first("run", run.id) if each.type == run_events.RunUndoing.TYPE)
        if self._is_overdue(began.time, "run", run.id):
            advice = f"It waits: {run.wait.reason}" if run.wait else "Run `deedlog undo` on it again."
            message = f"The undo of the run {run.id!r} began at {_when(began.time)}, and is not finished. {advice}"
            yield _run_finding(run, Kind.UNDO_UNFINISHED, began.seq, message)

    def _stalled_workflow(self, run: RunState, effects: Sequence[EffectState]) -> Iterator[Finding]:
        name = f"The run {run.id!r} of the workflow {run.workflow}"
        self.unfinished.add(("run", run.id))
        if run.failures > 1:
            first = self._first_failure(run)
            if self._is_overdue(first.time, "run", run.id):
                last = f"The last error was: {run.wait.reason}" if run.wait else "It raises, or its workers die."
                message = f"{name} has failed {run.failures:,} times in a row since {_when(first.time)}. {last}"
                yield _run_finding(run, Kind.WORKFLOW_FAILING, first.seq, message)
            return
        if run.lease is not None and self._now < run.lease.until and (hung := self._hung(run, effects)):
            yield hung
            return
        awaited = next((each for each in effects if run.wait and each.key == run.wait.key), None)
        moved_at = [run.updated_at, awaited.updated_at if awaited else None]
        switch, pauses = streams.switch(self._reader), None
        if run.wait and run.wait.on == "pause":
            pauses = switch.read()[0]
            moved_at += [each.time for each in self._reader.stream(switch.stream)]
        holder = self._locks.liveness(run.lease.presence) if run.lease else "unknown"
        if (due := worker_rules.due_at(run, awaited, pauses or (), holder)) is None:
            return
        if self._is_overdue(since := max(filter(None, [due, *moved_at])), "run", run.id):
            message = f"{name} has been due since {_when(since)}, and no worker has taken it. Start `deedlog worker`."
            yield _run_finding(run, Kind.WORKFLOW_NOT_TAKEN, run.last_seq, message)

    def _hung(self, run: RunState, effects: Sequence[EffectState]) -> Finding | None:
        """A worker renews its lease whatever the workflow does, so renewals are no progress."""
        token, events = run.lease and run.lease.token, self._newest_first("run", run.id)
        if not (leases := list(takewhile(lambda each: getattr(each.body, "token", None) == token, events)))[1:]:
            return None
        moved = leases[-1]
        since = max(filter(None, [moved.time, *(each.updated_at for each in effects)]))
        if not self._is_overdue(since, "run", run.id):
            return None
        message = f"A worker has held the run {run.id!r} since {_when(since)}, and it has done nothing since."
        return _run_finding(run, Kind.RUN_ABANDONED, moved.seq, f"{message} Restart that worker.")

    def _first_failure(self, run: RunState) -> Event:
        """The first event of the tries that have failed in a row."""

        def is_in_row(event: Event) -> bool:
            is_sound_wait = isinstance(event.body, run_events.RunSuspended) and not event.body.is_failure
            return not is_sound_wait and event.type != run_events.RunSubmitted.TYPE

        return list(takewhile(is_in_row, self._newest_first("run", run.id)))[-1]

    def _abandoned_run(self, run: RunState, effects: Sequence[EffectState]) -> Iterator[Finding]:
        own, agent = (next(self._newest_first(kind, run.id), None) for kind in ("run", "agent"))
        if run.lease is None and agent and isinstance(agent.body, AgentPaused) and agent.body.awaits_decision:
            return
        if run.lease is not None:
            left = "Its lease has run out, and was never released."
        elif dropped := next((each for each in effects if each.run == run.id and _was_dropped(each)), None):
            left = f"It asked for {dropped.key!r}, which has not been performed."
        elif agent and isinstance(agent.body, AgentBegun | AgentPaused):
            left = "Its agent has not given its final output."
        elif own and isinstance(own.body, run_events.StepFailed):
            left = f"Its step {own.body.step!r} failed, and was not tried again."
        else:
            return
        times = [run.updated_at, run.lease.until if run.lease else None, agent.time if agent else None]
        times += (each.updated_at for each in effects)
        if self._is_overdue(since := max(filter(None, times)), "run", run.id):
            message = f"The run {run.id!r} has stood still in mid-work since {_when(since)}. {left}"
            seq = max(run.last_seq, agent.seq if agent else 0)
            yield _run_finding(run, Kind.RUN_ABANDONED, seq, f"{message} Resume it, or cancel it.")

    def _abandoned_thread(self, thread: str, is_blocked: bool) -> Iterator[Finding]:
        """A LangGraph thread whose newest checkpoint has nodes left to run, unless it waits for a person."""
        writes, events = list[Event](), self._newest_first("graph", thread)
        for event in events:
            if isinstance(saved := event.body, GraphCheckpointed) and not saved.namespace:
                break
            writes.append(event)
        else:
            return
        # LangGraph saves in the background, so a node's writes can be logged before the checkpoint that it ran from.
        writes += (
            each
            for each in islice(events, _MOST_OVERTAKEN)
            if isinstance(each.body, GraphWritten) and each.body.task and each.body.checkpoint == saved.checkpoint
        )
        # A state that was set by hand has not been run at all.
        is_set = isinstance(saved.metadata, dict) and saved.metadata.get("source") in ("update", "fork") and not writes
        if is_set or not any(map(_TRIGGER.fullmatch, saved.frame.get("updated_channels") or ())):
            return
        if _waits_at_breakpoint(self._newest_first("graph", thread), saved):
            return
        if is_blocked:
            self.unfinished.add(("graph", thread))
            return
        if (answered := self._answered_at(writes)) is None or self._closed_at(thread):
            return
        newest = max([event, *writes], key=lambda each: each.seq)
        if self._is_overdue(since := max([newest.time, *answered]), "graph", thread):
            yield Finding(
                kind=Kind.RUN_ABANDONED,
                subject=thread,
                cause=event.stream.hex(),
                message=f"The LangGraph thread {thread!r} has stood still since {_when(since)}, with nodes left to "
                "run. Resume it, or close its conversation.",
                events=(event.seq,),
            )

    def _answered_at(self, writes: Sequence[Event]) -> list[datetime] | None:
        """When deedlog's interrupts among a thread's newest writes were answered. None if the graph's own waits."""
        times: list[datetime] = []
        bodies = (event.body for event in writes if isinstance(event.body, GraphWritten))
        written = (channels for body in bodies for _, channels in body.writes)
        for channels in takewhile(lambda channels: "__error__" not in channels, written):
            if "__interrupt__" not in channels:
                continue
            text = values.encode(channels["__interrupt__"]).decode()
            if not (approvals := _APPROVAL_ID.findall(text)) and '"kind":"waiting"' not in text:
                return None
            for approval in approvals:
                with suppress(NotFound, Erased):
                    effect = self._subjects.effect(streams.key_of_approval(self._reader, approval))
                    times += filter(None, [effect.updated_at if effect else None])
        return times

    def _newest_first(self, kind: str, name: str) -> Iterator[Event]:
        return self._reader.stream_newest_first(self._reader.stream_id(kind, name), 2)


def count_overdue(reader: Reader, locks: LivenessLock, approved: Iterable[EffectState]) -> int:
    """How many of these approved effects are overdue, and not acknowledged. No provider is asked."""
    effects = EffectChecker(reader, None, locks, (), None)
    effects.unperformed = {state.key: state for state in approved}
    checker = WorkChecker(reader, locks, Subjects(reader, reader.head().seq), effects, DEFAULT_GRACE)
    return sum(identify_finding(reader, finding).is_open for finding in checker.findings())


def _waits_at_breakpoint(newest_first: Iterable[Event], last: GraphCheckpointed) -> bool:
    """Whether a graph's `last` checkpoint, or a subgraph's under it, is at a breakpoint that no node has run from."""
    newest, begun = dict[str, GraphCheckpointed](), set[tuple[str, str]]()
    # A subgraph's checkpoints can be saved before the one that they run under.
    for body in (event.body for event in newest_first):
        if isinstance(body, GraphWritten) and body.task:
            begun.add((body.namespace, body.checkpoint))
        elif isinstance(body, GraphCheckpointed):
            if not body.namespace and body.checkpoint != last.checkpoint:
                break
            parents = body.metadata.get("parents") if isinstance(body.metadata, dict) else None
            if not body.namespace or (isinstance(parents, dict) and parents.get("") == last.checkpoint):
                newest.setdefault(body.namespace, body)
    return any(each.is_breakpoint and (each.namespace, each.checkpoint) not in begun for each in newest.values())


def _was_approved(state: EffectState) -> bool:
    """Whether it was granted and not taken back, even if the approval has expired since."""
    approval = state.approval
    return approval is not None and approval.status in ("granted", "expired") and approval.decided_seq is not None


def _has_own_finding(state: EffectState) -> bool:
    return not state.is_performed and (state.is_in_doubt or _was_approved(state))


def _holds_up(state: EffectState) -> bool:
    """Whether an effect waits for a person, or will have a finding of its own, which explains why its run waits."""
    return state.status == "awaiting_approval" or _has_own_finding(state)


def _was_dropped(state: EffectState) -> bool:
    """Whether it was never attempted, or its attempt was ruled out later, so that its caller never got an answer."""
    last = state.attempts[-1] if state.status == "failed" else None
    return state.status in PENDING or (last is not None and (last.status == "settled" or last.error is None))


def _run_finding(run: RunState, kind: Kind, seq: int, message: str) -> Finding:
    return Finding(kind=kind, subject=run.id, run=run.id, message=message, events=(seq,))


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
