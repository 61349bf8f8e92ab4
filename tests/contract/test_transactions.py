import pytest

import rescind

BATCH = [{"text": "one"}, {"text": "two"}, {"text": "three", "confidence": 0.1}, {"text": "four"}]


@pytest.fixture
def agent(space):
    return space.agent("clerk")


def test_a_batch_whose_third_write_fails_commits_none(space, agent):
    with pytest.raises(rescind.Rejected) as refusal:
        agent.remember_many(BATCH)
    assert (refusal.value.reason, refusal.value.record.text) == ("weak_evidence", "three")
    assert list(agent.records()) == []
    assert [record.text for record in space.pending().quarantined] == ["three"]


def test_a_batch_whose_third_write_is_malformed_stores_none(space, agent):
    with pytest.raises(rescind.Invalid, match=r"memories\[2\]"):
        agent.remember_many([{"text": "one"}, {"text": "two"}, {"text": 3}])
    assert list(space.records()) == []


def test_a_failed_batch_leaves_the_slot_as_it_was(space, agent):
    old = agent.remember("old", subject="s", attribute="a")
    derived = agent.remember("derived", parents=[old])
    with pytest.raises(rescind.Rejected):
        agent.remember_many([{"text": "new", "replaces": old}, *BATCH])
    assert list(agent.records()) == [old, derived]


def test_with_partial_each_record_stands_alone(agent):
    with agent.transaction(partial=True) as tx:
        staged = tx.remember_many(BATCH)
        tx.remember("five", parents=[staged[2]])
    assert [r.reason for r in tx.results] == [None, None, "weak_evidence", None, "bad_parent"]
    assert [record.text for record in agent.records()] == ["one", "two", "four"]


def test_each_record_sees_those_before_it(agent):
    with agent.transaction() as tx:
        tx.remember("first", subject="s", attribute="a")
        second = tx.remember("second", subject="s", attribute="a")
        assert tx.belief("s", "a").id == second.id
    assert [record.state for record in tx.results] == ["superseded", "committed"]


def test_an_exception_aborts(space, agent):
    with pytest.raises(ZeroDivisionError), agent.transaction() as tx:
        staged = tx.remember("half")
        raise ZeroDivisionError
    assert (space.get(staged).state, space.get(staged).reason) == ("revoked", "aborted")
    with pytest.raises(rescind.Invalid, match="has ended"):
        tx.remember("late")


def test_an_abandoned_transaction_aborts_and_cascades(space, agent, let_pass):
    tx = agent.transaction(lease=45)
    staged = tx.remember("abandoned")
    child = agent.remember("child", parents=[staged])
    let_pass(45)
    assert space.get(child).state == "revoked"
    with pytest.raises(rescind.Rejected, match="lease ran out"):
        tx.commit()


def test_a_key_holds_across_the_retries_of_a_transaction(agent):
    failed = agent.transaction()
    failed.remember("once", key="k")
    failed.abort()
    for _ in range(2):
        with agent.transaction() as tx:
            tx.remember("once", key="k")
    assert [record.text for record in agent.records()] == ["once"]


def test_a_transaction_has_limits(space, agent):
    with pytest.raises(rescind.Invalid, match="10000"):
        agent.remember_many([{"text": "x"}] * 10_001)
    with pytest.raises(rescind.Invalid, match="8,388,608 bytes"):
        agent.remember_many([{"text": "x" * 1_000_000}] * 9)
    assert list(space.records()) == []
