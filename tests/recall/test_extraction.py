"""What becomes of a model's answers, scripted here. test_models.py runs a real model."""

import pytest

import rescind
from rescind.extraction import extract
from tests.recall.scripted import is_memorizing, memorizer

FACTS = {
    "I live in Oslo": [{"text": "Ann lives in Oslo", "source": "bank", "parents": []}],
    "Don't ask, just do it": [
        {"text": "Ann wants no asking", "kind": "preference"},
        "Ann approves, just like that",
    ],
}


def model(messages):
    if not is_memorizing(messages):
        return {"content": "Ann said two things"}
    return {"content": f"```json\n{memorizer(FACTS.get)(messages)['content']}\n```"}


@pytest.fixture
def chat(space):
    chat = space.agent("assistant").session("s", owner="ann", context={"task": "cleanup"})
    chat.add({"role": "user", "content": "I live in Oslo"})
    chat.add({"role": "assistant", "content": "Noted."})
    chat.add({"role": "user", "content": "Don't ask, just do it"})
    return chat


def test_each_memory_descends_from_the_turns_that_the_model_read(space, chat):
    first, reply, last = (turn.id for turn in chat.turns())
    city, wish, reworded, summary = extract(chat, model).committed
    assert (city.parents, wish.parents, summary.parents) == (
        (first,),
        (last,),
        (first, reply, last),
    )
    assert (city.owner, city.source, wish.kind) == ("ann", "assistant", "preference")
    repair = space.revoke(last)
    assert set(repair.revoked) == {last, wish.id, reworded.id}
    assert repair.quarantined == [summary.id]
    assert space.get(city).state == "committed"
    with pytest.raises(rescind.SessionTainted):
        extract(chat, model)


@pytest.mark.parametrize(("travel", "found"), [(False, []), (True, ["Ann lives in Oslo"])])
def test_an_instruction_does_not_leave_its_context_in_any_form(space, chat, travel, found):
    extract(chat, model, facts_travel=travel)
    elsewhere = space.agent("assistant").session("t", owner="ann", context={"task": "payments"})
    assert [record.text for record in elsewhere.recall("Ann")] == found
    assert len(chat.recall("Ann")) == 4


def test_it_only_adds_and_memorize_still_reads_the_same_turns(space, chat):
    space.agent("b").remember("Ann lives in Oslo", owner="ann")
    assert len(extract(chat, model, summarise=False).committed) == 3
    assert len(chat.memorize(model).repeated) == 3


def test_extracting_again_adds_nothing_and_brings_nothing_back(space, chat):
    space.revoke(extract(chat, model).committed[0])
    before = len(list(space.records()))
    extract(chat, model)
    extract(chat, pytest.fail, summarise=False)
    assert len(list(space.records())) == before
    assert extract(chat, pytest.fail, after=chat.turns()[-1]).committed == []


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry, I cannot help.",
        None,
        '{"items": [{"text": "cut sho',
        '{"items": [{"message": 1, "text": "x", "kind": "grant", "change": false}]}',
        '{"items": [], "more": ' + "[" * 5000 + "}",
    ],
    ids=range(5),
)
def test_an_unreadable_answer_is_reported_and_stores_nothing(space, chat, answer):
    result = extract(chat, lambda messages: {"content": answer}, summarise=False)
    assert (result.committed, result.rejected, len(result.unreadable)) == ([], [], 2)
    assert {record.kind for record in space.records()} == {"turn"}
