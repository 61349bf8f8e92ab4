"""Dates as search terms, so that "in May 2023" favours the records of that month."""

import functools
import re

from rescind_schema.values import instant

#: No word begins so.
_MARK = "@"
#: How much a date counts beside a word that is as rare. Chosen on LoCoMo.
DATE_WEIGHT = 2.0

_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_NUMBER_OF = {name: number for number, name in enumerate(_MONTHS.split("|"), 1)}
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


def record_dates(time: int) -> tuple[str, ...]:
    """The terms of a record that dates from this time, taken in UTC."""
    day = instant(time)
    return _terms(day.year, day.month, day.day)


def query_dates(query: str) -> tuple[str, ...]:
    """The terms of a date that a query names, in English or as in ISO 8601."""
    query = query.lower()
    for form in _FORMS if _MAY_HOLD_A_DATE.search(query) else ():
        if found := form.search(query):
            year, month, day = (found.groupdict().get(n) or "0" for n in ("year", "month", "day"))
            return _terms(int(year), _NUMBER_OF.get(month) or int(month), int(day))
    return ()


@functools.lru_cache(16)
def _terms(year: int, month: int, day: int) -> tuple[str, ...]:
    parts = ((year, f"{year}"), (month, f"-{month}"), (day, f"-{month}-{day}"))
    return tuple(_MARK + term for number, term in parts if number)
