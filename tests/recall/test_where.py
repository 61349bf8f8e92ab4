from datetime import date

import pytest

from rescind_schema.errors import Invalid
from rescind_streams.rules.text import where as where_module
from rescind_streams.rules.text.where import compile_where

METADATA = {
    "tier": 9,
    "tags": ["a", "b"],
    "vip": True,
    "note": None,
    "day": "2026-03-01",
    "at": "2026-03-01T09:00:00+09:00",
    "ship": {"to": {"city": "Oslo"}},
    "a.b": 1,
}


@pytest.mark.parametrize(
    ("where", "matches"),
    [
        (None, True),
        ({}, True),
        ({"tier": 9.0}, True),
        ({"tier": "9"}, False),
        ({"tier": {"$lt": 10}}, True),
        ({"tier": {"$lt": "10"}}, False),
        ({"tier": {"$gte": 9, "$lte": 9}}, True),
        ({"tier": {"$gt": 1, "$lt": 9}}, False),
        ({"tier": {"$gt": 9, "$lt": 20}}, False),
        ({"day": {"$gte": "2026-01-01"}}, True),
        ({"tags": ["a", "b"]}, True),
        ({"tags": ("a", "b")}, True),
        ({"tags": ["b", "a"]}, False),
        ({"tags": "a"}, False),
        ({"tags": {"$contains": "a"}}, True),
        ({"tags": {"$contains": "c"}}, False),
        ({"day": {"$contains": "2"}}, False),
        ({"absent": {"$contains": None}}, False),
        ({"at": {"$lt": "2026-03-01T01:00:00Z"}}, True),
        ({"at": {"$gt": "2026-02-28T20:00:00-05:00"}}, False),
        ({"at": "2026-03-01T00:00:00.000Z"}, True),
        ({"at": {"$in": ["2026-03-01 01:00+01:00"]}}, True),
        ({"at": {"$gte": "2026-03-01"}}, True),
        ({"at": {"$lt": "2026-13-45T00:00:00Z"}}, True),
        ({"vip": 1}, False),
        ({"vip": {"$gt": 0}}, False),
        ({"note": None}, True),
        ({"absent": None}, False),
        ({"note": {"$exists": True}}, True),
        ({"absent": {"$exists": False}}, True),
        ({"absent": {"$ne": 1}}, True),
        ({"absent": {"$lt": 1}}, False),
        ({"tier": {"$in": [1, 9]}}, True),
        ({"tier": {"$nin": [1, 9]}}, False),
        ({"ship.to.city": "Oslo"}, True),
        ({"ship.to": {"city": "Oslo"}}, True),
        ({"tier.x": 1}, False),
        ({"a.b": 1}, True),
        ({"$or": [{"tier": 1}, {"vip": True}]}, True),
        ({"$and": [{"tier": 1}, {"vip": True}]}, False),
        ({"$or": [{"vip": True}], "tier": 1}, False),
    ],
)
def test_filters(where, matches):
    assert compile_where(where)(METADATA) is matches


@pytest.mark.parametrize(
    ("where", "named"),
    [
        ("tier > 2", "mapping"),
        ({"tier": {"$regex": "."}}, r"\$regex"),
        ({"tier": {"$gt": 1, "lt": 2}}, "'lt'"),
        ({"$not": {}}, r"\$not"),
        ({"$or": []}, "one or more"),
        ({"$and": [1]}, "mapping"),
        ({"tier": {"$in": "abc"}}, "list"),
        ({"tier": {"$gt": None}}, "number"),
        ({"tier": {"$exists": 1}}, "true or false"),
        ({"tier": float("nan")}, "nan"),
        ({"day": date(2026, 1, 1)}, "date"),
        ({1: 2}, "not a string"),
    ],
)
def test_a_bad_filter_names_its_fault(where, named):
    with pytest.raises(Invalid, match=named):
        compile_where(where)


def test_a_filter_that_holds_itself_is_refused():
    where = {}
    where["$and"] = [where]
    with pytest.raises(Invalid, match="nested"):
        compile_where(where)


def test_a_list_of_wanted_values_is_read_once_and_not_for_each_record(monkeypatch):
    matches = compile_where({"doc": {"$in": [[1, {"a": True}], *range(2, 1000)]}})
    read, key = [], where_module._key
    monkeypatch.setattr(where_module, "_key", lambda value: read.append(value) or key(value))
    assert [matches({"doc": doc}) for doc in (999.0, "2", True)] == [True, False, False]
    assert len(read) == 3
    assert matches({"doc": [1.0, {"a": True}]}) and not matches({"doc": [1, {"a": 1}]})
