"""What a worker takes up, in which order, and what it asks a hosted model."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rescind_services.replay import Hosted, Worker, claims, following
from rescind_services.replay.refusals import reason
from tests.chats import asks, call, model, user
from tests.contract.test_rebuilding_teams import Team, billing, lead, said
from tests.replay import standins
from tests.replay.providers import claude, completion, listing, output_text, provider, response
from tests.replay.standins import TOOL


def tainted(space, name, **setup):
    chat = space.agent("desk").session(name)
    if setup:
        chat.record_setup("m", **setup)
    space.revoke(chat.add_many([user("Code 4821"), user(name), model("4821")])[0])
    return chat


@contextmanager
def serving(ledger, answer, batch=4, **options):
    with (
        provider(answer) as server,
        Worker(ledger, Hosted(server.url, "m", batch=batch, **options)) as worker,
    ):
        yield worker, server.seen


@pytest.fixture
def hanging():
    """A model that never answers the session called "stuck"."""

    def answer(asked):
        if "stuck" in str(asked.body):
            answer.asked.set()
            answer.freed.wait(60)
        return completion("Hi.")

    answer.asked, answer.freed = threading.Event(), threading.Event()
    with provider(answer) as server:
        server.asked, server.free = answer.asked, answer.freed.set
        yield server
        server.free()


def test_a_request_that_hangs_holds_up_no_other_session_or_space(ledger, space, hanging):
    tainted(space, "stuck")
    with Worker(ledger, Hosted(hanging.url, "m")) as worker, ThreadPoolExecutor(1) as pool:
        stop, feed = threading.Event(), ledger.subscribe("revocations")
        outcomes = following.follow(worker, feed, stop)
        first = pool.submit(next, outcomes)
        try:
            assert hanging.asked.wait(30)
            tainted(space, "near"), tainted(ledger.space("other"), "far")
            done = [first.result(30), pool.submit(next, outcomes).result(30)]
        finally:
            stop.set()
    assert {outcome.session for outcome in done if outcome.certificate} == {"near", "far"}


def test_a_request_times_out_and_is_tried_again_later(ledger, space, hanging):
    chat = tainted(space, "stuck")
    with Worker(ledger, Hosted(hanging.url, "m", timeout=0.05)) as worker:
        assert [outcome.retry for outcome in worker.repair(space)] == [True]
    assert chat.tainted


def test_a_worker_stops_without_waiting_for_its_model_and_gives_up_its_claim(
    address, ledger, space, hanging
):
    tainted(space, "stuck")
    options = ["--all-spaces", "--follow", "--model", "m", "--endpoint", hanging.url]
    command = ["-m", "rescind_services.cli", "replay", "--ledger", address["where"], *options]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
        try:
            assert hanging.asked.wait(50)
            process.send_signal(signal.SIGTERM)
            assert process.wait(20) == 0
        finally:
            process.kill()
    with serving(ledger, lambda asked: completion("Hi.")) as (worker, _):
        assert worker.repair(space)[0].certificate


def test_two_workers_do_not_pay_for_one_rebuild(ledger, space, hanging, monkeypatch):
    monkeypatch.setattr(claims, "LEASE_SECONDS", 1.5)
    tainted(space, "stuck")
    with (
        Worker(ledger, Hosted(hanging.url, "m")) as first,
        Worker(ledger, Hosted(hanging.url, "m")) as second,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(first.repair, space)
        assert hanging.asked.wait(30)
        time.sleep(1.6)  # Only a renewal keeps the claim that long.
        assert [outcome.elsewhere for outcome in second.repair(space)] == [True]
        hanging.free()
        assert running.result()[0].certificate and len(hanging.seen) == 1


def test_the_claim_of_a_worker_that_died_lapses(ledger, space, let_pass):
    dead = claims.Claims()
    dead.take(space, tainted(space, "chat").id)
    dead._stop.set()
    with serving(ledger, lambda asked: completion("Hi.")) as (worker, _):
        assert worker.repair(space)[0].elsewhere
        let_pass(claims.LEASE_SECONDS)
        assert worker.repair(space)[0].certificate


def test_the_most_recently_active_session_goes_first(ledger, space):
    chats = {name: tainted(space, name) for name in "abc"}
    chats["b"].add(user("Still there?"))
    with serving(ledger, lambda asked: completion("Hi."), batch=1) as (worker, _):
        assert [outcome.session for outcome in worker.repair(space)] == ["b", "c", "a"]


def team_model(asked):
    if asked.body is None:
        return listing("m")
    rules, *prompt = asked.body["messages"]
    return completion(**{"lead": lead, "billing": billing}[rules["content"]](prompt))


@pytest.mark.parametrize("batch", [1, 4])
def test_a_team_is_rebuilt_sender_first_and_no_turn_is_paid_for_twice(ledger, space, batch):
    team = Team(space, ["job A", "job B"])
    team.boss.record_setup("m", instructions="lead")
    team.helper.record_setup("m", instructions="billing")
    space.revoke(team.fact)
    with serving(ledger, team_model, batch) as (worker, seen):
        outcomes = worker.repair(space)
    assert sorted((o.session, o.failure) for o in outcomes) == [("boss", None), ("helper", None)]
    assert said(team.boss)[-1].startswith("They say: Charge of unknown")
    assert len(seen) == 8 and team.charged == ["40", "40"] and space.audit().ok


@pytest.mark.parametrize(("setup", "waits"), [({"private": True}, False), ({}, True)])
def test_a_session_waits_for_a_sender_only_if_some_worker_may_rebuild_that(
    ledger, space, setup, waits
):
    team = Team(space)
    team.boss.record_setup("m", instructions="lead")
    team.helper.record_setup("m" if setup else "another", **setup)
    space.revoke(team.fact)
    with serving(ledger, team_model, 1) as (worker, seen):
        worker.repair(space)
        assert team.helper.tainted and team.boss.tainted == waits
        worker.repair(space, only=[team.boss.id])
    assert "withdrawn" in said(team.boss)[1] and "charge" not in str(seen)


def test_the_model_is_shown_no_more_than_it_first_was(ledger, space):
    for name, setup in {"window": {}, "setup": {"shown": 1}}.items():
        chat = space.agent("desk").session(name)
        chat.record_setup("m", **setup)
        chat.add_many([user("Long ago"), model("Yes."), user("Now")])
        fact = chat.get(chat.agent.remember("Code 4821"))
        if not setup:
            chat.window(1)
        chat.add(model("4821"))
        space.revoke(fact)
    tainted(space, "private", private=True)
    with serving(ledger, lambda asked: completion("Hi.")) as (worker, seen):
        worker.repair(space)
    assert [asked.body["messages"] for asked in seen] == [[user("Now")]] * 2
    assert [session.name for session in space.pending().sessions] == ["private"]


SCHEMA = {"type": "object"}
FORM = {"name": "answer", "schema": SCHEMA, "strict": True}
SENT = {
    "chat": {
        "reasoning_effort": "high",
        "response_format": {"type": "json_schema", "json_schema": FORM},
        "tool_choice": {"type": "function", "function": {"name": "look"}},
    },
    "responses": {
        "reasoning": {"effort": "high"},
        "text": {"format": {"type": "json_schema", **FORM}},
        "tool_choice": {"type": "function", "name": "look"},
    },
    "anthropic": {
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "tool_choice": {"type": "tool", "name": "look"},
    },
}


@pytest.mark.parametrize("api", SENT)
def test_it_asks_through_the_agents_api_with_the_agents_settings(ledger, space, api):
    decoding = {"reasoning": {"effort": "high"}, "tool_choice": "look"}
    chat = space.agent("desk").session("chat")
    chat.record_setup("m", tools=[TOOL], decoding=decoding, output=FORM, api=api)
    private = {"id": "__fake_id__", "provider_data": {"model": "m"}}
    chat.add_many([user("Hi"), output_text("Hello") | private])
    tainted(space, "chat")
    answer = response(output_text("A")) | completion("A") | claude({"type": "text", "text": "A"})
    kind = "anthropic" if api == "anthropic" else "openai"
    with serving(ledger, lambda asked: answer, api=kind) as (worker, seen):
        assert worker.repair(space)[0].certificate
    assert {name: seen[0].body.get(name) for name in SENT[api]} == SENT[api]
    assert "fake" not in str(seen) and "provider_data" not in str(seen)


def test_a_model_that_takes_tools_only_on_responses_is_asked_there(ledger, space):
    chat = space.agent("desk").session("chat")
    chat.record_setup("m", tools=[TOOL])
    chat.add_many([user("Look"), asks(call("look")), {"role": "tool", "tool_call_id": "c1"}])
    tainted(space, "chat"), tainted(space, "other", tools=[TOOL])
    with serving(ledger, standins.GPT(), 1, api="openai") as (worker, seen):
        assert all(outcome.certificate for outcome in worker.repair(space))
    assert [asked.path for asked in seen] == ["/v1/chat/completions", *["/v1/responses"] * 2]
    assert chat.messages()[-1].keys() == {"role", "content"}


def test_thinking_is_not_kept_where_the_worker_leaves_out_a_providers_tool(ledger, space):
    chat = tainted(space, "chat", tools=[{"type": "web_search_20260209"}], api="anthropic")
    with serving(ledger, standins.Claude(), api="anthropic") as (worker, _):
        assert worker.repair(space)[0].certificate
    assert "thinking" not in repr(chat.messages())


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (
            '{"error": {"message": "messages.3.content.0: The block is bound to a different '
            'conversation"}}',
            "messages.3.content.0: The block is bound to a different conversation",
        ),
        (
            '[{"error": {"message": "Invalid value \'kim@shop.example, code 4821\' for role"}}]',
            "Invalid value … code … for role",
        ),
        ("prompt is too long: 210000 tokens", "prompt is too long: 210000 tokens"),
        ("Ann Müller 555-0147", ""),
        ("[" * 100_000, ""),
    ],
    ids=range(5),
)
def test_a_refusal_is_told_without_content(body, told):
    assert reason(body) == told
