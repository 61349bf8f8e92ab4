"""A worker makes each session's turns as that session recorded."""

import pytest

from rescind_services.replay import Decoding, Hosted, Worker
from rescind_services.replay.engine import Engine
from tests.chats import asks, call, model, result, user
from tests.replay.providers import completion, listing, provider
from tests.replay.sessions import SECRET, converse, scripted

TOOLS = [{"name": "unlock", "input_schema": {"type": "object"}}]


@pytest.fixture
def agent(space):
    return space.agent("support")


def test_one_worker_makes_the_twins_of_two_different_agents(ledger, space, agent, tiny_model):
    setups = {
        "terse": {"instructions": "Be terse.", "decoding": {"max_tokens": 6}},
        "wild": {"tools": TOOLS, "decoding": {"max_output_tokens": 9, "temperature": 1, "seed": 4}},
    }
    secret = agent.remember(SECRET)
    with Worker(ledger, Engine(tiny_model)) as worker:

        def talk(name, setup, memory=None):
            chat = agent.session(name)
            chat.record_setup(tiny_model.name, **setup)
            return converse(chat, worker.model_for(space, chat), memory)

        chats = [talk(name, setup, secret) for name, setup in setups.items()]
        twins = [talk(f"{name} twin", setup).messages() for name, setup in setups.items()]
        space.revoke(secret)
        made = [outcome.certificate for outcome in worker.repair(space)]
    assert [chat.messages() for chat in chats] == twins and twins[0] != twins[1]
    assert [len(twin[-1]["content"]) for twin in twins] <= [6, 9]
    assert all(each.tokens_reused > 30 and each.cache == "zeroed" for each in made)


def test_a_session_waits_for_a_worker_that_has_its_model(ledger, space, agent, tiny_model):
    secret = agent.remember(SECRET)
    chat = converse(agent.session("chat"), scripted, secret)
    chat.record_setup("someone/else")
    space.revoke(secret)
    with Worker(ledger, Engine(tiny_model), Decoding(4)) as worker:
        worker.repair(space)
    assert "waits for a worker that has its model, someone/else" in chat.info().failure
    with Worker(ledger, Engine(tiny_model), Decoding(4), any_model=True) as worker:
        [outcome] = worker.repair(space)
    assert (outcome.certificate.model, outcome.certificate.cache) == (tiny_model.name, "not held")


def test_a_folder_is_the_model_that_its_path_ends_with(tiny_model):
    name = "/".join(tiny_model.name.split("/")[-2:])
    assert tiny_model.is_named(name) and not tiny_model.is_named(name[1:])


def test_each_turn_gets_the_setup_of_its_place_less_what_was_revoked(ledger, space, agent):
    def answer(asked):
        if asked.body is None:
            return listing("small", "large")
        if asked.body["model"] == "small":
            return completion(None, "tool_calls", tool_calls=[call("transfer")])
        return completion("Done.")

    chat = agent.session("chat")
    secret = chat.get(agent.remember(SECRET))
    chat.add(user("Refund me."))
    chat.record_setup("small", instructions=f"Triage.\n- {secret.text}")
    chat.add_many([asks(call("transfer")), result("ok")])
    chat.record_setup("large", instructions="Billing.")
    chat.add(model("Done, 4821."))
    chat.record_setup("small", instructions="Tomorrow's.")
    space.revoke(secret)
    with provider(answer) as server, Worker(ledger, Hosted(server.url, "any")) as worker:
        [outcome] = worker.repair(space)
    opened = [asked.body["messages"][0]["content"] for asked in server.seen if asked.body]
    assert (opened, outcome.certificate.model) == (["Triage.", "Billing."], "small, large")


def test_a_malformed_decoding_is_reported(ledger, space, agent, tiny_model):
    secret = agent.remember(SECRET)
    chat = converse(agent.session("chat"), scripted, secret)
    chat.record_setup(tiny_model.name, decoding={"temperature": "hot"})
    space.revoke(secret)
    with Worker(ledger, Engine(tiny_model)) as worker:
        worker.repair(space)
    assert "temperature" in chat.info().failure
