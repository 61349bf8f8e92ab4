"""A call does no more work for what came before it. Work is rows read and bytes logged."""

import random
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

import rescind
from rescind_schema.api import queries
from rescind_schema.stored.rows import Node
from rescind_streams.rules.records import slots
from rescind_streams.rules.records.contest import Claim
from rescind_streams.rules.sessions import recaps
from rescind_streams.state.store import MemoryStore
from tests.chats import model, user
from tests.verification.in_memory import InMemory

TEA = {"text": "Ann likes tea", "subject": "ann", "attribute": "drink", "value": "tea"}


@pytest.fixture
def books(monkeypatch):
    books, done = InMemory(), SimpleNamespace(steps=0)

    def counted(function):
        def step(*arguments):
            done.steps += 1
            return function(*arguments)

        return step

    def members(*arguments, plain=MemoryStore.members):
        return map(counted(int), plain(*arguments))

    monkeypatch.setattr(MemoryStore, "row", counted(MemoryStore.row))
    monkeypatch.setattr(MemoryStore, "members", members)
    monkeypatch.setattr(Claim, "conflicts", counted(Claim.conflicts))

    @contextmanager
    def measured():
        work, steps, entries = SimpleNamespace(), done.steps, len(books.entries)
        yield work
        work.steps, work.logged = done.steps - steps, sum(map(len, books.entries[entries:]))

    books.measured = measured
    return books


def costs(books, grow, call, sizes):
    found, reached = [], 0
    for size in sizes:
        grow(range(reached, reached := size))
        with books.measured() as work:
            call()
        found.append(work)
    return found


def test_a_session_with_no_model_turns_costs_the_same_throughout(books):
    chat = books.space.agent("a").session("tools")

    def rounds(numbers):
        for n in numbers:
            chat.get(chat.remember(f"fact {n}"))

    early, late = costs(books, rounds, lambda: rounds(range(2 * recaps.ITEMS)), (50, 400))
    assert late.steps < 1.2 * early.steps
    assert late.logged < 1.2 * early.logged
    assert books.space.audit().ok


def test_so_does_one_that_only_reads(books):
    agent = books.space.agent("a")
    agent.remember("a note", owner="ann")
    chat = agent.session("tools")

    def reads(numbers):
        for _ in numbers:
            chat.recall("note", owner="ann")

    early, late = costs(books, reads, lambda: reads(range(2 * recaps.ITEMS)), (50, 300))
    assert late.steps < 1.2 * early.steps


@pytest.fixture
def long_chat(space, monkeypatch):
    """A session that read a secret several recaps ago."""
    monkeypatch.setattr(recaps, "ITEMS", 2)
    agent = space.agent("hr", roles=["people"])
    secret = agent.remember("The Oslo office closes on 20261104", readers=["people"], owner="ann")
    chat = agent.session("tools", owner="ann")
    said = chat.add(user("Bergen has twelve desks"))
    chat.get(secret)
    for n in range(8):
        chat.get(agent.remember(f"filler {n}"))
    return SimpleNamespace(chat=chat, secret=secret, said=said)


def test_a_recap_passes_on_restrictions_echoes_and_erasure(space, long_chat):
    retold = long_chat.chat.remember("Oslo closes on 20261104")
    assert long_chat.secret.id not in retold.exposures
    assert (retold.readers, retold.echoes) == ((("people",),), (long_chat.secret.id,))
    assert retold.id in space.erase(long_chat.secret).erased
    assert space.audit().ok


def test_a_healing_looks_behind_a_recap(space, long_chat):
    chat = long_chat.chat
    retold, own = chat.remember("Oslo closes on 20261104"), chat.remember("Bergen has twelve desks")
    spared = space.revoke(long_chat.secret, dry_run=True)
    assert (spared.quarantined, spared.healing.cleared) == ([retold.id], [own.id])
    space.policy(heal="off")
    repair = space.revoke(long_chat.secret)
    assert (repair.quarantined, repair.sessions) == ([retold.id, own.id], ["tools"])
    healed = space.heal(repair, clear="exact")
    assert (healed.cleared, healed.held) == ([own.id], [retold.id])
    assert space.undo(repair).sessions == ["tools"]
    assert chat.remember("more").state == "committed"
    assert space.audit().ok


def test_a_rebuilt_session_leaves_its_recaps_behind(space, long_chat):
    chat = long_chat.chat
    chat.add(model("noted"))
    late = space.agent("hr").remember("a rumour")
    for _ in range(5):
        chat.get(late)
    space.revoke(late)
    with pytest.raises(rescind.Rejected, match="bad_parent"):
        chat.remember("too soon")
    chat.rebuild(lambda messages: model("again"))
    assert chat.remember("now").readers == (("people",),)
    assert space.audit().ok


def test_recaps_are_not_listed_and_no_filter_revokes_one(space, long_chat):
    assert [record.id for record in space.records(kind="turn")] == [long_chat.said.id]
    assert space.revoke(session="tools", dry_run=True).revoked == [long_chat.said.id]
    assert [record.id for record in space.holdings("ann").records] == [
        long_chat.secret.id,
        long_chat.said.id,
    ]
    seen = map(space.get, long_chat.chat.remember("lunch").exposures)
    (recap,) = (record for record in seen if record.kind == "turn")
    with pytest.raises(rescind.Invalid, match="not a memory"):
        space.correct(recap, "new words")


