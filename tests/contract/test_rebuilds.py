"""G5: a rebuilt session equals its twin, the session that never saw the revoked record."""

import zlib

import pytest

import rescind
from rescind._handles.rebuilding import NOT_RUN
from rescind_schema import messages
from tests.chats import asks, call, model, result, user

SYSTEM = {"role": "system", "content": "Be brief."}


def speak(messages):
    """A deterministic speaker whose every word depends on all that it has seen."""
    last = messages[-1]
    if last["role"] == "user" and last["content"].startswith("/"):
        return asks(call(last["content"][1:], q="tea"))
    return model(f"{zlib.crc32(repr(messages).encode()):x}")


def converse(chat, inputs, tools=None):
    """The plain agent loop. Returns the turns of the inputs."""
    chat.add(SYSTEM)
    turns = []
    for text in inputs:
        turns.append(chat.add(user(text)))
        while calls := chat.add(speak(chat.messages())).message.get("tool_calls"):
            chat.call(calls[0], run=tools[calls[0]["function"]["name"]])
    return turns


@pytest.fixture
def agent(space):
    space.tool("look", effect="read")
    return space.agent("clerk")


@pytest.mark.parametrize("revoked", range(4))
def test_revoking_any_input_gives_the_twin(space, agent, revoked):
    inputs = ["one", "two", "/book", "four"]
    booked = []
    chat, twin = agent.session("chat"), agent.session("twin")
    turns = converse(chat, inputs, {"book": lambda q: booked.append(q) or "booked"})
    converse(twin, inputs[:revoked] + inputs[revoked + 1 :], {"book": lambda q: "booked"})
    space.revoke(turns[revoked])
    rebuilt = chat.rebuild(speak, tools={"book": booked.append})
    assert chat.messages() == twin.messages()
    assert booked == ["tea"]
    assert rebuilt.first_tainted_turn == [1, 3, 5, 9][revoked]
    assert not chat.tainted


def test_a_memory_read_is_replayed_less_what_was_revoked(space, agent):
    wrong, right = agent.remember("tea is free"), agent.remember("tea is served at four")
    chat, twin = agent.session("chat"), agent.session("twin")
    converse(chat, ["/look", "thanks"], {"look": lambda q: chat.recall(q)})
    space.revoke(wrong)
    converse(twin, ["/look", "thanks"], {"look": lambda q: twin.recall(q)})
    chat.rebuild(speak)
    assert chat.messages() == twin.messages()
    assert space.revoke(right).sessions == ["chat", "twin"]


def test_a_revoked_result_is_never_replayed_and_a_read_may_run_again(space, agent):
    for name, tools, expected in [("a", {}, NOT_RUN), ("b", {"look": lambda q: "right"}, "right")]:
        chat = agent.session(name)
        converse(chat, ["/look"], {"look": lambda q: "wrong"})
        space.revoke(chat.turns()[3])
        chat.rebuild(speak, tools=tools)
        before = [SYSTEM, user("/look"), asks(call("look", q="tea")), result(expected)]
        assert chat.messages() == [*before, speak(before)]


def test_a_call_that_was_never_made_is_not_run(space, agent):
    chat = agent.session("chat")
    note = agent.remember("note")
    chat.get(note)
    chat.add_many([user("/book"), model("No.")])
    space.revoke(note)
    ran = []
    assert chat.rebuild(speak, tools={"book": lambda q: ran.append(q)}).calls_withheld == 1
    assert (ran, chat.messages()[2]) == ([], result(NOT_RUN))
    assert not space.pending()


def test_without_a_model_the_tainted_turns_are_dropped(space, agent):
    chat = agent.session("chat")
    turns = converse(chat, ["one", "two", "three"])
    before = chat.messages()
    space.revoke(turns[1])
    chat.rebuild(None)
    assert chat.messages() == [*before[:3], user("three")]
    assert [turn.message for turn in space.session("chat").turns(before_rebuild=True)] == before
    assert chat.rebuild(None) is None


def test_a_second_revocation_reaches_the_rebuilt_turns(space, agent):
    chat, twin = agent.session("chat"), agent.session("twin")
    turns = converse(chat, ["one", "two", "three"])
    for turn in turns[:2]:
        assert space.revoke(turn).sessions == ["chat"]
        chat.rebuild(speak)
    converse(twin, ["three"])
    assert chat.messages() == twin.messages()
    assert space.revoke(turns[0]).sessions == []


