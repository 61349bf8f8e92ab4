"""The rules by which each API refuses a transcript, from its documentation and its errors.

These read the raw JSON, and share no code with the dialects.
"""


def chat(transcript):
    owed = []
    for message in transcript:
        if message["role"] == "tool":
            assert message["tool_call_id"] in owed, "a result without its call"
            owed.remove(message["tool_call_id"])
        else:
            assert not owed, "a call without its result"
            owed = [call["id"] for call in message.get("tool_calls", ())]
    assert not owed, "a call without its result"


def anthropic(transcript):
    owed = []
    for message in transcript:
        assert message.keys() == {"role", "content"}, "an unknown field"
        blocks = message["content"] if isinstance(message["content"], list) else []
        assert sorted(b.get("tool_use_id", "") for b in blocks[: len(owed)]) == sorted(owed)
        assert not any(b["type"] == "tool_result" for b in blocks[len(owed) :])
        owed = [b["id"] for b in blocks if b["type"] == "tool_use"]
    assert not owed, "a call without its result"


def gemini(transcript):
    owed, role = 0, "model"
    for message in transcript:
        assert message.keys() == {"role", "parts"}, "an unknown field"
        assert sum("function_response" in part for part in message["parts"]) == owed
        owed = sum("function_call" in part for part in message["parts"])
        assert not owed or role == "user", "a call that follows no turn of the user"
        role = message["role"]
    assert not owed, "a call without its result"


def responses(transcript):
    """In these tests, the item that reasoning `rs_X` led to has the id `X`."""
    owed = set()
    for before, item in zip([{}, *transcript], [*transcript, {}], strict=True):
        kind = item.get("type", "message")
        assert kind != "message" or not {"name", "tool_calls"} & item.keys(), "an unknown field"
        if before.get("type") == "reasoning" or ("id" in item and kind != "reasoning"):
            assert before.get("id") == f"rs_{item.get('id')}", "reasoning parted from its item"
        if kind.endswith("_output"):
            assert (kind.removesuffix("_output"), item["call_id"]) in owed, "an orphan result"
            owed.remove((kind.removesuffix("_output"), item["call_id"]))
        elif kind.endswith("_call"):
            owed.add((kind, item["call_id"]))
    assert not owed, "a call without its result"


ACCEPTS = {"chat": chat, "anthropic": anthropic, "gemini": gemini, "responses": responses}
