"""The sealed content: it opens, it never changes but for its scope, and erased keys are gone."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Mapping

import msgspec
from msgspec.structs import replace

from rescind_schema import messages
from rescind_schema.errors import Corrupt
from rescind_schema.stored import codec, events, sealing
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.contents import BODY, RESULT, SECRET_ID, Body
from rescind_schema.stored.events import Event
from rescind_schema.stored.scope import Context
from rescind_streams.audit import reach
from rescind_streams.audit.echoes import codes_in, digits_in
from rescind_streams.audit.facts import Content
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally

#: The keys that the vault has, of the rows that it is asked for.
Keys = Callable[[Collection[int]], Mapping[int, bytes]]

_AMENDMENTS = (events.Declassified, events.Narrowed)
#: Most rows have no context, and can share this one.
_NOWHERE: Context = {}


class Contents:
    """Keeps `Past.contents` as they were at each event.

    An entry holds only the last body that it gave a row, so any that came before is unknown.
    """

    def __init__(self, past: Past, tally: Tally) -> None:
        self._past, self._tally = past, tally
        self._fingerprints: Table[int, int] = past.spill.table()
        self._keyless: set[int] = set()
        self._erased: set[int] = set()
        self._arriving: dict[int, Content] = {}
        self._amendments: Counter[int] = Counter()

    def open(self, entry: Entry, keys: Mapping[int, bytes]) -> None:
        expect = self._tally.expect
        self._arriving = {}
        self._amendments = Counter(e.id for e in entry.events if isinstance(e, _AMENDMENTS))
        for sealed in entry.sealed:
            row = sealed.id
            if row in self._erased:
                expect(Invariant.DELETION, False, "{} was given content after its erasure", row)
            elif row not in keys:
                self._keyless.add(row)
                self._past.contents.pop(row)
            else:
                try:
                    self._take(sealed, sealing.unseal(keys[row], sealed))
                except (Corrupt, msgspec.DecodeError, UnicodeError, RecursionError):
                    expect(Invariant.PROVENANCE, False, "the content of {} does not open", row)

    def see(self, event: Event) -> None:
        contents = self._past.contents
        if isinstance(event, events.Erased):
            self._erased.update(event.row.ids)
        elif isinstance(event, events.Recorded) and event.row.erased:
            self._erased.add(event.row.id)
        elif isinstance(event, _AMENDMENTS) and event.id in self._arriving:
            self._amendments[event.id] -= 1
            old = contents.pop(event.id)
            if not self._amendments[event.id]:
                new = contents[event.id] = self._arriving[event.id]
                if isinstance(event, events.Narrowed):
                    narrower = reach.no_wider(new.scope, old.scope) if old else None
                    message = "the scope of {} widened without a declassification"
                    self._tally.expect(Invariant.SCOPE, narrower, message, event.id)

    def finish(self, keys: Keys) -> None:
        left = keys(self._erased)
        for row in self._erased:
            self._tally.expect(Invariant.DELETION, row not in left, "erased {} has a key", row)
        for row in self._keyless - self._erased:
            message = "the key of {} is lost, and no erasure accounts for that"
            self._tally.expect(Invariant.PROVENANCE, False, message, row)

    def _take(self, sealed: codec.Sealed, plain: bytes) -> None:
        row = sealed.id
        if sealed.part == RESULT and (action := self._past.contents.get(row)):
            digits = action.digits + digits_in(msgspec.msgpack.decode(plain))
            self._past.contents[row] = dataclasses.replace(action, digits=digits)
        if sealed.part != BODY:
            return
        if row == SECRET_ID:
            self._past.secret = plain
            return
        body = codec.decode_body(plain)
        fingerprint = hash(codec.encode(replace(body, scope=None)))
        if row in self._fingerprints:
            same = self._fingerprints[row] == fingerprint and row in self._amendments
            self._tally.expect(Invariant.PROVENANCE, same, "the content of {} was rewritten", row)
        self._fingerprints[row] = fingerprint
        (self._arriving if row in self._amendments else self._past.contents)[row] = _digest(body)


def _digest(body: Body) -> Content:
    results = messages.results(body.message) if body.message else ()
    outputs = tuple(hash(codec.encode(result.content)) for result in results)
    said = [messages.text(body.message)] if body.message else [body.text, body.subject, body.value]
    return Content(
        body.owner,
        body.scope,
        body.arguments,
        body.context or _NOWHERE,
        outputs,
        codes_in(said),
        digits_in([said, body.arguments]),
        bool(outputs and body.message and messages.aside(body.message)),
        body.grounds or None,
    )
