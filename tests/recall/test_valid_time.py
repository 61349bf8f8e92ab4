"""Values that say from when they hold."""

from datetime import UTC, datetime
from itertools import permutations

import pytest

import rescind

SLOT = {"subject": "ann", "attribute": "city"}
HISTORY = [("Lyon", 2024), ("Turin", 2019), ("Bern", 2015, 2018)]


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def live(agent, city, since, until=None, **details):
    span = {"valid_from": year(since), "valid_until": until and year(until)}
    return agent.remember(f"Ann lives in {city}", value=city, **span, **SLOT, **details)


def city(agent, at=None):
    """Recall and the slot have to agree."""
    when = {"valid_at": at and year(at)}
    held = agent.belief(**SLOT, **when)
    assert [record.id for record in agent.recall("Ann", **when)] == ([held.id] if held else [])
    return held and held.value


@pytest.mark.parametrize("steps", list(permutations(HISTORY)))
def test_a_history_may_be_written_in_any_order(space, steps):
    space.trust("a", 1)
    agent = space.agent("a")
    written = {step[0]: live(agent, *step) for step in steps}
    years = (2014, 2016, 2018, 2021, None)
    assert [city(agent, at) for at in years] == [None, "Bern", None, "Turin", "Lyon"]
    for name, reason in (("Turin", "superseded"), ("Bern", "expired")):
        with pytest.raises(rescind.Blocked, match=reason):
            agent.act("post", basis=[written[name]])
    agent.act("post", basis=[written["Lyon"]])
    space.revoke(written["Lyon"])
    assert city(agent) == "Turin"
    assert space.audit().ok


def test_old_evidence_may_fill_in_the_past(space):
    agent = space.agent("a")
    letter = agent.observe("An old letter")
    live(agent, "Lyon", 2024)
    live(agent, "Turin", 2019, parents=[letter])
    assert (city(agent, 2021), city(agent)) == ("Turin", "Lyon")


def test_an_earlier_date_still_corrects_by_name_or_by_authority_and_disputes_a_peer(space):
    agent = space.agent("a")
    live(agent, "Turin", 2019, replaces=live(agent, "Lyon", 2024))
    assert city(agent) == "Turin"
    with pytest.raises(rescind.Rejected, match="disputed"):
        live(space.agent("b"), "Oslo", 2018)
    space.trust("registry", 0.9)
    live(space.agent("registry"), "Rome", 2010)
    assert city(agent) == "Rome"
