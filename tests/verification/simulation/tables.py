"""As much of Cassandra as the cluster's statements need: cells where the latest timestamp wins."""

import operator
import re
from bisect import bisect_left, insort
from collections import defaultdict
from functools import cache
from importlib.resources import files
from itertools import takewhile

_TESTS = {"=": operator.eq, ">=": operator.ge, "<=": operator.le}
#: Stands for the wall clock, which is later than any sequence number.
_NOW = 2**60
#: How many columns of a primary key a deletion may name.
_DELETED_AT = (3, 4, 5)


@cache
def _primary_key(table):
    schema = files("rescind_streams.cluster").joinpath("tables.cql").read_text()
    body = re.search(rf"EXISTS {table} \((.*?);", schema, re.S)[1]
    if alone := re.search(r"(\w+) \w+ PRIMARY KEY,", body):
        return (alone[1],)
    return tuple(re.findall(r"\w+", re.search(r"PRIMARY KEY \((.*)\)\n", body)[1]))


@cache
def _parse(cql):
    """The table, the columns selected, and what each `?` in turn stands for."""
    table = re.search(r"(?:FROM|INTO|UPDATE) (\w+)", cql)[1]
    selected = re.match(r"SELECT (.*) FROM", cql)
    inserted = re.match(r"INSERT INTO \w+ \((.*?)\)", cql)
    marks = [(name, "=") for name in inserted[1].split(", ")] if inserted else []
    marks += re.findall(r"(\w+) ?(>=|<=|=|(?<=TIMESTAMP )) ?\?", cql)
    return table, selected and selected[1].split(", "), marks


class Tables:
    def __init__(self):
        #: By table, primary key and column: a timestamp and a value.
        self._cells = defaultdict(lambda: defaultdict(dict))
        self._tombstones, self._sorted = {}, defaultdict(list)

    def execute(self, cql, values):
        table, selected, marks = _parse(cql)
        bound = list(zip(marks, values, strict=True))
        if selected:
            fixed = {name: value for (name, test), value in bound if test == "="}
            start = tuple(
                fixed[name] for name in takewhile(fixed.__contains__, _primary_key(table))
            )
            found = (row for row in self.rows(table, start) if _matches(row, bound))
            found = [tuple(row.get(name) for name in selected) for row in found]
            return found[::-1] if "DESC" in cql else found
        columns = {name: value for (name, _), value in bound}
        key = tuple(columns.pop(name) for name in _primary_key(table) if name in columns)
        if cql.startswith("DELETE") and ">=" in cql:
            for block in range(values[-2], values[-1] + 1):
                self._tombstones[table, (*key[:-1], block)] = columns["TIMESTAMP"]
            return []
        if cql.startswith("DELETE"):
            self._tombstones[table, key] = int(re.search(r"TIMESTAMP (\d+)", cql)[1])
            return []
        if key not in self._cells[table]:
            insort(self._sorted[table], key)
        stamp, cells = columns.pop("TIMESTAMP", _NOW), self._cells[table][key]
        for name, value in columns.items():
            if name not in cells or cells[name][0] <= stamp:
                cells[name] = (stamp, value)
        return []

    def truncate(self, table):
        self._cells.pop(table, None)
        self._sorted.pop(table, None)
        self._tombstones = {at: stamp for at, stamp in self._tombstones.items() if at[0] != table}

    def rows(self, table, start=()):
        later = self._sorted[table][bisect_left(self._sorted[table], start) :]
        for key in takewhile(lambda key: key[: len(start)] == start, later):
            deleted = max([self._tombstones.get((table, key[:n]), -1) for n in _DELETED_AT])
            cells = self._cells[table][key].items()
            if alive := {name: value for name, (stamp, value) in cells if stamp > deleted}:
                yield dict(zip(_primary_key(table), key, strict=True)) | alive


def _matches(row, bound):
    return all(_TESTS[test](row[name], value) for (name, test), value in bound)
