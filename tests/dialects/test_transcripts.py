"""Whatever is revoked, rebuilt, summarised or cut, the API accepts what is left."""

import pytest

import rescind
from rescind_schema import messages
from rescind_schema.messages import Call, transcripts
from tests.chats import asks, call, model, result, user
from tests.dialects import apis

LOOKUPS = [Call("c1", "look", {"order": 17}, ""), Call("c2", "look", {"order": 18}, "")]


def thought(item):
    return [{"type": "reasoning", "id": f"rs_{item['id']}", "summary": []}, item]


def reply(id, text):
    content = [{"type": "output_text", "text": text}]
    return thought({"type": "message", "id": id, "role": "assistant", "content": content})


def conversation(dialect):
    if dialect == "responses":
        return [
            user("Check both"),
            *thought(
                {
                    "type": "custom_tool_call",
                    "id": "a",
                    "call_id": "c1",
                    "name": "sql",
                    "input": "17",
                }
            ),
            {
                "type": "function_call",
                "call_id": "c2",
                "name": "look",
                "arguments": '{"order": 18}',
            },
            {"type": "custom_tool_call_output", "call_id": "c1", "output": "found"},
            {"type": "function_call_output", "call_id": "c2", "output": "found"},
            *reply("b", "Both are there"),
            user("Thanks"),
            *reply("c", "Welcome"),
        ]
    (asked,) = messages.say(dialect, "assistant", "", LOOKUPS)
    return [
        *messages.say(dialect, "user", "Check both"),
        asked,
        *(messages.answer(each, "found") for each in messages.calls(asked)),
        *messages.say(dialect, "assistant", "Both are there"),
        *messages.say(dialect, "user", "Thanks"),
        *messages.say(dialect, "assistant", "Welcome"),
    ]


def strict_model(dialect):
    """Refuses what the API would, and answers in OpenAI's chat format whatever it is asked in."""

    def generate(prompt):
        apis.ACCEPTS[dialect](prompt)
        first = messages.said(prompt[-1]) == "Check both"
        return (
            asks(call("look", "n1", order=17), call("look", "n2", order=18))
            if first
            else model("OK")
        )

    return generate


@pytest.fixture
def chat(space):
    return space.agent("desk").session("ana")


@pytest.mark.parametrize("dialect", apis.ACCEPTS)
def test_the_checker_refuses_a_transcript_with_any_tool_message_missing(dialect):
    whole = transcripts.well_formed(conversation(dialect))
    apis.ACCEPTS[dialect](whole)
    for gap, message in enumerate(whole):
        if not messages.said(message):
            with pytest.raises(AssertionError):
                apis.ACCEPTS[dialect](whole[:gap] + whole[gap + 1 :])


@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize("dialect", apis.ACCEPTS)
def test_a_rebuild_after_revoking_any_turn_is_accepted(space, dialect, with_model):
    for revoked in range(len(conversation(dialect))):
        chat = space.agent("desk").session(f"{revoked}")
        space.revoke(chat.add_many(conversation(dialect))[revoked])
        chat.rebuild(strict_model(dialect) if with_model else None)
        apis.ACCEPTS[dialect](chat.window())
        # Nothing had to be mended. The other two APIs want the results in one message.
        assert dialect in ("anthropic", "gemini") or chat.window() == chat.messages()
    assert space.audit().violations == []


def test_a_turn_of_several_items_is_made_again_as_one(space, chat):
    said = [model("Let me look"), *conversation("responses")[3:4]]
    turns = chat.add_many(
        [user("I am Bo"), user("Check"), *said, conversation("responses")[5], *reply("b", "Yes")]
    )
    space.revoke(turns[0])
    made = iter([said, reply("d", "It is there")])
    assert chat.rebuild(lambda _: next(made)).calls_replayed == 1
    assert chat.messages()[1:] == [*said, conversation("responses")[5], *reply("d", "It is there")]