@pytest.mark.parametrize("meanwhile", ["revocation", "turn"])
def test_a_rebuild_starts_again_if_the_session_changes_under_it(space, agent, meanwhile):
    chat, twin = agent.session("chat"), agent.session("twin")
    turns = converse(chat, ["one", "two", "three"])
    space.revoke(turns[0])
    change = {"revocation": lambda: space.revoke(turns[1]), "turn": lambda: chat.add(user("four"))}
    once = [change[meanwhile]]

    def interrupted(messages):
        if once:
            once.pop()()
        return speak(messages)

    chat.rebuild(interrupted)
    converse(twin, ["three"] if meanwhile == "revocation" else ["two", "three"])
    assert chat.messages() == twin.messages() + [user("four")] * (meanwhile == "turn")


def test_erasing_after_a_rebuild_loses_no_more(space, agent):
    chat = agent.session("chat")
    secret, _ = converse(chat, ["the code is 4417", "/look"], {"look": lambda q: "found"})
    space.revoke(secret)
    chat.rebuild(speak)
    rebuilt = chat.messages()
    space.erase(secret)
    assert chat.messages() == rebuilt


def test_what_a_user_said_beside_a_tool_result_is_kept(space, agent):
    use = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "t", "name": "look", "input": {}}],
    }
    found = {"type": "tool_result", "tool_use_id": "t", "content": "found"}
    aside = {"type": "text", "text": "and hurry"}
    chat = agent.session("chat")
    secret, *_ = chat.add_many(
        [
            user("secret"),
            user("look"),
            use,
            {"role": "user", "content": [found, aside]},
            model("ok"),
        ]
    )
    space.revoke(secret)
    answers = iter([use, model("done")])
    chat.rebuild(lambda messages: next(answers))
    results = [{"role": "user", "content": [block]} for block in (found, aside)]
    assert chat.messages() == [user("look"), use, *results, model("done")]


def test_an_agent_that_slept_through_a_rebuild_must_read_again(space, agent):
    note = space.confirm(agent.remember("pay account 666"))
    chat = agent.session("chat")
    chat.get(note)
    tx = chat.transaction()
    space.revoke(note)
    space.session("chat").rebuild(None)
    for write in (
        lambda: chat.add(model("666")),
        lambda: chat.remember("666"),
        lambda: tx.remember("666"),
        lambda: chat.act("pay", {"to": 666}),
        lambda: chat.call(call("pay", to=666), run=lambda to: "paid"),
    ):
        with pytest.raises(rescind.SessionTainted):
            write()
    chat.add(user("Still there?"))
    assert chat.messages() == [user("Still there?")]
    assert chat.act("pay", {"to": 1}, run=lambda to: "paid").result == "paid"


def test_a_rebuild_that_calls_itself_a_rewind_is_still_a_rebuild(space, agent):
    note = space.confirm(agent.remember("pay account 666"))
    chat = agent.session("chat")
    chat.get(note)
    space.revoke(note)
    assert space.session("chat").rebuilding().commit(mode="rewind").mode == "rewind"
    with pytest.raises(rescind.SessionTainted):
        chat.act("pay", {"to": 666})


def test_a_rewind_makes_others_read_again_only_if_it_ended_a_taint(space, agent):
    note = space.confirm(agent.remember("pay account 666"))
    chat, other = agent.session("chat"), agent.session("chat")
    chat.get(note)
    chat.add(user("Pay it"))
    other.rewind(1)
    chat.add(model("Paying 666"))
    space.revoke(note)
    other.rewind()
    with pytest.raises(rescind.SessionTainted):
        chat.act("pay", {"to": 666})
    assert chat.messages() == []
    assert chat.act("pay", {"to": 1}, run=lambda to: "paid").result == "paid"


def test_the_work_for_each_turn_does_not_grow_with_the_session(space, agent, monkeypatch):
    def work(exchanges):
        chat = agent.session(f"of {exchanges}")
        exchange = [user("/look"), asks(call("look", q="tea")), result("Found."), model("Tea.")]
        space.revoke(chat.add_many([user("Code 4821"), *exchange * exchanges])[0])
        before = len(read)
        chat.rebuild(lambda prompt: speak(prompt[-1:]))
        return len(read) - before

    read, calls = [], messages.calls
    monkeypatch.setattr(messages, "calls", lambda message: read.append(1) or calls(message))
    assert work(40) < 4.4 * work(10)


@pytest.mark.parametrize("when", ["meanwhile", "afterwards"])
def test_a_tool_that_a_rebuild_runs_is_linked_to_what_it_reads_outside_the_session(
    space, agent, when
):
    chat, price = agent.session("chat"), agent.remember("Tea costs 4821")
    space.revoke(chat.add_many([user("Code 77"), user("/look"), model("77")])[0])

    def look(q):
        found = [record.text for record in agent.recall(q)]
        if found and when == "meanwhile":
            space.revoke(price)
        return found

    chat.rebuild(speak, tools={"look": look})
    if when == "afterwards":
        assert space.revoke(price).sessions
        chat.rebuild(speak)
    assert "4821" not in repr(chat.messages()) and space.audit().ok