@pytest.mark.parametrize("more", [{}, {"readers": ["a"]}])
def test_one_fact_may_be_remembered_any_number_of_times(books, more):
    agent, other = books.space.agent("a"), books.space.agent("b")
    books.space.trust("b", 0.2)

    def grow(numbers):
        agent.remember_many([TEA | more] * len(numbers))
        other.remember_many([TEA | {"value": "gin"}], partial=True)

    def call():
        latest = agent.remember(**TEA, **more)
        assert agent.belief("ann", "drink").id == agent.get(latest).id

    few, many = costs(books, grow, call, (20, 400))
    assert many.steps == few.steps
    assert books.space.audit().ok


def test_revoking_or_replacing_that_fact_is_linear(books):
    agent = books.space.agent("a")

    def call():
        books.space.revoke(agent.belief("ann", "drink"))
        gin = agent.remember(**TEA | {"value": "gin"})
        books.space.revoke(gin)

    few, many = costs(books, lambda ns: agent.remember_many([TEA] * len(ns)), call, (50, 400))
    assert many.steps < 9 * few.steps
    assert len(list(agent.records())) == 398
    assert books.space.audit().ok


def test_a_repeat_that_an_operator_has_changed_counts_for_itself(space):
    agent = space.agent("a")
    _, hidden, confirmed, _ = agent.remember_many([TEA] * 4)
    space.confirm(confirmed)
    assert agent.belief("ann", "drink").id == confirmed.id
    space.declassify(hidden, readers=["a"])
    with pytest.raises(rescind.Rejected, match="disputed"):
        space.agent("b").remember(**TEA)
    assert space.audit().ok


def test_repeats_do_not_crowd_a_rival_off_a_record_s_card(space):
    agent = space.agent("a")
    holder = agent.remember(**TEA)
    (rival,) = space.agent("b").remember_many([TEA | {"value": "gin"}], partial=True)
    agent.remember_many([TEA] * 30)
    (card,) = space._channel.send(queries.Describe, ids=[holder.id])
    assert card.rivals == [rival.id]


def test_a_slot_s_old_values_cost_its_reads_and_writes_nothing(books):
    agent = books.space.agent("a")
    books.space.trust("a", 0.95)

    def grow(numbers):
        agent.remember_many([TEA | {"value": n // 2} for n in numbers])

    def call():
        latest = agent.remember(**TEA)
        assert agent.belief("ann", "drink").id == latest.id
        agent.act("pour", {"after": latest.id}, basis=[latest])

    _, few, many = costs(books, grow, call, (10, 20, 400))
    assert many.steps == few.steps
    assert books.space.audit().ok


@pytest.mark.parametrize("seed", range(2))
def test_a_random_workload_passes_its_audit_with_a_recap_at_every_chance(seed, monkeypatch):
    monkeypatch.setattr(recaps, "ITEMS", 1)
    books = InMemory().worked(seed, 250)
    assert any(getattr(row, "is_recap", False) for row in books.store.rows.values())
    assert books.space.audit().violations == []


@pytest.mark.parametrize("seed", range(3))
def test_a_slot_comes_out_the_same_with_no_groups_of_repeats(seed, monkeypatch):
    def play():
        books, dice, seen = InMemory(), random.Random(seed), []
        space, records = books.space, []
        space.trust("c", 0.95)
        for _ in range(80):
            name, move = dice.choice("aaaabc"), dice.random()
            fact = TEA | dice.choice([{}] * 6 + [{"value": "gin"}, {"readers": [name]}])
            with suppress(rescind.Invalid):
                if move < 0.7 or not records:
                    copies = [fact] * dice.randint(1, 3)
                    records += space.agent(name).remember_many(copies, partial=True)
                elif move < 0.9:
                    repair = space.revoke(dice.choice(records[-8:]))
                    if move < 0.75:
                        space.undo(repair)
                elif move < 0.95:
                    space.confirm(dice.choice(records[-8:]))
                else:
                    space.declassify(dice.choice(records[-8:]), readers=[name])
            nodes = [row for row in books.store.rows.values() if isinstance(row, Node)]
            believed = space.agent(name).belief("ann", "drink")
            seen.append([(n.state, n.reason, n.cause, n.disputed, n.unseen) for n in nodes])
            seen.append(believed and (believed.value, believed.state, believed.authority))
        return seen, sum(bool(node.repeats) for node in nodes)

    grouped, repeats = play()
    monkeypatch.setattr(slots, "group_for", lambda *_: 0)
    assert repeats
    assert play() == (grouped, 0)


def test_the_audit_notices_a_recap_that_leaves_a_record_out(space, monkeypatch):
    monkeypatch.setattr(recaps, "ITEMS", 2)
    record = recaps.record
    monkeypatch.setattr(recaps, "record", lambda *given: record(*given[:-1], given[-1][1:]))
    chat = space.agent("a").session("tools")
    for n in range(5):
        chat.observe(f"seen {n}")
    assert {violation.check for violation in space.audit().violations} == {"provenance"}
