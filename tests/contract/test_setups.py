"""A session's record of how its turns were made."""

import datetime

import pytest

import rescind
from rescind.prompt import render
from rescind_streams.rules.context.timeline import Timeline
from tests.chats import asks, call, model, result, user

TOOLS = [{"name": "unlock", "input_schema": {"type": "object"}}]


@pytest.fixture
def chat(space):
    return space.agent("support").session("chat", owner="mia")


def test_a_setup_comes_back_as_given_and_a_repeat_writes_nothing(space, chat):
    def record():
        decoding = {"temperature": 0.5, "top_p": None}
        chat.record_setup("m", instructions="Be\n\nbrief.\n", tools=TOOLS, decoding=decoding)

    record()
    written = len(list(space.events()))
    record()
    assert len(list(space.events())) == written
    [setup] = space.session("chat").setups()
    assert (setup.model, setup.instructions, setup.tools) == ("m", "Be\n\nbrief.\n", TOOLS)
    assert setup.decoding == {"temperature": 0.5}
    assert abs(setup.date - datetime.datetime.now(datetime.UTC).date()).days <= 1
    assert not space.audit().violations


def test_each_setup_keeps_its_place_through_a_rebuild(space, chat):
    wrong = chat.add(user("My code is 4821."))
    chat.add(user("Refund me."))
    chat.record_setup("triage")
    chat.add_many([asks(call("transfer")), result("ok")])
    chat.record_setup("billing")
    chat.add(model("Done."))
    chat.record_setup("triage")
    assert [(s.inputs, s.results) for s in chat.setups()] == [(2, 0), (2, 1), (2, None)]
    space.revoke(wrong)
    chat.rebuild(lambda messages: model("No."))
    assert [(s.inputs, s.results) for s in chat.setups()] == [(1, 0), (1, 1), (1, None)]


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("shown", [render, lambda found: "\n".join(f"- {r.text}" for r in found)])
def test_a_memory_quoted_in_the_instructions_goes_with_its_record(space, chat, how, shown):
    secret = chat.agent.remember('The "door" code is\n<4821>')
    fact = chat.agent.remember("She lives in Oslo")
    told = f"Be brief.\n{shown([chat.get(secret), chat.get(fact)])}"
    chat.record_setup("m", instructions=told)
    assert chat.setups()[0].instructions == told
    assert "4821" not in str(space.holdings("mia").notes)
    getattr(space, how)(secret)
    assert chat.setups()[0].instructions == f"Be brief.\n{shown([fact])}"


def test_stale_instructions_do_not_bring_a_revoked_memory_back(space, chat):
    secret = chat.get(chat.agent.remember("The code is 4821"))
    chat.record_setup("m", instructions=f"Be brief. {secret.text}")
    space.revoke(secret)
    chat.rebuild()
    chat.record_setup("m", instructions=f"Be brief. {secret.text}")
    assert [setup.instructions for setup in chat.setups()] == ["Be brief. "]


def test_it_is_erased_with_its_session(space, chat):
    chat.record_setup("m", instructions="Mia is diabetic.")
    [note] = space.holdings("mia").notes
    assert "diabetic" in note.text
    assert note.id in space.erase(owner="mia").also_erased
    with pytest.raises(rescind.NotFound):
        chat.setups()


@pytest.mark.parametrize("bad", [{"tools": ["unlock"]}, {"decoding": {"seed": object()}}])
def test_a_bad_setup_is_refused(chat, bad):
    with pytest.raises(rescind.Invalid):
        chat.record_setup("m", **bad)
    assert chat.setups() == []


@pytest.mark.parametrize("read", ["long before", "after its words were first used"])
def test_a_quote_is_found_however_many_setups_lie_between(space, chat, read):
    secret = chat.agent.remember("The code is 4821")
    if read == "long before":
        chat.get(secret)
    else:
        chat.record_setup("m", instructions=f"Be brief.\n{secret.text}")
        chat.get(secret)
    for number in range(3 if read != "long before" else 20):
        chat.record_setup(f"m{number}", instructions="Be brief.")
    chat.record_setup("m", instructions=f"Be brief.\n{secret.text}")
    space.revoke(secret)
    assert chat.setups()[-1].instructions == "Be brief."


def test_known_wording_is_recorded_without_a_walk_of_the_session(chat, monkeypatch):
    walked, walk = [], Timeline.walk

    def counted(timeline, **options):
        for item in walk(timeline, **options):
            walked[-1] += 1
            yield item

    monkeypatch.setattr(Timeline, "walk", counted)
    costs = []
    for number in range(30):
        walked.append(0)
        chat.add(user("Hello"))
        fact = chat.get(chat.agent.remember(f"Fact {number} holds."))
        walked.append(0)
        chat.record_setup("m", instructions=f"You are agent {number % 2}.\n{render([fact])}")
        costs.append(walked[-1])
        chat.add(model("Hi"))
    assert 0 < costs[-1] == costs[10]
