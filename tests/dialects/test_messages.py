"""Each dialect against the library that speaks it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rescind
from rescind_schema import messages
from rescind_schema.messages import Call, transcripts
from tests.chats import asks, call, model, user

REFUND = Call("c1", "refund", {"order": 17}, "")


def exchange(dialect):
    asked = messages.say(dialect, "assistant", "One moment", [REFUND])
    (made,) = messages.calls(asked[-1])
    return [
        *messages.say(dialect, "user", "Refund the lamp"),
        *asked,
        messages.answer(made, "No such order", error=True),
        *messages.say(dialect, "assistant", "Sorry"),
    ]


def reading(transcript):
    """All that Rescind reads from some messages."""
    return (
        [(messages.role(m), said) for m in transcript if (said := messages.said(m))],
        [(c.tool, c.arguments) for m in transcript for c in messages.calls(m)],
        [r.content for m in transcript for r in messages.results(m)],
    )


READING = (
    [("user", "Refund the lamp"), ("assistant", "One moment"), ("assistant", "Sorry")],
    [("refund", {"order": 17})],
    ["No such order"],
)


@pytest.mark.parametrize("dialect", messages.DIALECTS)
def test_a_dialect_reads_what_it_writes_and_a_session_pairs_it(space, dialect):
    written = exchange(dialect)
    assert (reading(written), messages.dialect_of(written)) == (READING, dialect)
    chat = space.agent("desk").session("ana")
    chat.add_many(written)
    assert chat.messages() == chat.window() == written
    (action,) = space.records(kind="action")
    assert (action.tool, action.result) == ("refund", "No such order")
    says_failure = dialect not in ("chat", "function", "responses")
    assert action.outcome == ("failed" if says_failure else "done")


def langchain(written):
    return pytest.importorskip("langchain_core.messages").messages_from_dict(written)


def langchain_flat(written):
    return pytest.importorskip("langchain_core.messages").convert_to_messages(written)


def langchain_serialised(written):
    return pytest.importorskip("langchain_core.load").load(written, allowed_objects="messages")


def pydantic_ai(written):
    adapter = pytest.importorskip("pydantic_ai.messages").ModelMessagesTypeAdapter
    return adapter.validate_python(written)


def gemini(written):
    return list(map(pytest.importorskip("google.genai.types").Content.model_validate, written))


@pytest.mark.filterwarnings("ignore:The function `load` is in beta")
@pytest.mark.parametrize(
    "load", [langchain, langchain_flat, langchain_serialised, pydantic_ai, gemini]
)
def test_a_library_loads_what_is_written_and_its_objects_are_read(load):
    objects = load(exchange(load.__name__.replace("_", "-")))
    dumped = [messages.as_dict(each) for each in objects]
    assert reading(dumped) == READING
    assert messages.results(dumped[2])[0].error


RESPONSES_CALLS = [
    {"type": "custom_tool_call", "name": "sql", "input": "DROP TABLE t"},
    {"type": "shell_call", "action": {"commands": ["ls"]}},
    {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"], "env": {}}},
    {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}},
    {"type": "computer_call", "action": {"type": "wait"}},
]


@pytest.mark.parametrize("item", RESPONSES_CALLS, ids=lambda item: item["type"])
def test_each_kind_of_responses_call_is_answered_as_openai_defines(item):
    types = pytest.importorskip("openai.types.responses.response_input_item")
    adapter = pytest.importorskip("pydantic").TypeAdapter(types.ResponseInputItem)
    (made,) = messages.calls(item | {"call_id": "c1"})
    answer = messages.answer(made, "Not run")
    assert adapter.validate_python(answer).type == f"{item['type']}_output"
    assert [result.id for result in messages.results(answer)] == ["c1"]


def test_blocks_of_anthropics_client_are_stored_fit_to_send_back(space):
    types = pytest.importorskip("anthropic.types")
    content = [
        {"type": "thinking", "thinking": "A refund, then", "signature": "c2ln"},
        {"type": "tool_use", "id": "t1", "name": "refund", "input": {"order": 17}},
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    response = types.Message(
        id="m",
        type="message",
        role="assistant",
        model="m",
        content=content,
        usage=usage,
        stop_reason="tool_use",
    )
    for name, given_ in enumerate([{"role": "assistant", "content": response.content}, response]):
        chat = space.agent("desk").session(str(name))
        chat.add(given_)
        paid = chat.call(response.content[1], run=lambda order: "paid")
        assert chat.window() == [{"role": "assistant", "content": content}, paid.message]
        assert paid.message["content"][0]["tool_use_id"] == "t1"


MCP_USE = {"type": "mcp_tool_use", "id": "m", "name": "refund", "input": {"order": 17}}
MCP_RESULT = {"type": "mcp_tool_result", "tool_use_id": "m", "content": "paid"}


@pytest.mark.parametrize(
    "message",
    [
        {
            "type": "mcp_call",
            "id": "m",
            "name": "refund",
            "arguments": '{"order": 17}',
            "output": "paid",
        },
        {"role": "assistant", "content": [MCP_USE, MCP_RESULT]},
    ],
)
def test_a_call_that_the_provider_made_is_listed_when_its_grounds_go(space, message):
    chat = space.agent("desk").session("ana")
    asked, turn = chat.add_many([user("I was charged twice"), message])
    assert sorted(turn.text.splitlines()) == ["paid", 'refund({"order": 17})']
    (action,) = map(space.get, space.revoke(asked).irreversible)
    assert (action.tool, action.outcome, action.gated) == ("refund", "done", False)
    assert space.audit().violations == []


def test_a_message_that_no_dialect_knows_is_kept_and_gets_exposures(space):
    chat = space.agent("desk").session("ana")
    strange = {"type": "hologram", "beam": [1, 2]}
    first, second = chat.add_many([user("Hello"), strange])
    assert not messages.is_known(strange)
    assert chat.window() == [user("Hello"), strange]
    assert second.exposures == (first.id,)


def test_calls_keep_the_places_that_stored_actions_refer_to():
    use = {"type": "tool_use", "id": "b", "name": "second", "input": {}}
    mixed = asks(call("first")) | {"content": [MCP_USE, use], "function_call": {"name": "third"}}
    assert [made.tool for made in messages.calls(mixed)] == ["first", "second", "third"]


def test_a_turn_keeps_the_voice_that_it_was_stored_with(space, monkeypatch):
    """A custom call's output was once stored as the model's, with no action."""
    old = [
        {"type": "custom_tool_call", "call_id": "c1", "name": "sql", "input": "SELECT 1"},
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "1"},
    ]
    with monkeypatch.context() as release:
        release.delitem(messages.DIALECTS, "responses")
        release.setattr(messages, "_MIXED", messages._MIXED[1:])
        space.import_transcript("old", [user("Count"), *old])
    added = space.import_transcript("old", [user("Count"), *old, model("One")])
    assert (added.turns, added.actions) == (1, 0)
    assert not space.pending()
    assert space.session("old").window() == [user("Count"), *old, model("One")]


def test_only_a_models_message_is_taken_for_its_turn():
    with pytest.raises(rescind.Invalid, match="cannot have the role 'user'"):
        messages.model_turn(user("Hello"), "gemini")


def words(value):
    if isinstance(value, dict):
        return {*value, *words(list(value.values()))}
    if isinstance(value, list):
        return {word for item in value for word in words(item)}
    return {value} if isinstance(value, str) else set()


SOUND = [m for dialect in messages.DIALECTS for m in exchange(dialect)] + RESPONSES_CALLS
WORDS = st.sampled_from(sorted(words([SOUND, MCP_USE, MCP_RESULT])))
JSON = st.recursive(
    st.none() | st.booleans() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)


@st.composite
def damaged(draw):
    """A sound message in which one value, at any depth, is something else."""
    holder = message = json.loads(json.dumps(draw(st.sampled_from(SOUND))))
    while True:
        key = draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if not (holder[key] and isinstance(holder[key], dict | list) and draw(st.booleans())):
            holder[key] = draw(JSON)
            return message
        holder = holder[key]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(damaged() | st.sampled_from(SOUND), max_size=4))
def test_reading_never_raises(transcript):
    for message in transcript:
        assert isinstance(messages.text(message), str)
        assert messages.is_reply(message) <= (messages.voice(message) == "model")
    shown = transcripts.last(transcripts.well_formed(transcript), 2)
    assert messages.dialect_of(shown) in messages.DIALECTS
