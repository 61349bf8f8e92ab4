"""A clock that is wrong for a moment, either way."""

from datetime import UTC, datetime, timedelta

import pytest

import rescind
from rescind_streams.embedded import Folder
from rescind_streams.engine.clock import wall_clock
from tests.deploy.test_doctor import troubles

SECOND = 10**6
YEAR = 365 * 86400 * SECOND


def off_by(path, microseconds):
    return rescind.Ledger(Folder(path, clock=lambda: wall_clock() + microseconds))


@pytest.mark.parametrize("earlier_writes", [0, 5])
def test_time_follows_the_right_clock_after_a_fast_one(tmp_path, ledger, earlier_writes, let_pass):
    space, where = ledger.space("s"), tmp_path / "ledger"
    agent = space.agent("a")
    for _ in range(earlier_writes):
        agent.observe("before")
    with off_by(where, YEAR) as fast:
        for _ in range(3):
            fast.space("s").agent("b").observe("a year ahead")
    named = f"entry {earlier_writes + 1} of 's'"
    assert named in troubles("--ledger", where, code=0)["entries"]

    space.trust("a", 0.95)
    space.grant("pay", by="dana", expires=timedelta(hours=1))
    offer = agent.remember("offer", subject="17", valid_until=datetime.now(UTC) + timedelta(30))
    agent.transaction(lease=30).remember("abandoned", subject="17")
    let_pass(30)
    assert agent.act("ship", {}, basis=[offer], run=lambda: "sent").outcome == "done"
    assert named in troubles("--ledger", where, code=0)["entries"]


@pytest.mark.parametrize("slow_seconds", [30, 600])
def test_a_slow_clock_brings_back_nothing_that_has_expired(tmp_path, slow_seconds):
    with off_by(tmp_path, -900 * SECOND) as past:
        past.space("s").trust("a", 0.95)
        until = datetime.now(UTC) - timedelta(seconds=10)
        offer = past.space("s").agent("a").remember("offer", valid_until=until)
    for seconds_ago in range(800, -1, -200):
        with off_by(tmp_path, -seconds_ago * SECOND) as then:
            then.space("s").agent("a").observe("business as usual")
    with off_by(tmp_path, -slow_seconds * SECOND) as slow, pytest.raises(rescind.Blocked) as no:
        slow.space("s").agent("a").act("ship", {}, basis=[offer], run=lambda: "sent")
    assert no.value.reason == "expired"
