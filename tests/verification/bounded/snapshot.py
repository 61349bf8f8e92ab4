"""Tables that are never changed, so that a search can branch from them for the price of a copy."""

from functools import cache
from hashlib import blake2b
from typing import NamedTuple

from msgspec.structs import replace

from rescind_schema.stored import codec, rows
from rescind_schema.stored.codec import Head
from rescind_schema.stored.contents import BODY, SECRET_ID
from rescind_schema.stored.rows import Node
from rescind_streams.state.store import Index

#: A repair's notes on its own progress. Once it has ended, no rule reads them.
_BOOKKEEPING = (rows.Cascade, rows.Progress, rows.Step, rows.Erasure, rows.HealingStep)
_OPEN_CASCADES, _OPEN_HEALINGS = (Index.OPEN_CASCADES, 0), (Index.OPEN_HEALINGS, 0)
#: The keys of the two cells that hold the head.
TIME, LAST_ID = ("time",), ("last id",)


class Cell:
    """A row with its content, an index's members, or a number. Equal cells are one object."""

    __slots__ = ("body", "marks", "print", "value")

    def __init__(self, value, body, print=0, marks=0):
        """`print` is a hash of what always counts, and `marks` of what counts during a repair."""
        self.value, self.body, self.print, self.marks = value, body, print, marks


@cache
def _cell(value, body=None):
    if isinstance(value, _BOOKKEEPING) or (isinstance(value, rows.Healing) and value.done):
        return Cell(value, body, marks=_print(value))
    if isinstance(value, Node):
        unmarked = replace(value, cascade=0, declared=False)
        marks = _print((value.id, value.cascade, value.declared))
        return Cell(value, body, _print((unmarked, body)), marks)
    return Cell(value, body, _print((value, body)) if isinstance(value, rows.Stored) else 0)


def _print(value):
    return int.from_bytes(blake2b(codec.encode(value), digest_size=12).digest())


class Patch(NamedTuple):
    """What a draft changes, and what that adds to the sum of the cells' prints."""

    cells: dict
    difference: int


class Snapshot:
    __slots__ = ("cells", "healing", "repairing", "total")

    def __init__(self, cells=None, total=0):
        self.cells, self.total = cells or {TIME: _cell(0), LAST_ID: _cell(-1)}, total
        cascades, healings = self.cells.get(_OPEN_CASCADES), self.cells.get(_OPEN_HEALINGS)
        self.repairing = cascades.value if cascades else ()
        self.healing = healings.value if healings else ()

    @property
    def busy(self):
        return bool(self.repairing or self.healing)

    def after(self, patch):
        return Snapshot(self.cells | patch.cells, self.total + patch.difference)

    def fingerprint(self, records):
        """Equal for equal rows, content and time, whatever ended repairs noted of themselves."""
        cells = self.cells
        total = self.total + (cells[TIME].value << 32)
        for number in self.repairing:
            total += cells[number].marks + cells[f"progress/{number}"].marks
            if steps := cells.get((Index.STEPS, number)):
                total += sum([cells[step].marks for step in steps.value])
        return total + sum([cell.marks for cell in records]) if self.repairing else total


class Reading:
    """A snapshot as the rules' store. It notes, in order, each cell that they look at."""

    def __init__(self, snapshot):
        self._cells, self.read = snapshot.cells, {}
        self.head = Head(1, b"", self._look(TIME).value, self._cells[LAST_ID].value)

    def row(self, key):
        return (cell := self._look(key)) and cell.value

    def members(self, index, key, after, reverse):
        found = [member for member in self._members((index, key)) if member > after]
        return reversed(found) if reverse else iter(found)

    def part(self, row, name):
        return (cell := self._look(row)) and cell.body if name == BODY else None

    def patch(self, draft):
        changes, difference = draft.changes, 0
        cells = {TIME: _cell(draft.now), LAST_ID: _cell(draft.last_id)}
        for key in {**changes.rows, **changes.parts}:
            old = self._look(key)
            row = None if key == SECRET_ID else draft.row(key)
            body = draft.part(key, BODY) if isinstance(key, int) else None
            cells[key] = new = _cell(row, body)
            difference += new.print - (old.print if old else 0)
        for key, members in changes.links.items():
            kept = [member for member in self._members(key) if member not in members]
            cells[key] = _cell(tuple(sorted([*kept, *filter(members.get, members)])))
        return Patch(cells, difference)

    def _members(self, key):
        return cell.value if (cell := self._look(key)) else ()

    def _look(self, key):
        cell = self.read[key] = self._cells.get(key)
        return cell
