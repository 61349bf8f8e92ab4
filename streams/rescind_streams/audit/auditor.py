"""Reading a log from its start, and putting each event before every check."""

from collections.abc import Iterable

from rescind_schema.api.findings import Audit
from rescind_schema.stored import events
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.contents import RESULT
from rescind_schema.values import instant
from rescind_streams.audit.approvals import Approvals
from rescind_streams.audit.authority import Authority
from rescind_streams.audit.chain import Chain
from rescind_streams.audit.contents import Contents, Keys
from rescind_streams.audit.deletion import Deletion
from rescind_streams.audit.effects import Effects
from rescind_streams.audit.erasure import Erasure
from rescind_streams.audit.gate import Gate
from rescind_streams.audit.grounds import Grounds
from rescind_streams.audit.healing import Healing
from rescind_streams.audit.includes import Includes
from rescind_streams.audit.messages import Messages
from rescind_streams.audit.past import Dangling, Past
from rescind_streams.audit.provenance import Provenance
from rescind_streams.audit.repeats import Repeats
from rescind_streams.audit.scope import Scopes
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.ties import Ties
from rescind_streams.audit.verdicts import Verdicts

#: The end of the year 9999, after which a time has no `datetime`.
_END_OF_TIME = 253_402_300_799_999_999
#: Each event goes to these in turn.
_WATCHES = (
    *(Includes, Provenance, Ties, Authority, Scopes, Verdicts, Deletion, Erasure, Healing, Effects),
    *(Gate, Grounds, Approvals, Repeats, Messages),
)


class Auditor:
    """`read` the entries in order, in as many batches as you like. Then `finish`."""

    def __init__(self, space: str, keys: Keys, *, noted: str | None = None) -> None:
        self._space, self._keys = space, keys
        self.tally = tally = Tally()
        self.chain = Chain(space, tally, noted)
        self._past = past = Past()
        self._contents = Contents(past, tally)
        self._watches = [kind(past, tally) for kind in _WATCHES]
        self._repairs: set[int] = set()
        self._events = 0

    def read(self, batch: Iterable[bytes]) -> None:
        entries = [entry for entry in map(self.chain.extend, batch) if entry]
        keys = self._keys({sealed.id for entry in entries for sealed in entry.sealed})
        for entry in entries:
            self.tally.seq = entry.seq
            self._contents.open(entry, keys)
            self._judge(entry)
            self._past.spill.trim()

    def finish(self) -> Audit:
        self.chain.finish()
        if not self.chain.broken:
            self._contents.finish(self._keys)
            for watch in self._watches:
                watch.finish()
        head = self.chain.head
        return Audit(
            ok=not self.tally.violations,
            space=self._space,
            head=f"{head.seq}:{head.hash.hex()}",
            time=instant(min(head.time, _END_OF_TIME)) if head.seq else None,
            events=self._events,
            checks=self.tally.checks(),
            violations=self.tally.violations,
            warnings=self.tally.warnings,
        )

    def _judge(self, entry: Entry) -> None:
        past = self._past
        past.now, past.format = entry.time, entry.format
        if entry.format == 1:
            past.last_of_format_1 = entry.last_id
        past.results = {sealed.id for sealed in entry.sealed if sealed.part == RESULT}
        rewritten = events.SessionRebuilt, events.SessionRevised
        rebuilds = (event.row for event in entry.events if isinstance(event, rewritten))
        past.rebuilding = [range(rebuild.made_from, rebuild.id) for rebuild in rebuilds]
        self._events += len(entry.events)
        try:
            for event in entry.events:
                self._follow(event)
                self._contents.see(event)
                for watch in self._watches:
                    watch.see(event)
                past.learn(event)
            for watch in self._watches:
                watch.entry_ended(repairing=bool(self._repairs))
        except Dangling as error:
            # What the checks hold is now half updated, so the rest would only give false alarms.
            self._watches = []
            message = (
                "an event names {}, which was never recorded; the rules were judged no further"
            )
            self.tally.expect(Invariant.PROVENANCE, False, message, error.row)

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.Created(identity):
                self.tally.prefix = identity.prefix
            case events.CascadeBegan(cascade):
                self._repairs.add(cascade.id)
            case events.CascadeAdvanced(progress) if progress.done:
                self._repairs.discard(progress.cascade)
