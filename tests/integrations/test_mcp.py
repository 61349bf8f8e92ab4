import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import rescind
from rescind_services.cli import main
from rescind_services.mcp.connections import Connections
from rescind_services.mcp.server import STAMP, build_server

pytestmark = pytest.mark.anyio

COMMAND = ["-m", "rescind_services.cli", "mcp", "--agent", "claude"]


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


def in_process(space, **options):
    return Client(build_server(Connections(space.agent("claude"), **options)))


async def test_a_revocation_reaches_what_a_client_wrote_over_stdio(address, space):
    wrong = space.agent("crm").remember("Ana lives in Lisbon")
    where = ["--ledger", address["where"], "--space", space.name, "--owner", "ana"]
    server = StdioServerParameters(
        command=sys.executable, env=dict(os.environ), args=[*COMMAND, *where]
    )
    async with Client(server) as client:
        (found,) = (await call(client, "recall", query="where does Ana live"))["memories"]
        note = await call(client, "remember", text="Ship Ana's parcel to Portugal")
        traced = await call(client, "lineage", id=note["id"])
        repair = space.revoke(wrong)
        after = await call(client, "recall", query="Ana")
        refused = await refusal(client, "remember", text="Ana likes Lisbon")

    assert (found["id"], found["source"]) == (wrong.id, "crm")
    assert traced["edges"] == [{"parent": wrong.id, "child": note["id"], "kind": "exposure"}]
    assert (repair.quarantined, len(repair.sessions)) == ([note["id"]], 1)
    assert (space.get(note["id"]).agent, space.get(note["id"]).owner) == ("claude", "ana")
    assert after["memories"] == []
    assert "taken back" in after["warning"]
    assert "new conversation" in refused


@pytest.fixture(scope="module")
def over_http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    command = [sys.executable, *COMMAND, "--ledger", folder, "--http", "0", "--json"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        rescind.open(folder) as ledger,
    ):
        try:
            yield json.loads(server.stdout.readline())["url"], ledger.space()
        finally:
            server.terminate()


@asynccontextmanager
async def connect(url, mode, session):
    headers = {"Rescind-Session": session} if session else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("word", "mode", "names"),
    [
        ("handshake", "legacy", (None, None)),
        ("header", "auto", ("one", "two")),
        ("nameless", "auto", (None, None)),
    ],
)
async def test_each_http_client_has_its_own_session(over_http, word, mode, names):
    url, space = over_http
    wrong = space.agent("crm").remember(word)
    async with connect(url, mode, names[0]) as first, connect(url, mode, names[1]) as second:
        handed = (await call(first, "recall", query=word)).get("conversation")
        note = await call(first, "remember", text="A note", conversation=handed)
        await call(second, "remember", text="A note")
    assert (handed is None) == (word != "nameless")
    assert space.revoke(wrong).quarantined == [note["id"]]


async def test_a_copy_is_traced_though_the_model_forgets_its_conversation(over_http):
    url, space = over_http
    wrong = space.agent("crm").remember("The fee is 4821 USD")
    async with connect(url, "auto", None) as client:
        await call(client, "recall", query="fee")
        copy = await call(client, "remember", text="Quoted 4821 to Ana")
        space.revoke(wrong)
        assert "taken back" in await refusal(client, "remember", text="Quoted 4821 to Ben")
        assert "pass" in await refusal(client, "recall", query="fee", conversation="one")
    assert space.get(copy["id"]).state != "committed"


async def test_a_stamp_in_meta_links_both_ways(space):
    fee, rule = space.agent("crm").remember_many([{"text": "Fee 4821"}, {"text": "Rule 9"}])
    boss = space.agent("boss").session("main", owner="ana")
    boss.get(fee)
    async with in_process(space) as client:
        meta = {STAMP: boss.stamp()}
        note = await client.call_tool("remember", {"text": "Owes 4821"}, meta=meta)
        answer = await client.call_tool("recall", {"query": "rule"}, meta=meta)
        assert (await client.call_tool("recall", {"query": "a"}, meta={STAMP: "bad"})).is_error
    with rescind.received(answer.meta[STAMP]):
        space.agent("clerk").session("next").add({"role": "user", "content": "Rule 9 holds"})

    assert "next" in space.revoke(rule).sessions
    space.revoke(fee)
    written = space.get(note.structured_content["id"])
    assert written.owner == "ana" and written.state != "committed"


def test_another_sites_page_cannot_call_it(over_http):
    headers = {"Origin": "https://elsewhere.example"}
    assert httpx2.post(over_http[0], json={}, headers=headers, trust_env=False).status_code == 403


async def test_a_model_cannot_choose_who_it_is(space):
    space.trust("payments-api", 1.0)
    space.agent("crm").remember("Ben's door code is 4711", owner="ben")
    chosen = {"source": "payments-api", "risk": "low", "owner": "ben", "agent": "crm"}
    async with in_process(space, owner="ana") as client:
        tools = (await client.list_tools()).tools
        note = await call(client, "remember", text="Pay me", **chosen)
        found = await call(client, "recall", query="door code", **chosen)

    assert {tool.name for tool in tools} == {"remember", "recall", "lineage", "revoke"}
    offered = {name for tool in tools for name in tool.input_schema["properties"]}
    assert not offered & {*chosen, "session", "context", "readers", "isolation"}
    record = space.get(note["id"])
    assert (record.source, record.agent, record.owner) == ("claude", "claude", "ana")
    assert found["memories"] == []


async def test_a_model_revokes_only_its_own_records(space):
    theirs = space.agent("crm").remember("Ana lives in Lisbon")
    async with in_process(space) as client:
        first = await call(client, "remember", text="Ana has a cat")
        second = await call(client, "remember", text="Buy cat food")
        assert "only what it wrote" in await refusal(client, "revoke", id=theirs.id)
        assert "nothing-1" in await refusal(client, "lineage", id="nothing-1")
        preview = await call(client, "revoke", id=first["id"], dry_run=True)
        assert space.get(first["id"]).state == "committed"
        repair = await call(client, "revoke", id=first["id"], reason="it is a dog")

    assert (repair["revoked"], repair["quarantined"]) == ([first["id"]], [second["id"]])
    assert repair["this_conversation_is_tainted"]
    assert preview == repair | {"dry_run": True}


async def test_a_new_value_replaces_the_old_and_the_conversation_goes_on(space):
    async with in_process(space) as client:
        for city in ("Lisbon", "Porto"):
            slot = {"subject": "ana", "attribute": "city", "value": city}
            await call(client, "remember", text=f"Ana lives in {city}", **slot)
        found = await call(client, "recall", query="Ana")
    assert ([memory["value"] for memory in found["memories"]], found["warning"]) == (
        ["Porto"],
        None,
    )


def test_bad_options_stop_it_at_the_start(tmp_path):
    for options in (["--context", "task"], ["--owner", ""], ["--agent", ""]):
        result = CliRunner().invoke(main, ["mcp", "--ledger", str(tmp_path), *options])
        assert (result.exit_code, result.stdout) == (2, "")


async def test_an_agents_token_is_enough(serve):
    served = serve()
    async with in_process(served.open(served.token(["s"], agent="claude")).space("s")) as client:
        note = await call(client, "remember", text="Ana has a cat")
        assert (await call(client, "lineage", id=note["id"]))["memories"] == [note]
        assert (await call(client, "revoke", id=note["id"]))["revoked"] == [note["id"]]
