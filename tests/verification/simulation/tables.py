"""As much of Cassandra as the cluster's statements need: cells where the latest timestamp wins."""

import operator
import re
from collections import defaultdict
from functools import cache
from importlib.resources import files

_TESTS = {"=": operator.eq, ">=": operator.ge, "<=": operator.le, "IN": lambda a, b: a in b}
#: Stands for the wall clock, which is later than any sequence number.
_NOW = 2**60
_MAPS = ("rows", "sealed")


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
    marks += re.findall(r"(\w+) ?(>=|<=|=|IN|\+|(?<=TIMESTAMP )) ?\?", cql)
    return table, selected and selected[1].split(", "), marks


class Tables:
    def __init__(self):
        #: By table, primary key and column: a timestamp and a value. A map has a column a key.
        self._cells = defaultdict(lambda: defaultdict(dict))
        self._tombstones = {}

    def execute(self, cql, values):
        table, selected, marks = _parse(cql)
        bound = list(zip(marks, values, strict=True))
        if selected:
            found = (row for row in self.rows(table) if _matches(row, bound))
            return [tuple(row.get(name) for name in selected) for row in found]
        columns = {name: value for (name, _), value in bound}
        key = tuple(columns.pop(name) for name in _primary_key(table) if name in columns)
        if cql.startswith("DELETE"):
            self._tombstones[table, key] = int(re.search(r"TIMESTAMP (\d+)", cql)[1])
            return []
        stamp, cells = columns.pop("TIMESTAMP", _NOW), self._cells[table][key]
        for name in _MAPS:
            columns |= {(name, key): data for key, data in columns.pop(name, {}).items()}
        for name, value in columns.items():
            if name not in cells or cells[name][0] <= stamp:
                cells[name] = (stamp, value)
        return []

    def rows(self, table):
        for key, cells in sorted(self._cells[table].items()):
            deleted = max(self._tombstones.get((table, key[:n]), -1) for n in (3, len(key)))
            alive = {name: value for name, (stamp, value) in cells.items() if stamp > deleted}
            maps = defaultdict(dict)
            for name, element in sorted(name for name in alive if isinstance(name, tuple)):
                maps[name][element] = alive[name, element]
            if alive:
                yield dict(zip(_primary_key(table), key, strict=True)) | alive | maps


def _matches(row, bound):
    return all(_TESTS[test](row[name], value) for (name, test), value in bound)
