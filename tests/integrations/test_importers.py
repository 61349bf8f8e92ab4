"""samples/mem0.json is what `get_all` of mem0 2.2.1 returned for three memories.

samples/adk.json is a session that google-adk 2.17.1 saved after a run with a scripted model.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from langgraph.store.memory import InMemoryStore

from rescind.langgraph import Store
from rescind_services.cli import main

SAMPLES = Path(__file__).parent / "samples"
MEMORIES = json.loads((SAMPLES / "mem0.json").read_text())["results"]


@pytest.fixture
def load(address, space, tmp_path):
    def run(given, *options):
        path = given if isinstance(given, Path) else tmp_path / "given.json"
        if path is not given:
            path.write_text(json.dumps(given))
        where = ["--ledger", address["where"], "--space", space.name, "--json"]
        return CliRunner().invoke(main, ["import", str(path), *where, *options])

    return run


def added(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["records"]


def test_mem0s_memories_keep_their_owner_metadata_and_expiry(space, load):
    assert added(load(SAMPLES / "mem0.json")) == 3
    agent = space.agent("any")
    (found,) = agent.recall("peanuts", owner="ana", where={"topic": "diet"})
    assert found.metadata["mem0"]["id"] == MEMORIES[1]["id"]
    assert agent.recall("peanuts", owner="ben") == []
    assert agent.recall("pass", owner="ana")[0].valid_until == datetime(2100, 1, 1, tzinfo=UTC)


def test_a_second_import_adds_only_what_changed(space, load):
    load(MEMORIES)
    space.erase(containing="peanuts")
    assert added(load({"results": MEMORIES})) == 0

    moved = MEMORIES[2] | {"memory": "Prefers a bar"}
    lapsed = {"id": "x", "memory": "Prefers nothing", "expiration_date": "2020-01-01"}
    result = load([MEMORIES[1], moved, lapsed])
    assert (added(result), "1 that had expired" in result.stderr) == (1, True)
    found = space.agent("any").recall("prefers peanuts", owner="ana")
    assert [record.text for record in found] == ["Prefers a bar"]


def test_a_langgraph_store_goes_on_where_it_stopped(space, load):
    old, store = InMemoryStore(), Store(space)
    for n in range(3):
        old.put(("users", f"u{n}"), "profile", {"n": n, "likes": ["tea"]})
    items = [item.dict() for item in old.search((), limit=100)]
    assert added(load({"items": items})) == 3
    assert [store.get(i.namespace, i.key).value for i in old.search(())] == [
        item["value"] for item in items
    ]

    store.put(("users", "u0"), "profile", {"n": 9})
    store.delete(("users", "u1"), "profile")
    assert added(load(items)) == 0
    assert [item.value["n"] for item in store.search(("users",), query="tea")] == [2, 9]


def test_the_file_of_a_sqlite_store(space, load, tmp_path):
    path = tmp_path / "a store?.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE other (n)")
        assert "not the file of a LangGraph store" in load(path).stderr
        database.executescript((SAMPLES / "sqlite_store.sql").read_text())
    assert added(load(path)) == 2
    assert Store(space).get(("users", "ana"), "diet").value == {"text": "no peanuts"}
    assert Store(space).record(("users", "ana"), "trip").valid_until.year > 2100


ITEM = {"namespace": ["a"], "key": "k", "value": {"n": 1}}


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([MEMORIES[0], {"id": "x", "memory": None}], "text in 'memory'"),
        ([MEMORIES[0], MEMORIES[1] | {"expiration_date": "1/2/2030"}], "not a date"),
        ([MEMORIES[0], MEMORIES[1] | {"memory": "x" * 2**20}], "may hold"),
        ([MEMORIES[0], MEMORIES[1] | {"memory": "\ud800"}], "surrogate"),
        ([MEMORIES[0], MEMORIES[1] | {"user_id": "ben"}], "give it to another"),
        ([ITEM, ITEM | {"namespace": ["a.b"]}], "without periods"),
        ([ITEM, ITEM | {"value": {"n": float("nan")}}], "JSON cannot express"),
    ],
)
def test_one_bad_entry_stores_nothing(space, load, entries, cause):
    result = load(entries, "--owner", "ana")
    assert result.exit_code == 2
    assert "entry 2" in result.stderr
    assert cause in result.stderr
    assert list(space.records()) == []


def texts(space):
    return [record.text for record in space.records()]


def test_an_empty_entry_and_what_stands_beside_the_memories_are_named(space, load):
    given = {"results": [*MEMORIES, {"id": "x", "memory": " "}], "relations": [{"source": "a"}]}
    assert added(result := load(given)) == 3
    assert "with no text (1)" in result.stderr and "'relations'" in result.stderr


def test_the_mcp_servers_graph_becomes_one_memory_for_each_statement(space, load):
    assert added(load(SAMPLES / "memory.jsonl")) == 4
    assert texts(space) == [
        "Zoë Hart (person): Is allergic to peanuts",
        "Zoë Hart (person): Prefers morning calls",
        "Kiln Ltd (company)",
        "Zoë Hart works at Kiln Ltd",
    ]
    *entities, relation = map(json.loads, (SAMPLES / "memory.jsonl").read_bytes().splitlines())
    assert added(load({"entities": entities, "relations": [relation | {"to": "Forge"}]})) == 1
    assert load([relation, {"name": "Bo"}]).exit_code == 2


def test_notes_in_markdown_keep_the_headings_and_lines_that_lead_into_them(space, load, tmp_path):
    assert added(load(SAMPLES / "MEMORY.md")) == 6
    assert texts(space) == [
        "name: kiln",
        "Kiln: Zoë runs the shop.",
        "Kiln > Deploys: Never on: Fridays",
        "Kiln > Deploys: Never on: holidays,\n  - except for fixes",
        "Kiln > Deploys: Build with: ```sh\n# not a heading\nmake\n```",
        "Kiln: Ask before deleting",
    ]
    text = (SAMPLES / "MEMORY.md").read_text("utf-8")
    (saved := tmp_path / "MEMORY.md").write_text(text, "utf-16", newline="\r\n")
    assert added(load(saved)) == 0


def test_an_adk_session_keeps_its_user_agents_and_actions(space, load):
    result = load(SAMPLES / "adk.json")
    assert result.exit_code == 0 and "'state'" in result.stderr
    chat = space.session("lamp")
    assert (chat.owner, chat.turns()[-1].text) == ("odile", "The lamp is refunded")
    (refund,) = space.records(tool="refund", kind="action")
    assert (refund.arguments, refund.outcome, refund.agent) == ({"order": 17}, "done", "billing")
    assert load(SAMPLES / "adk.json", "--owner", "bo").exit_code == 2


@pytest.mark.parametrize("wrapped", [False, True])
def test_what_stands_beside_a_conversation_is_read_or_named(space, load, wrapped):
    agent = {"id": "a", "system_prompt": "Be kind", "messages": [{"role": "user", "content": "Hi"}]}
    blocks = {"blocks": [{"label": "human", "value": "Kim is allergic to peanuts."}], "version": 2}
    result = load(({"agents": [agent]} if wrapped else agent) | blocks)
    assert result.stderr.partition("Left out: ")[2] == "the field 'blocks' (1).\n"
    assert texts(space) == ["Be kind", "Hi"]
