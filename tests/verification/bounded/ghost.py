"""What ought to be so, worked out from the moves alone. Sets of records are bit masks."""

from functools import cache

from rescind_schema.words import Kind, State
from tests.verification.bounded.moves import BARE, Move
from tests.verification.bounded.worlds import TRUST


@cache
def bits(mask):
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)


class Ghost:
    """Tuples are by record, but `transactions`. A ghost is copied, then changed, then left be."""

    #: The ledger's ids.
    records = transactions = ()
    #: A record's parents; itself and all its ancestors; the record that it was issued from.
    parents = lineage = origins = ()
    ceilings = places = history = still_open = slotted = ()
    #: What each record has to inherit: "readers", "scope" and owners.
    bonds = ()
    #: Pairs of a place and a record that it was given.
    given = ()
    #: Taken back, with all their descendants.
    dead = erased = 0
    #: Refused before they came to their slot, or along with the rest of their transaction.
    refused = 0
    operations = 0

    def after(self, move, made, snapshot):
        new = Ghost()
        new.__dict__ = self.__dict__.copy()
        new.history += (move,)
        if made.begun:
            new.transactions += made.begun
            new.still_open += (move.place,)
        match move.verb:
            case "write":
                new._written(move, made.answer.ids[0], snapshot)
            case "read":
                new.given += ((move.place, move.record),)
            case "commit" | "commit each" | "abort":
                new._ended(move, made, snapshot)
            case "sweep" | "validate":
                pass
            case _:
                new._operated(move, made.answer)
        return new

    def _written(self, move, number, snapshot):
        shape, me = move.shape, len(self.records)
        seen = [record for place, record in self.given if place == move.place]
        # A transaction learns nothing by reading back what it has staged.
        sources = [*move.parents, *(r for r in seen if not 0 <= self.places[r] == move.place)]
        lineage = 1 << me
        bonds = {shape.asks} - {None, "all readers", "all scopes"}
        for source in sources:
            lineage |= self.lineage[source]
            bonds |= self.bonds[source]
        ceiling = min([TRUST[shape.source or "writer"], *(self.ceilings[p] for p in move.parents)])
        self._add(number, move.parents, lineage, bonds, ceiling, move.place, None)
        if shape.value:
            self.slotted += (me,)
        if lineage & self.dead:
            self.dead |= 1 << me
        if shape.kind is Kind.OBSERVATION and move.place != BARE:
            self.given += ((move.place, me),)
        if move.place < 0 and not snapshot.cells[number].value.order:
            self.refused |= 1 << me

    def _add(self, number, parents, lineage, bonds, ceiling, place, origin):
        self.records += (number,)
        self.parents += (parents,)
        self.lineage += (lineage,)
        self.bonds += (bonds,)
        self.ceilings += (ceiling,)
        self.places += (place,)
        self.origins += (origin,)

    def _ended(self, move, made, snapshot):
        self.still_open = tuple(place for place in self.still_open if place != move.place)
        for record, number in enumerate(self.records):
            node = snapshot.cells[number].value
            if self.places[record] != move.place or not node.transaction:
                continue
            if not node.order:
                self.refused |= 1 << record
            # The ledger may also take back a refused record, for the sake of those who read it.
            withdrawn = node.state is State.REVOKED or node.tainted or number in made.withdrawn
            if move.verb == "abort" or (withdrawn and made.answer.refusal and not node.live):
                self._kill(record)

    def _operated(self, move, answer):
        self.operations += 1
        record = move.record
        if move.verb == "revoke":
            self._kill(record)
        elif move.verb == "erase":
            self.erased |= 1 << record
            self._kill(record)
        elif move.verb == "confirm":
            self._confirmed(record, answer.ids[0])
        elif move.verb == "declassify":
            self._rebind(lambda r, old: old - {"readers", "scope"} if r == record else old)
        elif move.verb == "narrow":
            self._rebind(lambda r, old: old | {"scope"} if self.lineage[r] >> record & 1 else old)

    def _confirmed(self, record, number):
        if number not in self.records:
            bonds, ceiling = self.bonds[record], self.ceilings[record]
            self._add(number, (), 1 << len(self.records), bonds, ceiling, BARE, record)
        # To confirm a record that mixes two owners is to declare it fit for one of them.
        if self.bonds[record] >= (both := {"x", "y"}):
            self._rebind(lambda r, old: old - both if self.records[r] == number else old)

    def _rebind(self, change):
        self.bonds = tuple(change(record, old) for record, old in enumerate(self.bonds))

    def _kill(self, root):
        for record, lineage in enumerate(self.lineage):
            self.dead |= (lineage >> root & 1) << record

    def doomed(self):
        """What an erasure has to reach: it follows a copy's tie as well."""
        doomed = self.erased
        for record, origin in enumerate(self.origins):
            tied = origin is not None and doomed >> origin & 1
            doomed |= bool(tied or self.lineage[record] & doomed) << record
        return doomed

    def twin_history(self):
        """The moves, had the records that were taken back or refused never been written."""
        absent = self.dead | self.refused
        kept, moves = {}, []
        written = iter(range(len(self.records)))
        for move in self.history:
            if move.verb == "write" and not absent >> (me := next(written)) & 1:
                kept[me] = len(kept)
                moves.append(Move("write", move.place, kept.get(move.record), move.shape))
            elif move.verb == "write" and move.place >= 0:
                moves.append(Move("begin", move.place))
            elif move.verb.startswith("commit"):
                moves.append(Move("commit each", move.place))
            elif move.verb == "confirm" and move.record in kept:
                moves.append(Move("confirm", BARE, kept[move.record]))
        return tuple(moves), tuple(kept)
