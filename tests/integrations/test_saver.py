import operator
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import rescind
from rescind.langgraph import Saver, Store, _envelopes
from tests.erasure.residue import on_disk

CONFIG = {"configurable": {"thread_id": "t"}}
POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)
REQUIRED = ["put", "put_writes", "get_tuple", "list", "delete_thread"]


class State(TypedDict, total=False):
    read: str | None
    notes: Annotated[list, operator.add]


class DeltaState(TypedDict, total=False):
    read: str | None
    notes: Annotated[list, DeltaChannel(lambda held, new: sum(new, held or []))]


@pytest.fixture(scope="module")
def postgres():
    """The address of a server of these tests' own."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or pytest.skip("PostgreSQL")
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port, user = free.getsockname()[1], None if os.getuid() else "postgres"
        free.close()
        shutil.chown(folder, user or os.getuid())

        def control(*words):
            command = [programs[-1], "--silent", "-D", f"{folder}/data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True)

        control("init", "-o", "-U tests -A trust -E UTF8 --no-sync")
        control("start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"host=127.0.0.1 port={port} user=tests dbname=postgres"
        finally:
            control("stop", "-m", "immediate")


@pytest.fixture(params=["memory", "sqlite", POSTGRES])
def inner(request, tmp_path):
    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        yield SqliteSaver(sqlite3.connect(tmp_path / "checkpoints.db", check_same_thread=False))
    else:
        with PostgresSaver.from_conn_string(request.getfixturevalue("postgres")) as inner:
            inner.setup()
            inner.conn.execute("TRUNCATE checkpoints, checkpoint_blobs, checkpoint_writes")
            yield inner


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
    return graph.get_state(CONFIG).values.get("notes") or None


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
    elif kind == "sqlite":
        async with AsyncSqliteSaver.from_conn_string(":memory:") as inner:
            yield inner
    else:
        async with AsyncPostgresSaver.from_conn_string(kind) as inner:
            await inner.setup()
            yield inner


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["memory", "sqlite", POSTGRES])
async def test_it_passes_langgraphs_conformance_suite(request, space, tmp_path, kind):
    prunes = kind == "postgres"
    results = await conformance(space, tmp_path, request.getfixturevalue(kind) if prunes else kind)
    assert [failure for result in results.values() for failure in result.failures] == []
    assert [name for name, result in results.items() if result.passed] == REQUIRED + [
        "prune"
    ] * prunes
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


class Desk(MessagesState):
    ticket: str
    tags: list
    log: Annotated[list, operator.add]


def desk_of(space, inner, **options):
    """A graph with no agent in it, whose node reads an item and writes another."""

    def reply(state, runtime):
        fee = runtime.store.get(("fees",), "return")
        said = f"It is {fee.value['usd']} USD" if fee else "No fee"
        runtime.store.put(("replies",), "last", {"text": said})
        return {"messages": [("ai", said)], "log": ["replied"]}

    graph = StateGraph(Desk).add_node(reply).add_edge(START, "reply")
    return graph.compile(checkpointer=Saver(space, inner, **options), store=Store(space, **options))


def values(graph):
    state = graph.get_state(CONFIG).values
    return state | {"messages": [message.text for message in state.get("messages", ())]}


@pytest.mark.parametrize("clean_runs", [0, 1])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_what_callers_supplied_outlasts_a_revocation_and_the_graph_goes_on(
    space, inner, clean_runs, durability
):
    graph, store = desk_of(space, inner), Store(space)
    for _ in range(clean_runs):
        graph.invoke({"messages": ["Hello"], "ticket": "T-0"}, CONFIG)
    store.put(("fees",), "return", {"usd": 4821})
    for name in ("a", "b"):
        given = {"messages": [f"Fee {name}?"], "ticket": name, "tags": [name], "log": [name]}
        first = graph.invoke(given, CONFIG, durability=durability)["messages"][2 * clean_runs]
    graph.update_state(CONFIG, {"messages": [first.model_copy(update={"content": "Fee?"})]})

    space.revoke(store.record(("fees",), "return"))
    before = {"messages": ["Hello", "No fee"] * clean_runs, "log": ["replied"] * clean_runs}
    kept = {"messages": [*before["messages"], "Fee?", "Fee b?"], "log": [*before["log"], "a", "b"]}
    assert values(graph) == kept | {"ticket": "b", "tags": ["b"]}
    graph.update_state(CONFIG, {"ticket": "c"}, as_node="reply")
    assert values(graph) == kept | {"ticket": "c", "tags": ["b"]}

    for _ in range(2):
        store.put(("fees",), "return", {"usd": 5})
        assert graph.invoke({"messages": ["Now?"]}, CONFIG)["messages"][-1].text == "It is 5 USD"
        space.revoke(store.record(("fees",), "return"))
        kept["messages"].append("Now?")
        assert values(graph) == kept | {"ticket": "c", "tags": ["b"]}
    assert space.audit().ok


@pytest.mark.anyio
@pytest.mark.parametrize("awaited", [False, True])
async def test_what_was_supplied_is_kept_though_no_node_uses_the_ledger_itself(
    space, facts, awaited
):
    graph = graph_of(space, Saver(space, InMemorySaver()))
    for name in ("a", "b"):
        given = {"read": facts["cherry"].id, "notes": [name]}
        run = (graph.ainvoke if awaited else graph.invoke)(given, CONFIG, durability="exit")
        assert (await run if awaited else run)["notes"][-1] == "cherry"
    space.revoke(facts["cherry"])
    assert notes(graph) == ["a", "b"]


@pytest.mark.parametrize("inner", [POSTGRES], indirect=True)
def test_what_callers_supplied_outlasts_pruning(space, inner):
    graph, store = desk_of(space, inner), Store(space)
    store.put(("fees",), "return", {"usd": 4821})
    for name in "abc":
        given = {"messages": [f"Fee {name}?"], "ticket": name, "log": [name]}
        held = graph.invoke(given, CONFIG)["messages"]
        if name == "b":
            edited = held[0].model_copy(update={"content": "Fee?"})
            graph.update_state(CONFIG, {"messages": [edited, RemoveMessage(held[2].id)]})
        graph.checkpointer.prune(["t"])
        assert len(list(inner.list(CONFIG))) == 1
    space.revoke(store.record(("fees",), "return"))
    assert values(graph) == {"messages": ["Fee?", "Fee c?"], "ticket": "c", "log": list("abc")}
    assert graph.invoke({"messages": ["Now?"]}, CONFIG)["ticket"] == "c"


@pytest.mark.parametrize("inner", [POSTGRES], indirect=True)
def test_pruning_spares_the_checkpoint_that_a_thread_stands_on(space, inner, facts):
    graph = graph_of(space, saver := Saver(space, inner))
    for word in ("apricot", "cherry"):
        graph.invoke({"read": facts[word].id}, CONFIG)
    space.revoke(facts["cherry"])
    saver.prune(["t"])
    assert graph.invoke({"read": None}, CONFIG)["notes"] == ["apricot", "nothing"]
    saver.prune(["t"])
    assert len(list(inner.list(CONFIG))) == 1


def test_what_a_caller_took_from_a_read_goes_with_it(space, inner, facts):
    graph, fee = desk_of(space, inner), space.agent("kb").remember("The fee is 4821 USD")
    space.agent("assistant").session("t").get(fee)
    graph.invoke({"messages": ["Hello"], "ticket": "T-9", "tags": [4821]}, CONFIG)
    space.revoke(fee)
    assert values(graph) == {"messages": ["Hello"], "ticket": "T-9", "log": []}


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("text", ["555-0147", "T-9", "4821 USD"])
def test_an_export_and_an_erasure_of_a_text_reach_a_plain_graph(space, inner, text, durability):
    graph = desk_of(space, inner, owner="ann")
    graph.invoke({"messages": ["Hello"]}, CONFIG, durability=durability)
    Store(space).put(("fees",), "return", {"usd": 4821})
    given = {"messages": ["My phone is 555-0147"], "ticket": "T-9"}
    graph.invoke(given, CONFIG, durability=durability)
    keys = [record for record in space.holdings("ann").records if record.tool == "rescind.seal"]
    assert text in str([key.metadata for key in keys])

    space.erase(containing=text)
    assert text not in repr(list(graph.checkpointer.list(CONFIG))) + str(values(graph))
    assert text not in repr(space.holdings("ann"))
    assert values(graph)["messages"][:2] == ["Hello", "No fee"]
    assert graph.invoke({"messages": ["Go on"]}, CONFIG)["messages"][-2].text == "Go on"
    assert space.audit().ok


def test_a_text_is_found_at_the_far_end_of_a_long_value(space):
    graph = desk_of(space, InMemorySaver())
    graph.invoke({"messages": ["Hello"], "ticket": "word " * 300_000 + "555-0147"}, CONFIG)
    space.erase(containing="555-0147")
    assert "555-0147" not in str(values(graph))


@pytest.mark.parametrize("inner", [POSTGRES], indirect=True)
@pytest.mark.parametrize("as_released", [False, True])
def test_pruning_keeps_the_value_of_a_delta_channel(space, inner, facts, monkeypatch, as_released):
    graph = graph_of(space, saver := Saver(space, inner), DeltaState)
    with monkeypatch.context() as patch:
        if as_released:
            patch.setattr(
                _envelopes, "IN_THE_CLEAR", _envelopes.IN_THE_CLEAR - {_envelopes.COUNTERS}
            )
        for fact in facts.values():
            graph.invoke({"read": fact.id}, CONFIG)
    stored = len(list(saver.list(CONFIG)))
    saver.prune(["t"])
    assert notes(graph) == list(facts) and len(list(saver.list(CONFIG))) < stored
    space.revoke(facts["cherry"])
    assert "cherry" not in str(notes(graph))
