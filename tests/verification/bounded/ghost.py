"""What ought to be so, worked out from the moves alone. Sets of records are bit masks."""

from functools import cache, reduce
from operator import or_

from rescind_schema.stored.vocabulary import Kind, State
from tests.verification.bounded.moves import BARE, Move
from tests.verification.bounded.worlds import TRUST


@cache
def bits(mask):
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)


@cache
def _above(edges, without):
    """For each record: itself, and all that its edges lead to without going through `without`."""
    found = []
    for record, sources in enumerate(edges):
        found.append(reduce(or_, (found[s] for s in bits(sources & ~without)), 1 << record))
    return tuple(found)


@cache
def _relied_on(parents, uses, without):
    """As `_above`. But to repeat a record's own words is not to repeat what that one echoed."""
    found, declared = [], []
    for record, used in enumerate(uses):
        cited = [parent for parent in parents[record] if not without >> parent & 1]
        declared.append(reduce(or_, (found[parent] for parent in cited), 1 << record))
        found.append(reduce(or_, (declared[s] for s in bits(used & ~without)), declared[-1]))
    return tuple(found)


class Ghost:
    """Tuples are by record unless they say otherwise. A ghost is copied, changed, then left be."""

    #: The ledger's ids, of the records, the transactions and the revocations.
    records = transactions = repairs = ()
    #: A record's parents; those and what it echoes; those and all else that its writer saw.
    parents = uses = sources = ()
    #: The record that it was issued from.
    origins = ()
    ceilings = places = history = still_open = slotted = ()
    #: What each record has to inherit: "readers", "scope" and owners.
    bonds = ()
    #: Pairs of a place and a record that it was given.
    given = ()
    #: By revocation, abort or erasure: its id, the record that it named and all that it reaches.
    reaches = ()
    #: All that these reach, and all that they ever did.
    dead = touched = 0
    #: What an erasure has to reach.
    doomed = 0
    #: Refused before they came to their slot, or along with the rest of their transaction.
    refused = 0
    operations = 0
    #: Pairs of a repair and what it holds only in doubt.
    doubts = ()

    def __init__(self, level="off"):
        self.level = level

    def lineages(self, waiting, *, strict):
        """By record: those that must be sound for it, those that may have to be, and all above.

        A healing has answered for ancestors that are out, or are `waiting` to come back.
        """
        without = self.dead | waiting
        everything = _above(self.sources, without)
        if strict:
            return everything, everything, everything
        return _relied_on(self.parents, self.uses, without), _above(self.uses, without), everything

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
        seen += move.seen
        bonds = {shape.asks} - {None, "all readers", "all scopes"}
        bonds = bonds.union(*(self.bonds[source] for source in (*move.parents, *seen)))
        ceiling = min([TRUST[shape.source or "writer"], *(self.ceilings[p] for p in move.parents)])
        distrusted = [self.ceilings[r] for r in move.echoed if self.ceilings[r] < TRUST["ann"]]
        ceiling = min([ceiling, *distrusted])
        uses = sum(1 << record for record in (*move.parents, *move.echoed))
        sources = reduce(or_, (1 << record for record in seen), uses)
        self._add(number, move.parents, uses, sources, bonds, ceiling, move.place, None)
        if shape.value:
            self.slotted += (me,)
        if shape.kind is Kind.OBSERVATION and move.place != BARE:
            self.given += ((move.place, me),)
        if move.place < 0 and not snapshot.cells[number].value.order:
            self.refused |= 1 << me

    def _add(self, number, parents, uses, sources, bonds, ceiling, place, origin):
        me = 1 << len(self.records)
        self._reach(lambda name, root, reach: reach | me if sources & reach else reach)
        self.touched |= me if sources & self.touched else 0
        tied = sources if origin is None else 1 << origin
        self.doomed |= me if tied & self.doomed else 0
        self.records += (number,)
        self.parents += (parents,)
        self.uses += (uses,)
        self.sources += (sources,)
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
            self.repairs += answer.ids[:1]
            self._kill(record, answer.ids[0], self.level)
        elif move.verb == "release":
            self._release(self.repairs[record])
        elif move.verb == "erase in doubt":
            ((_, root, held),) = (each for each in self.reaches if each[0] == self.repairs[record])
            self.reaches += ((answer.ids[0], root, held),)
            self.doomed |= held
        elif move.verb == "undo":
            undone = self.repairs[record]
            self._reach(lambda name, root, reach: reach & self.doomed if name == undone else reach)
        elif move.verb == "heal":
            self._heal(self.repairs)
        elif move.verb.startswith("erase"):
            level = "unrelated" if move.verb == "erase healed" else self.level
            self.repairs += answer.ids[:1] if self.level != "off" else ()
            self._doom(self._kill(record, answer.ids[0], level))
        elif move.verb == "confirm":
            self._confirmed(record, answer.ids[0])
        elif move.verb == "declassify":
            self._rebind(lambda r, old: old - {"readers", "scope"} if r == record else old)
        elif move.verb == "narrow":
            below = self._below(record)
            self._rebind(lambda r, old: old | {"scope"} if below >> r & 1 else old)

    def _confirmed(self, record, number):
        if number not in self.records:
            bonds, ceiling = self.bonds[record], self.ceilings[record]
            self._add(number, (), 0, 0, bonds, ceiling, BARE, record)
        # To confirm a record that mixes two owners is to declare it fit for one of them.
        if self.bonds[record] >= (both := {"x", "y"}):
            self._rebind(lambda r, old: old - both if self.records[r] == number else old)

    def _rebind(self, change):
        self.bonds = tuple(change(record, old) for record, old in enumerate(self.bonds))

    def _below(self, root):
        above = _above(self.sources, 0)
        return sum((lineage >> root & 1) << record for record, lineage in enumerate(above))

    def _kill(self, root, name=None, level="off"):
        """Returns what counts as used."""
        below = self._below(root)
        used, doubts = (below, 0) if level == "off" else self._verdicts(root, level)
        self.reaches += ((name, root, used | doubts),)
        self.doubts += ((name, doubts),)
        self.dead |= used | doubts
        self.touched |= below
        return used

    def _verdicts(self, root, level):
        used, doubts = 1 << root, 0
        for record in range(root + 1, len(self.records)):
            if not self.sources[record] & (used | doubts):
                continue
            # An erased record's words can no longer be read.
            cites = sum(1 << parent for parent in self.parents[record])
            proof = cites if self.doomed >> record & 1 else self.uses[record]
            unsupported = level == "supported" and self.sources[record] & used
            if proof & used:
                used |= 1 << record
            elif unsupported or self.uses[record] & (used | doubts | self.dead):
                doubts |= 1 << record
        return used, doubts

    def _release(self, released):
        doubts = dict(self.doubts)[released] & ~self.doomed

        def left(name, root, reach):
            kept = 1 << root | reach & self.doomed
            for record in bits(reach & ~doubts):
                kept |= 1 << record if self.sources[record] & kept else 0
            return reach & kept if name == released else reach

        self._reach(left)

    def _heal(self, names):
        """A record stays out only if it was named, was refused, or uses one that stays out."""
        roots = {root for name, root, reach in self.reaches if name in names and reach >> root & 1}
        for record in bits(self.dead & ~self.doomed):
            stays = record in roots or self.refused >> record & 1 or self.uses[record] & self.dead
            self._clear(record, names, self.sources[record] if stays else 0)

    def _clear(self, record, names, held_by):
        def left(name, root, reach):
            kept = name not in names or record == root or held_by & reach
            return reach if kept else reach & ~(1 << record)

        self._reach(left)

    def _reach(self, change):
        self.reaches = tuple((name, root, change(name, root, r)) for name, root, r in self.reaches)
        self.dead = reduce(or_, (reach for _, _, reach in self.reaches), 0)

    def _doom(self, doomed):
        """An erasure follows a copy's tie as well, in both directions from the record it names."""
        root = self.reaches[-1][1]
        while (root := self.origins[root]) is not None:
            self._kill(root)
            doomed |= self._below(root)
        for record, origin in enumerate(self.origins):
            if origin is not None and doomed >> origin & 1:
                doomed |= self._below(record)
        self.doomed |= doomed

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
