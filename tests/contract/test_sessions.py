import pytest

import rescind
from tests.chats import asks, call, model, result, user

ODD_MESSAGES = [
    {"role": "system", "content": [{"type": "text", "text": "Be brief", "cache_control": {}}]},
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
    {"role": "assistant", "content": None, "refusal": None, "x-vendor": {"deep": [1, 2.5]}},
    {"role": "assistant"},
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"},
    {"type": "function_call", "call_id": "f", "name": "look", "arguments": "{not json"},
    {"type": "function_call_output", "call_id": "f", "output": "ok"},
    {"role": "tool", "tool_call_id": "nobody-asked", "content": {"a": 1}},
    {"role": "assistant", "content": 7, "tool_calls": "none"},
]


@pytest.fixture
def agent(space):
    space.trust("clerk", 0.95)
    return space.agent("clerk")


@pytest.fixture
def chat(agent):
    return agent.session("chat")


def test_messages_come_back_unchanged(chat):
    for message in ODD_MESSAGES:
        assert chat.add(message).message == message
    assert chat.messages() == ODD_MESSAGES


def test_a_limit_gives_the_latest_oldest_first(chat):
    chat.add_many([user("1"), model("2"), user("3")])
    assert chat.messages(2) == [model("2"), user("3")]
    assert chat.messages(0) == []


def test_a_bad_message_adds_none_of_its_batch(chat):
    with pytest.raises(rescind.Invalid, match="needs a 'role'"):
        chat.add_many([user("1"), {"content": "2"}])
    assert chat.messages() == []


def test_a_session_is_taken_up_by_name_by_its_own_agent(space, agent):
    agent.session("chat", owner="ann", context={"task": "refunds"}).add(user("hi"))
    again = agent.session("chat")
    assert (again.owner, again.context, again.messages()) == (
        "ann",
        {"task": "refunds"},
        [user("hi")],
    )
    assert again.remember("note").owner == "ann"
    with pytest.raises(rescind.Invalid, match="another owner"):
        agent.session("chat", owner="bob")
    with pytest.raises(rescind.Forbidden):
        again.recall("anything", owner="bob")
    with pytest.raises(rescind.Forbidden):
        space.agent("other").session("chat")


def test_edges_grow_linearly(agent, chat):
    note = agent.remember("note")
    first, reply = chat.add_many([user("1"), model("2")])
    second = chat.add(user("3"))
    chat.get(note)
    assert (first.exposures, second.exposures, reply.exposures) == ((), (), (first.id,))
    assert set(chat.add(model("4")).exposures) == {reply.id, second.id, note.id}


def test_a_call_is_gated_run_and_answered_once(space, agent, chat):
    ground = agent.remember("Order 17 is owed")
    chat.get(ground)
    asking = chat.add(asks(call("pay", order=17)))
    ran = []
    for _ in range(2):
        turn = chat.call(call("pay", order=17), run=lambda order: ran.append(order) or {"ok": True})
    assert ran == [17]
    assert chat.messages()[-1] == turn.message == result('{"ok": true}')
    assert space.get(turn.parents[0]).parents == (asking.id, ground.id)


def test_a_reused_call_id_is_a_new_call(chat):
    for n in range(2):
        chat.add(asks(call("pay")))
        assert chat.call(call("pay"), run=lambda n=n: n).result == n


def test_a_call_is_answered_in_its_own_format(chat):
    block = {"type": "tool_use", "id": "t1", "name": "pay", "input": {"usd": 4}}

    def declined(usd):
        raise rescind.ActionFailed("declined")

    chat.call(block, run=declined)
    failure = {"type": "tool_result", "tool_use_id": "t1", "content": "Error: declined"}
    assert chat.messages() == [
        {"role": "assistant", "content": [block]},
        {"role": "user", "content": [failure | {"is_error": True}]},
    ]


def test_telling_the_model_of_a_refusal_is_not_recorded_as_the_deed(space, chat):
    space.tool("wire", needs_grant=True)
    asked = chat.add(user("Wire it"))
    with pytest.raises(rescind.Blocked):
        chat.call(call("wire"), run=lambda: "sent")
    chat.add(result("That needs approval."))
    assert space.revoke(asked).irreversible == []


def test_a_blocked_call_can_be_made_again_once_granted(space, chat):
    space.tool("wire", needs_grant=True)
    with pytest.raises(rescind.Blocked):
        chat.call(call("wire"), run=lambda: "sent")
    space.grant("wire", by="operator")
    chat.call(call("wire"), run=lambda: "sent")
    assert chat.messages() == [asks(call("wire")), result("sent")]


def test_a_tool_run_outside_the_gate_is_still_listed(space, chat):
    asked, *_ = chat.add_many([user("Book it"), asks(call("book")), result("booked")])
    (listed,) = map(space.get, space.revoke(asked).irreversible)
    assert (listed.tool, listed.gated, listed.result) == ("book", False, "booked")


def test_a_tainted_session_serves_and_does_nothing(space, agent, chat):
    note = agent.remember("note")
    chat.get(note)
    assert space.revoke(note).sessions == ["chat"]
    for use in (chat.messages, chat.turns, lambda: chat.add(model("x")), lambda: chat.act("pay")):
        with pytest.raises(rescind.SessionTainted):
            use()
    chat.add(user("Are you there?"))
    assert [turn.text for turn in space.session("chat").turns()] == ["Are you there?"]
