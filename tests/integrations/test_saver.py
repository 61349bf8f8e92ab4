import operator
import sqlite3
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import rescind
from rescind.langgraph import Saver
from tests.erasure.residue import on_disk

CONFIG = {"configurable": {"thread_id": "t"}}
REQUIRED = ["put", "put_writes", "get_tuple", "list", "delete_thread"]


class State(TypedDict, total=False):
    read: str | None
    notes: Annotated[list, operator.add]


class DeltaState(TypedDict, total=False):
    read: str | None
    notes: Annotated[list, DeltaChannel(lambda held, new: sum(new, held or []))]


@pytest.fixture(params=["memory", "sqlite"])
def inner(request, tmp_path):
    if request.param == "memory":
        return InMemorySaver()
    return SqliteSaver(sqlite3.connect(tmp_path / "checkpoints.db", check_same_thread=False))


@pytest.fixture
def facts(space):
    return {
        word: space.agent("writer").remember(word) for word in ("apricot", "bilberry", "cherry")
    }


def graph_of(space, saver, state=State, then=lambda state: None):
    """Its first node notes the record that the input names."""

    def read(state):
        chat = space.agent("assistant").session("t")
        return {"notes": [chat.get(state["read"]).text if state["read"] else "nothing"]}

    graph = StateGraph(state).add_sequence([("read", read), ("then", then)]).add_edge(START, "read")
    return graph.compile(checkpointer=saver)


def notes(graph):
    return graph.get_state(CONFIG).values.get("notes")


async def conformance(space, tmp_path, kind, saver=Saver):
    @checkpointer_test(name=kind)
    async def made():
        async with opened(kind, tmp_path) as inner:
            yield saver(space, inner)

    return (await validate(made)).results


@asynccontextmanager
async def opened(kind, tmp_path):
    if kind == "memory":
        yield InMemorySaver()
    else:
        async with AsyncSqliteSaver.from_conn_string(":memory:") as inner:
            yield inner


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["memory", "sqlite"])
async def test_it_passes_langgraphs_conformance_suite(space, tmp_path, kind):
    results = await conformance(space, tmp_path, kind)
    assert [failure for result in results.values() for failure in result.failures] == []
    assert [name for name, result in results.items() if result.passed] == REQUIRED
    assert space.audit().ok


@pytest.mark.anyio
async def test_the_suite_catches_a_saver_that_drops_writes(space, tmp_path):
    class Forgetful(Saver):
        async def aput_writes(self, *arguments, **options):
            pass

    assert not (await conformance(space, tmp_path, "memory", Forgetful))["put_writes"].passed


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("state", [State, DeltaState])
def test_a_thread_goes_back_to_its_last_clean_run(space, inner, facts, state, durability):
    graph = graph_of(space, Saver(space, inner), state)
    for fact in facts.values():
        graph.invoke({"read": fact.id}, CONFIG, durability=durability)
    latest = graph.get_state(CONFIG).config

    repair = space.revoke(facts["bilberry"])

    assert (repair.sessions, repair.quarantined) == (["t"], [])
    assert (notes(graph), graph.get_state(CONFIG).next) == (["apricot"], ())
    assert "bilberry" not in repr(list(graph.checkpointer.list(CONFIG)))
    assert len(list(graph.get_state_history(CONFIG, limit=1))) == 1
    with pytest.raises(rescind.NotFound, match="taken back"):
        graph.get_state(latest)
    for _ in range(2):
        graph.invoke({"read": None}, CONFIG, durability=durability)
    assert notes(graph_of(space, Saver(space, inner), state)) == ["apricot", "nothing", "nothing"]
    assert space.audit().ok


def test_what_a_run_holds_stays_withheld_whoever_looks_or_rebuilds(space, inner, facts):
    def meanwhile(state):
        space.revoke(facts["apricot"])
        assert notes(graph) is None
        space.session("t").rebuild()
        return {"notes": state["notes"]}

    graph = graph_of(space, Saver(space, inner), then=meanwhile)
    graph.invoke({"read": facts["apricot"].id}, CONFIG, durability="sync")
    assert notes(graph) is None
    assert "apricot" not in repr(list(graph.checkpointer.list(CONFIG)))


def test_an_erasure_destroys_the_keys_that_it_reaches(space, inner, facts):
    graph = graph_of(space, Saver(space, inner))
    for fact in facts.values():
        graph.invoke({"read": fact.id}, CONFIG, durability="sync")
    receipt = space.erase(facts["bilberry"])

    keys = [key for key in space.records(kind="action") if key.id in receipt.erased]
    assert keys and not any(key.result for key in keys)
    assert notes(graph) == ["apricot"]


def test_a_run_that_outlives_its_erasure_stores_nothing_more(space, inner):
    def erased(state):
        space.erase(owner="ann")
        return {"notes": ["apricot"]}

    graph = graph_of(space, Saver(space, inner, owner="ann"), then=erased)
    with pytest.raises(rescind.NotFound):
        graph.invoke({"read": None}, CONFIG, durability="sync")
    assert (notes(graph), list(space.sessions())) == (None, [])


