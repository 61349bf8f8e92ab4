"""A worker on a real ledger."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import pytest

import rescind
from benchmarks.forgetting.conversing import system, user
from rescind_services.replay import Decoding, Worker, following
from rescind_services.replay.backend import SessionKey
from rescind_services.replay.engine import Engine
from tests.replay import tiny
from tests.replay.sessions import SECRET, converse, eventually, scripted

DECODING = Decoding(max_new_tokens=8, temperature=0.8, seed=3)


@pytest.fixture
def worker(ledger, tiny_model):
    with Worker(ledger, Engine(tiny_model), DECODING) as started:
        yield started


@pytest.fixture
def agent(space):
    return space.agent("support")


@pytest.fixture
def secret(agent):
    return agent.remember(SECRET)


@pytest.fixture
def live(worker, space, agent):
    def start(name, memory=None):
        chat = agent.session(name)
        return converse(chat, worker.model_for(space, chat), memory)

    return start


def cached(worker, space, chat):
    cache = worker.backend.cache(SessionKey(space.name, chat.id))
    return worker.backend.model.template.message(cache.tokens if cache else [], [])["content"]


def before_turn(worker, monkeypatch, number, happening):
    generate, made = worker.backend.generate, []

    def interrupted(request):
        made.append(request)
        if len(made) == number:
            happening()
        return generate(request)

    monkeypatch.setattr(worker.backend, "generate", interrupted)


def rebuilds(space):
    return sum(event.type == "session_rebuilt" for event in space.events())


@contextmanager
def followed(worker):
    stop, outcomes = threading.Event(), []
    feed = worker.ledger.subscribe("revocations", group="replay")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: outcomes.extend(following.follow(worker, feed, stop)))
        try:
            yield outcomes
        finally:
            stop.set()
        running.result()


def test_a_live_session_is_rebuilt_on_its_cache_and_certified(worker, space, live, secret):
    chat, twin = live("chat", secret), live("twin")
    assert chat.messages()[-1] != twin.messages()[-1]
    space.revoke(secret)
    [outcome] = worker.repair(space)
    assert chat.messages() == twin.messages()
    made = chat.info().rebuilt
    assert made == outcome.certificate
    assert (made.first_tainted_turn, made.turns_generated, made.mode) == (3, 2, "exact")
    assert made.tokens_reused > len("Be brief.Hello") and made.tokens_recomputed > 0
    assert "code" not in msgspec.json.encode(made).decode()
    assert worker.repair(space) == []


def test_one_revocation_repairs_every_layer(worker, space, agent, live, secret):
    chat = live("chat", secret)
    chat.compact(worker.model_for(space, chat))
    note = chat.remember("Her code is 4821", kind="summary")
    reader = space.agent("billing").session("reader")
    reader.get(note)
    reader.add(user("Pay her."))
    plan = {"id": "1", "function": {"name": "unlock", "arguments": '{"code": 4821}'}}
    reader.add({"role": "assistant", "content": None, "tool_calls": [plan]})
    fact = agent.remember("She lives in Oslo")
    profile = agent.remember("Oslo, 4821", kind="profile", parents=[fact, secret])

    space.revoke(secret)
    outcomes = worker.repair(space)
    assert {o.id for o in outcomes if not o.failure} == {chat.id, reader.id, note.id, profile.id}
    assert not space.pending()
    twin = live("twin")
    twin.compact(worker.model_for(space, twin))
    assert chat.window() == twin.window()
    assert "4821" not in str(reader.messages())
    assert agent.recall("4821") == []


def test_a_second_revocation_during_a_rebuild(worker, space, agent, live, secret, monkeypatch):
    chat, twin = live("chat", secret), live("twin")
    second = chat.add(user("My PIN is 9157."))
    chat.add(scripted([]))
    space.revoke(secret)
    before_turn(worker, monkeypatch, 3, lambda: space.revoke(second))
    worker.repair(space)
    assert chat.messages() == twin.messages()
    assert rebuilds(space) == 1
    assert "9157" not in cached(worker, space, chat)


def test_a_session_erased_during_its_rebuild_leaves_nothing(worker, space, agent, monkeypatch):
    chat = agent.session("chat", owner="mia")
    secret = agent.remember(SECRET, owner="mia")
    converse(chat, scripted, secret)
    space.revoke(secret)
    before_turn(worker, monkeypatch, 2, lambda: space.erase(owner="mia"))
    assert worker.repair(space) == []
    assert worker.backend.resident() == []


def test_a_session_that_is_too_long_holds_up_no_other(worker, space, agent, secret):
    converse(agent.session("long"), scripted, secret, ["why " * tiny.CONTEXT])
    short = converse(agent.session("short"), scripted, secret)
    space.revoke(secret)
    outcomes = {outcome.session: outcome for outcome in worker.repair(space)}
    assert not short.tainted and not outcomes["long"].retry
    [stuck] = space.pending().sessions
    assert stuck.name == "long" and "takes 2,048" in stuck.failure


def test_an_unforeseen_error_is_recorded_without_its_text(worker, space, live, secret, monkeypatch):
    live("chat", secret)
    space.revoke(secret)
    before_turn(worker, monkeypatch, 1, lambda: {}[SECRET])
    worker.repair(space)
    assert space.pending().sessions[0].failure == "the worker met KeyError; see its log"


@pytest.mark.parametrize("how", ["revoke", "erase", "erase after another worker's rebuild"])
def test_a_worker_that_does_not_rebuild_still_zeroes_its_cache(worker, space, live, secret, how):
    chat, other = live("chat", secret), live("other")
    untouched = cached(worker, space, other)
    assert "4821" in cached(worker, space, chat)
    cache = worker.backend.cache(SessionKey(space.name, chat.id))
    if "after" in how:
        space.revoke(secret)
        chat.rebuild()
    (space.revoke if how == "revoke" else space.erase)(secret)
    eventually(lambda: "4821" not in cached(worker, space, chat))
    assert "Hello" in cached(worker, space, chat)
    assert not any(buffer[:, :, len(cache.tokens) :].any() for buffer in cache.buffers())
    assert untouched.startswith(cached(worker, space, other)) and "sure" in untouched


def test_erasing_an_owner_drops_the_cache_of_their_session(worker, space, agent):
    chat = agent.session("chat", owner="mia")
    converse(chat, worker.model_for(space, chat))
    buffers = list(worker.backend.cache(SessionKey(space.name, chat.id)).buffers())
    space.erase(owner="mia")
    eventually(lambda: not worker.backend.resident())
    assert not any(buffer.any() for buffer in buffers)


def test_deleting_a_space_drops_its_caches_and_stops_no_follower(worker, ledger, space, live):
    live("chat")
    assert worker.backend.resident()
    ledger.delete_space(space.name)
    eventually(lambda: not worker.backend.resident())
    assert list(following._repairing(worker, space.name, set())) == []


def test_only_what_the_ledger_holds_stays_cached(worker, space, live):
    chat = live("chat")
    worker.model_for(space, chat)([*chat.window(), system(SECRET), user("Hm?")])
    assert "4821" not in cached(worker, space, chat)


def test_two_followers_commit_each_session_once(ledger, space, agent, secret, worker, tiny_model):
    chats = [converse(agent.session(f"chat-{n}"), scripted, secret) for n in range(12)]
    with (
        Worker(ledger, Engine(tiny_model), DECODING) as second,
        followed(worker) as ours,
        followed(second) as theirs,
    ):
        space.revoke(secret)
        eventually(lambda: not space.pending() and len(ours + theirs) >= len(chats))
    assert sorted(outcome.id for outcome in ours + theirs) == sorted(chat.id for chat in chats)
    assert rebuilds(space) == len(chats)


def test_a_follower_tries_again_only_what_may_pass(worker, space, agent, secret, monkeypatch):
    def outage():
        raise rescind.Unavailable("the model is restarting")

    monkeypatch.setattr(following, "RETRY_SECONDS", 0.01)
    long = converse(agent.session("long"), scripted, secret, ["why " * tiny.CONTEXT])
    other = agent.remember("The PIN is 9157.")
    short = converse(agent.session("short"), scripted, other)
    space.revoke(secret)
    with worker.ledger.subscribe("revocations", group="replay") as earlier_worker:
        assert earlier_worker.poll()
    with followed(worker) as outcomes:
        eventually(lambda: long.info().failure)
        before_turn(worker, monkeypatch, 1, outage)
        space.revoke(other)
        eventually(lambda: not short.tainted)
        space.revoke(space.session("long").turns()[-2])
        eventually(lambda: not long.tainted and len(outcomes) >= 4)
    assert [(outcome.session, bool(outcome.failure)) for outcome in outcomes] == [
        ("long", True),
        ("short", True),
        ("short", False),
        ("long", False),
    ]


def test_a_rebuild_shows_the_model_its_tools_on_a_warm_cache(
    ledger, space, agent, secret, worker, tiny_model
):
    tools = [{"type": "function", "function": {"name": "unlock"}}]
    with Worker(ledger, Engine(tiny_model), DECODING, tools=tools) as equipped:
        chat, twin, bare = map(agent.session, ("chat", "twin", "bare"))
        converse(chat, equipped.model_for(space, chat), secret)
        converse(twin, equipped.model_for(space, twin))
        converse(bare, worker.model_for(space, bare))
        space.revoke(secret)
        [outcome] = equipped.repair(space)
    assert chat.messages() == twin.messages() != bare.messages()
    assert outcome.certificate.tokens_reused > len(str(tools))


def test_a_session_whose_context_is_elsewhere_is_cleared_only_by_name(worker, space, agent, secret):
    thread = agent.session("thread")
    thread.get(secret)
    space.revoke(secret)
    worker.repair(space)
    assert thread.tainted and "not in the ledger" in thread.info().failure
    worker.repair(space, only=[thread.id])
    assert not thread.tainted
