"""What can still be read of the part of a log that a restore leaves out."""

from collections.abc import Iterable

from msgspec import Struct, field

from deedlog.events import bodies, codec, custody
from deedlog.events.envelope import Entry
from deedlog.recovery.witness import Witness


class Lost(Struct):
    """`attempts` gives the newest attempt of each effect's stream, and `begun` every effect that may have happened."""

    attempts: dict[bytes, Entry] = {}
    begun: set[bytes] = field(default_factory=set)
    fenced: set[bytes] = field(default_factory=set)
    has_retired_a_witness: bool = False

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
                self.begun.update(map(bytes.fromhex, getattr(codec.decode(entry).body, "lost_attempts", ())))

    def was_seen_by(self, witness: Witness) -> bool:
        """Not if the witness has itself been put back, or had been retired."""
        sightings = ((witness.sighting(stream), entry) for stream, entry in self.attempts.items())
        return all(seen and (seen.head.epoch, seen.head.seq) >= (entry.epoch, entry.seq) for seen, entry in sightings)