def test_nothing_of_a_thread_is_stored_in_the_clear(space, tmp_path, facts):
    wanted = {"state": [b"apricot"], "config": [b"ann-quill"]}
    config = {"configurable": {"thread_id": "t", "user": "ann-quill"}}
    for name, wrap, found in [("a", Saver, set()), ("b", lambda _, inner: inner, set(wanted))]:
        (folder := tmp_path / name).mkdir()
        with SqliteSaver.from_conn_string(folder / "checkpoints.db") as inner:
            graph = graph_of(space, wrap(space, inner))
            graph.invoke({"read": facts["apricot"].id}, config)
            assert len(list(graph.get_state_history(CONFIG, filter={"user": "ann-quill"}))) == 4
            assert on_disk(folder, wanted) == found


def test_a_thread_from_before_it_was_wrapped_goes_on(space, inner, facts):
    def ask(state):
        return {"notes": [interrupt("Which?")]}

    graph_of(space, inner, then=ask).invoke({"read": None}, CONFIG)
    graph = graph_of(space, Saver(space, inner), then=ask)
    assert graph.get_state(CONFIG).interrupts[0].value == "Which?"
    graph.invoke(Command(resume="this"), CONFIG)
    graph.invoke({"read": facts["apricot"].id}, CONFIG)
    assert graph.invoke(Command(resume="that"), CONFIG)["notes"][1:] == ["this", "apricot", "that"]

    space.revoke(facts["apricot"])
    assert notes(graph) == ["nothing", "this"]


def test_an_erasure_does_not_fall_back_on_what_was_never_sealed(space, inner):
    space.agent("assistant").session("t", owner="ann")
    graph_of(space, inner).invoke({"read": None}, CONFIG)
    graph = graph_of(space, Saver(space, inner, owner="ann"))
    assert graph.invoke({"read": None}, CONFIG)["notes"] == ["nothing", "nothing"]
    space.erase(owner="ann")
    assert notes(graph) is None


def test_subgraphs_and_time_travel_work(space, inner, facts):
    graph = graph_of(space, Saver(space, inner), then=graph_of(space, None))
    graph.invoke({"read": facts["apricot"].id}, CONFIG)
    before = next(s for s in graph.get_state_history(CONFIG) if s.next == ("read",))
    fork = graph.update_state(before.config, {"read": facts["cherry"].id})
    assert set(graph.invoke(None, fork)["notes"]) == {"cherry"}
    space.revoke(facts["cherry"])
    assert "cherry" not in repr(list(graph.checkpointer.list(None)))


def test_deleting_a_thread_ends_its_taint_and_opens_no_session(space, inner, facts):
    graph = graph_of(space, saver := Saver(space, inner))
    graph.invoke({"read": facts["apricot"].id}, CONFIG)
    space.revoke(facts["apricot"])
    saver.delete_thread("t")
    saver.delete_thread("never used")
    assert [(info.name, info.tainted) for info in space.sessions()] == [("t", False)]
    graph.invoke({"read": None}, CONFIG)
    assert notes(graph) == ["nothing"]


def test_the_wrong_ledger_or_damage_is_named_and_never_an_empty_thread(ledger, space):
    inner = InMemorySaver()
    graph_of(space, Saver(space, inner)).invoke({"read": None}, CONFIG)
    for wrong in (Saver(ledger.space("other"), inner), Saver(space, inner, agent="other")):
        with pytest.raises(rescind.NotFound, match="saved with"):
            wrong.get_tuple(CONFIG)
    for place, (kind, data) in inner.blobs.items():
        inner.blobs[place] = kind, data[:-1] + bytes(byte ^ 1 for byte in data[-1:])
    with pytest.raises(rescind.Corrupt, match="checkpoint"):
        Saver(space, inner).get_tuple(CONFIG)
    with pytest.raises(rescind.Invalid, match="give a checkpointer"):
        Saver(space, SqliteSaver.from_conn_string(":memory:"))


def test_no_other_action_passes_for_a_key(space):
    space.tool("rescind.seal", effect="read")
    agent = space.agent("assistant")
    action = agent.act("rescind.seal", {"session": 1}, run=lambda session: "00" * 32)
    with pytest.raises(rescind.NotFound):
        agent.open_seals([action.id])


def test_healing_gives_back_only_the_checkpoints_whose_reads_it_cleared(space, inner, facts):
    writer = space.agent("writer").session("writing")
    writer.get(facts["bilberry"])
    innocent = writer.remember("The shop opens at nine")
    graph = graph_of(space, Saver(space, inner))
    for fact in (innocent, facts["bilberry"]):
        graph.invoke({"read": fact.id}, CONFIG)
    repair = space.revoke(facts["bilberry"])
    assert notes(graph) is None

    assert innocent.id in space.heal(repair, clear="unrelated").cleared
    assert notes(graph) == [innocent.text]
    assert "bilberry" not in repr(list(graph.checkpointer.list(CONFIG)))
    assert space.audit().ok


def test_no_erasure_of_a_text_takes_a_key_by_chance(space, inner):
    graph = graph_of(space, Saver(space, inner))
    graph.invoke({"read": None}, CONFIG)
    key = next(space.records(kind="action"))
    assert [space.erase(containing=text).erased for text in (key.result[:4], "inputs")] == [[], []]
    assert notes(graph) == ["nothing"]
