"""Dates as search terms, so that "in May 2023" or "yesterday" favours the records of that time."""

import functools
import re
from datetime import date, timedelta
from typing import NamedTuple

from rescind_schema.values import instant

#: No word begins so.
_MARK = "@"
#: How much a date counts beside a word that is as rare. Chosen on LoCoMo.
DATE_WEIGHT = 2.0

_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_NUMBER_OF = {name: number for number, name in enumerate(_MONTHS.split("|"), 1)}
_WEEKDAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_MONTH = f"(?P<month>{_MONTHS})"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
#: The fullest first. A month or a year counts alone only after a preposition: "may" is also a verb.
_FORMS = [
    re.compile(rf"\b{form}\b")
    for form in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-{_DAY})?",
        rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? {_YEAR})?",
        rf"{_MONTH},? {_YEAR}",
        rf"(?:in|during|of) {_MONTH}",
        rf"(?:in|during|of) {_YEAR}",
    )
]
_MAY_HOLD_A_DATE = re.compile(rf"(?:19|20)\d\d|{_MONTHS}")
_DAYS_BACK = {"day before yesterday": 2, "yesterday": 1, "last night": 1, "today": 0}
_COUNTS = "a|one|two|three|four|five|six|seven|eight|nine|ten"
_MAY_BE_RELATIVE = re.compile("day|last |this | ago")
_RELATIVE = re.compile(
    rf"\b(?:(?P<named>{'|'.join(_DAYS_BACK)})|last (?P<weekday>{_WEEKDAYS})"
    r"|(?P<which>this|last) (?P<span>week|month|year)"
    rf"|(?P<count>[0-9]{{1,3}}|{_COUNTS}) (?P<unit>day|week|month|year)s? ago)\b"
)


class Period(NamedTuple):
    """The time that a query names.

    Attributes:
        terms: A record from that time has one of these.
        near: Each of these that a record has brings it nearer.
        is_a_past_day: It is narrow enough to say something of a record by itself.
        rest: The query without it.
    """

    terms: tuple[str, ...]
    near: tuple[str, ...]
    is_a_past_day: bool
    rest: str


def record_dates(time: int) -> tuple[str, ...]:
    """The terms of a record that dates from this time, taken in UTC."""
    return _of_day(instant(time).date())


def period_in(query: str, now: int) -> Period | None:
    """A date in English or as in ISO 8601, or a time that is counted back from `now`, in UTC."""
    query = query.lower()
    for form in _FORMS if _MAY_HOLD_A_DATE.search(query) else ():
        if found := form.search(query):
            year, month, day = (found.groupdict().get(n) or "0" for n in ("year", "month", "day"))
            numbers = int(year), _NUMBER_OF.get(month) or int(month), int(day)
            rest = query.replace(found[0], " ")
            return Period((_term(*numbers),), _parts(*numbers), bool(numbers[2]), rest)
    if not (_MAY_BE_RELATIVE.search(query) and (found := _RELATIVE.search(query))):
        return None
    unit, back = _distance(found, today := instant(now).date())
    terms = _counted_back(today, unit, back)
    return Period(terms, terms, unit == "day" and back > 0, query.replace(found[0], " "))


def _distance(found: re.Match[str], today: date) -> tuple[str, int]:
    if found["named"]:
        return "day", _DAYS_BACK[found["named"]]
    if found["weekday"]:
        return "day", (today.weekday() - _WEEKDAYS.split("|").index(found["weekday"])) % 7 or 7
    if found["span"]:
        return found["span"], int(found["which"] == "last")
    count = found["count"]
    return found["unit"], int(count) if count.isdigit() else _COUNTS.split("|").index(count) or 1


def _counted_back(today: date, unit: str, back: int) -> tuple[str, ...]:
    if unit == "year":
        return (_term(today.year - back, 0, 0),)
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 - back, 12)
        return (_term(year, month + 1, 0),)
    ago = [back] if unit == "day" else [7 * back + today.weekday() - day for day in range(7)]
    return tuple(_term(*(today - timedelta(days)).timetuple()[:3]) for days in ago)


@functools.lru_cache(16)
def _of_day(day: date) -> tuple[str, ...]:
    numbers = day.year, day.month, day.day
    return (*_parts(*numbers), _term(day.year, day.month, 0), _term(*numbers))


def _parts(year: int, month: int, day: int) -> tuple[str, ...]:
    parts = ((year, (year, 0, 0)), (month, (0, month, 0)), (day, (0, month, day)))
    return tuple(_term(*part) for given, part in parts if given)


def _term(year: int, month: int, day: int) -> str:
    return f"{_MARK}{year}-{month}-{day}"
