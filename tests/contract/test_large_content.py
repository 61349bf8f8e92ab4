"""Messages and results that do not fit one record."""

import base64
import json
import random

import pytest

import rescind
from rescind_schema import limits
from tests.chats import asks, call, model, result, user


def picture(size):
    data = base64.b64encode(random.Random(size).randbytes(size)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return {"role": "user", "content": [{"type": "text", "text": "My broken lamp"}, image]}


@pytest.fixture
def chat(space):
    return space.agent("desk").session("ana", owner="ana")


def test_a_file_of_20_mib_comes_back_whole_and_is_erased(space, chat):
    message = picture(20 * limits.MIB)
    turn = chat.add(message)
    assert chat.messages() == [message]

    (found,) = space.search("broken lamp")
    assert found.id == turn.id and len(str(found.message)) < 500

    receipt = space.erase(turn)
    assert len(receipt.also_erased) > 20
    assert space.get(turn.id).message is None
    assert space.audit().violations == []


def test_a_long_result_is_on_record_and_is_replayed_whole(space, chat):
    page = "".join(f"line {number}\n" for number in range(150_000))
    wrong = chat.add(user("My name is Bo"))
    chat.add_many([user("Fetch it"), asks(call("fetch"))])
    turn = chat.call(call("fetch"), run=lambda: page)
    assert turn.message == result(page)
    assert space.get(turn.parents[0]).result == page

    chat.add(model("Done, Bo"))
    space.revoke(wrong)
    replies = iter([asks(call("fetch")), model("Done")])
    chat.rebuild(lambda _: next(replies))
    assert chat.messages() == [user("Fetch it"), asks(call("fetch")), result(page), model("Done")]


def test_erasure_finds_text_beyond_the_abridged_copy(space, chat):
    rows = [f"order {number} " * 10 for number in range(12_000)] + [{"name": "Odile Marchetti"}]
    action = chat.act("export", run=lambda: rows)
    assert space.get(action.id).result == rows
    other = space.agent("desk").session("bo")
    kept = other.add(picture(limits.MIB))

    assert space.erase(containing="odile marchetti").erased == [action.id]
    # Pieces are random bytes, which hold any short text by chance.
    assert space.erase(containing="\\x9").also_erased == []
    assert space.get(kept.id).message == picture(limits.MIB)


def test_equal_content_in_two_turns_is_erased_apart(space, chat):
    first, second = chat.add_many([picture(limits.MIB)] * 2, key="upload")
    again = chat.add_many([picture(limits.MIB)] * 2, key="upload")
    assert [turn.id for turn in again] == [first.id, second.id]
    space.erase(second)
    assert space.get(first.id).message == picture(limits.MIB)
    assert space.explain(first).notes == []


def test_a_result_that_ends_in_half_an_emoji_is_recorded(space, chat):
    turn = chat.call(call("fetch"), run=lambda: {"text": "Thanks \ud83d"})
    assert turn.message["content"] == '{"text": "Thanks \ufffd"}'
    assert space.get(turn.parents[0]).outcome == "done"


def test_what_is_over_the_limit_is_refused_and_leaves_nothing(space, chat):
    before = len(list(space.events()))
    with pytest.raises(rescind.Invalid, match="29,360,128 bytes"):
        chat.add_many([picture(limits.MIB), user("x " * (limits.CONTENT_BYTES // 2))])
    with pytest.raises(rescind.Invalid, match="1,048,576 bytes"):
        chat.add(asks(call("write", text="x " * limits.MIB)))
    assert len(list(space.events())) == before


def test_an_image_that_a_tool_returns_stays_an_image_where_the_api_takes_one(space, chat):
    source = {"type": "base64", "media_type": "image/png", "data": "QUJD" * 300_000}
    blocks = [{"type": "image", "source": source}]
    use = {"type": "tool_use", "id": "t1", "name": "screenshot", "input": {}}
    assert chat.call(use, run=lambda: blocks).message["content"][0]["content"] == blocks
    assert (
        json.loads(chat.call(call("screenshot"), run=lambda: blocks).message["content"]) == blocks
    )


def test_a_long_result_that_drew_on_a_memory_is_erased_with_it(space, chat):
    memory = chat.agent.remember("Ana lives in Lyon", owner="ana")
    action = chat.act("export", run=lambda: chat.recall("Lyon")[0].text * 100_000)
    assert space.get(action.id).result == memory.text * 100_000
    assert space.erase(memory).also_erased
    assert space.get(action.id).result is None


def test_healing_holds_what_may_repeat_the_part_that_was_cut(space, chat):
    chat.add(user("Ana wants the blue lamp sent to her office"))
    page = chat.call(call("fetch"), run=lambda: "filler " * 200_000 + "The door code is 482193")
    memory = chat.remember("Ana wants the blue lamp sent to her office, code 482193")
    assert memory.id not in space.heal(space.revoke(page)).cleared