@pytest.mark.parametrize("dialect", apis.ACCEPTS)
def test_a_summary_and_its_rebuild_are_accepted(space, chat, dialect):
    turns = chat.add_many(conversation(dialect))
    for _ in range(2):
        chat.compact(strict_model(dialect), "Sum up.")
        assert [messages.said(m) for m in chat.window()] == ["Sum up.", "OK"]
        apis.ACCEPTS[dialect](chat.window())
        apis.ACCEPTS[dialect](transcripts.well_formed(chat.messages()))
        space.revoke(turns[4])
        chat.rebuild(strict_model(dialect))


@pytest.mark.parametrize("dialect", apis.ACCEPTS)
def test_a_window_of_any_length_is_accepted(chat, dialect):
    for message in conversation(dialect):
        chat.add(message)
        whole = chat.window()
        if messages.is_preamble(message) or transcripts.open_calls_from(whole) < len(whole):
            continue
        for limit in range(1, len(whole) + 2):
            apis.ACCEPTS[dialect](chat.window(limit))
            assert chat.window(limit)[-1] == whole[-1]
        assert chat.window(len(whole)) == whole


def test_a_limit_counts_whole_exchanges_after_the_instructions(chat):
    system = {"role": "system", "content": "Be brief"}
    chat.add_many([system, user("Look"), asks(call("look")), result("found"), model("It is there")])
    assert chat.window(limit=2) == [system, model("It is there")]
    assert chat.window(limit=3) == [
        system,
        asks(call("look")),
        result("found"),
        model("It is there"),
    ]
    assert chat.window(limit=0) == [system]
    assert chat.messages(2) == [result("found"), model("It is there")]
    with pytest.raises(rescind.Invalid, match="limit"):
        chat.window(limit=-1)


def test_the_window_puts_results_after_their_calls_and_answers_the_rest(chat):
    both = asks(call("look", "c1"), call("pay", "c2"))
    chat.add_many([result("stray", "c0"), both, user("Hurry"), result("found", "c1")])
    unknown = result(transcripts.NO_RESULT, "c2")
    assert chat.window() == [both, unknown, result("found", "c1"), user("Hurry")]


def test_a_turn_that_arrives_during_a_summary_follows_it_even_after_a_rebuild(space, chat):
    first = chat.add_many([user("I am Bo"), user("Plan a trip"), model("Sure")])[0]

    def slow(prompt):
        space.agent("desk").session("ana").add(user("No sesame"))
        return model("A trip for Bo")

    chat.compact(slow, "Sum up.")
    assert chat.window() == [user("Sum up."), model("A trip for Bo"), user("No sesame")]
    space.revoke(first)
    chat.rebuild(lambda prompt: model(f"{len(prompt)} messages"))
    assert chat.window() == [user("Sum up."), model("3 messages"), user("No sesame")]


def test_a_call_that_waits_for_its_result_outlasts_a_summary(chat):
    chat.add_many([user("Look"), asks(call("look"))])
    chat.compact(strict_model("chat"), "Sum up.")
    chat.call(call("look"), run=lambda: "found")
    assert chat.window() == [user("Sum up."), model("OK"), asks(call("look")), result("found")]


def test_a_summary_of_turns_that_were_rewound_meanwhile_is_refused(chat):
    chat.add_many([user("Plan a trip"), model("To Rome")])
    with pytest.raises(rescind.SessionTainted, match="revised"):
        chat.compact(lambda _: chat.rewind(1) and model("A trip to Rome"))
    assert chat.window() == [user("Plan a trip")]


def test_a_system_prompt_within_pydantic_ais_first_request_outlasts_a_summary(chat):
    system, asked = (messages.say("pydantic-ai", role, role)[0] for role in ("system", "user"))
    chat.add({"kind": "request", "parts": system["parts"] + asked["parts"]})
    chat.compact(lambda _: model("Nothing yet"), "Sum up.")
    assert chat.window()[0] == system
    assert [m["kind"] for m in chat.window()] == ["request", "request", "response"]
