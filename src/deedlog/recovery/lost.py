"""What can still be read of the part of a log that a restore leaves out."""

from collections.abc import Iterable

from msgspec import Struct, field

from deedlog.events import bodies, codec, custody
from deedlog.events.envelope import Entry
from deedlog.projections.effect import approval_id
from deedlog.recovery.denials import denial_id
from deedlog.recovery.witness import Witness
from deedlog.replay.reader import Reader


class Lost(Struct):
    """`attempts` gives the newest attempt of each effect's stream, and `begun` every effect that may have happened."""

    attempts: dict[bytes, Entry] = {}
    begun: set[bytes] = field(default_factory=set)
    fenced: set[bytes] = field(default_factory=set)
    has_retired_a_witness: bool = False
    digests: dict[str, str] = {}  # By approval.
    denials: list[tuple[bytes, bodies.ApprovalDenied]] = []
    restrictions: dict[object, bodies.Body] = {}  # The newest event about each token, guest and hold.
    earlier_denials: set[str] = field(default_factory=set)

    def read(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.type == bodies.AttemptStarted.TYPE:
                self.attempts[entry.stream] = entry
            if entry.type in (bodies.AttemptStarted.TYPE, bodies.ReceiptFound.TYPE, bodies.EffectSettled.TYPE):
                self.begun.add(entry.stream)
            elif entry.type == custody.StreamErased.TYPE:
                self.fenced.add(entry.stream)
            elif entry.type == custody.WitnessRetired.TYPE:
                self.has_retired_a_witness = True
            elif entry.type == custody.StoreRestored.TYPE:
                if isinstance(restored := codec.decode(entry).body, custody.StoreRestored):
                    self.begun.update(map(bytes.fromhex, restored.lost_attempts))
                    self.earlier_denials.update(restored.lost_denials)
            elif entry.type.startswith(("token.", "sharing.", "hold.")) and entry.body is not None:
                rule = codec.decode(entry).body
                about = (rule.user if entry.type.startswith("sharing.") else None, getattr(rule, "conversation", None))
                self.restrictions[entry.stream, getattr(rule, "token", about)] = rule
            elif entry.type in (bodies.ApprovalRequested.TYPE, bodies.ApprovalDenied.TYPE):
                if isinstance(body := (event := codec.decode(entry)).body, bodies.ApprovalRequested):
                    self.digests[approval_id(event)] = body.digest
                elif isinstance(body, bodies.ApprovalDenied):
                    self.denials.append((entry.stream, body))

    def denied(self, restored: Reader) -> dict[bytes, bodies.ApprovalDenied | None]:
        """By the id of each denial, with its event where that is at hand."""
        found: dict[bytes, bodies.ApprovalDenied | None] = dict.fromkeys(map(bytes.fromhex, self.earlier_denials))
        for stream, denial in self.denials:
            requests = (
                each for each in Reader(restored.bare).stream(stream) if isinstance(each.body, bodies.ApprovalRequested)
            )
            kept = {approval_id(each): getattr(each.body, "digest", "") for each in requests}
            if digest := kept.get(denial.approval_id) or self.digests.get(denial.approval_id):
                found[denial_id(stream, digest)] = denial
        return found

    def was_seen_by(self, witness: Witness) -> bool:
        """Not if the witness has itself been put back, or had been retired."""
        sightings = ((witness.sighting(stream), entry) for stream, entry in self.attempts.items())
        return all(seen and (seen.head.epoch, seen.head.seq) >= (entry.epoch, entry.seq) for seen, entry in sightings)
