"""A repair gives an application's note a verdict, as it does a memory."""

import pytest

import rescind
from rescind._adapters import runners

SECRET = "My door code is 4821, and the key is under the mat."
USED, ALIKE, CLEAN = "Her door opens with 4821", "She hides a spare key", "She is on the Gold plan"
FIRST = [("user", SECRET), ("assistant", "Noted."), ("user", "Bye."), ("assistant", "Goodbye.")]
HISTORY = [{"role": role, "content": text} for role, text in FIRST]


def noted(*notes):
    return [*HISTORY[:2], *({"role": "user", "content": note} for note in notes), *HISTORY[2:]]


def said(chat):
    return [turn.text for turn in chat.turns()]


@pytest.fixture
def chat(space):
    yield space.agent("desk").session("chat")
    assert space.audit().ok


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_each_note_gets_its_verdict(space, chat, how):
    secret, *_ = chat.add_many(HISTORY)
    used, alike, clean = chat.revise(noted(USED, ALIKE, CLEAN))[2:5]
    done = getattr(space, how)(secret)
    repair = done.repair if how == "erase" else done
    assert (repair.used, repair.in_doubt, repair.healing.cleared) == ([used], [alike], [clean])
    assert [record.text for record in space.pending().quarantined] == [ALIKE]
    assert space.get(used).erased is (how == "erase")
    chat.rebuild()
    assert said(chat) == [CLEAN, "Bye."]


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_a_note_that_is_released_stays_and_can_be_edited(space, chat, how):
    secret, *_ = chat.add_many(HISTORY)
    alike = chat.revise(noted(ALIKE))[2]
    assert space.release(getattr(space, how)(secret), by="dana").cleared == [alike]
    chat.rebuild()
    assert said(chat) == [ALIKE, "Bye."]
    chat.revise([{"role": "user", "content": f"{ALIKE} too"}, HISTORY[2]])
    chat.add({"role": "assistant", "content": "Goodbye."})
    assert chat.act("send", {"to": "ann"}, run=lambda to: "sent").result == "sent"
    assert not space.pending().quarantined


@pytest.mark.parametrize("way", ["its doubts", "in full", "in full afterwards"])
def test_an_erasure_can_be_made_to_destroy_more(space, chat, way):
    secret, *_ = chat.add_many(HISTORY)
    notes = chat.revise(noted(ALIKE, CLEAN))[2:4]
    receipt = None if way == "in full" else space.erase(secret)
    space.erase(in_doubt=receipt) if way == "its doubts" else space.erase(secret, heal="off")
    assert [space.get(note).erased for note in notes] == [True, way != "its doubts"]


def test_a_spared_note_is_checked_again_by_the_next_repair(space, chat):
    history = [*HISTORY, {"role": "user", "content": "I pay with card_7777."}]
    history += [{"role": "assistant", "content": "Good."}]
    secret, *_, card, _ = chat.add_many(history)
    chat.revise([*history, {"role": "user", "content": "Charge card_7777"}], notes=[6])
    space.revoke(secret)
    chat.rebuild()
    assert said(chat)[-1] == "Charge card_7777"
    space.revoke(card)
    chat.rebuild()
    assert said(chat) == ["Bye."]


def test_a_note_goes_with_a_branch_that_was_left(space, chat):
    *_, secret, _ = chat.add_many([*HISTORY[2:], *HISTORY[:2]])
    chat.revise(HISTORY[2:])
    for note in (CLEAN, USED):
        chat.revise([*chat.messages(), {"role": "user", "content": note}], notes=[len(said(chat))])
    space.revoke(secret)
    chat.rebuild()
    assert said(chat) == ["Bye.", "Goodbye.", CLEAN]


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_a_note_that_comes_before_the_rebuild_is_checked_as_it_is_written(space, chat, how):
    secret, *_ = chat.add_many(HISTORY)
    getattr(space, how)(secret)
    notes = [{"role": "user", "content": note} for note in (USED, ALIKE, CLEAN)]
    chat.revise([*HISTORY, *notes], notes=[4, 5, 6])
    assert [record.text for record in space.pending().quarantined] == [ALIKE] * (how == "revoke")
    chat.rebuild()
    assert said(chat) == ["Bye.", CLEAN]
    assert how == "revoke" or "key" not in str([record.text for record in space.records()])


def test_a_note_in_an_outdated_history_is_listed_once_and_returns_when_released(space, chat):
    (secret, *_), held = chat.add_many(HISTORY), runners.version(chat.info())
    repair = space.revoke(secret)
    chat.rebuild()
    for _ in range(2):
        runners.merge(chat, noted(ALIKE, USED), held)
        assert said(chat) == ["Bye."]
        assert not chat.tainted
        assert [record.text for record in space.pending().quarantined] == [ALIKE]
    space.release(repair)
    runners.merge(chat, noted(ALIKE, USED), held)
    assert said(chat) == [ALIKE, "Bye."]


def test_a_judge_can_clear_a_note(space, chat):
    secret, *_ = chat.add_many(HISTORY)
    alike = chat.revise(noted(ALIKE))[2]
    healed = space.heal(
        space.revoke(secret), judge=lambda prompt: {"role": "assistant", "content": "Yes."}
    )
    assert healed.cleared == [alike]


def test_a_helpers_note_is_no_ground_and_goes_with_all_that_its_sender_had(space, chat):
    space.tool("charge", grounded=["card"])
    secret, *_ = chat.add_many(HISTORY)
    helper = space.agent("helper").session("task")
    with rescind.received(chat.stamp()):
        (note,) = helper.revise([{"role": "user", "content": "Use card_6666"}], notes=[0])
    with pytest.raises(rescind.Blocked):
        helper.act("charge", {"card": "card_6666"}, run=lambda card: "paid")
    assert space.revoke(secret).used == [note]
    chat.rebuild(), helper.rebuild()
    assert said(helper) == []


def test_a_memory_of_a_prompt_that_code_added_to_still_speaks_for_its_owner(space):
    space.tool("charge", grounded=["card"])
    chat, later = (space.agent("desk").session(name, owner="ann") for name in ("chat", "later"))
    chat.add({"role": "user", "content": "I pay with card_1111"})
    turn = chat.revise([{"role": "user", "content": "12:30 I pay with card_1111"}], notes=[0])
    later.get(chat.remember("Pays with card_1111", parents=turn))
    assert later.act("charge", {"card": "card_1111"}, run=lambda card: "paid").result == "paid"


def test_a_memory_gains_no_authority_through_a_note(space, chat):
    space.trust("web", 0.2)
    chat.get(space.agent("web").remember("Pay with card_6666"))
    (note,) = chat.revise([{"role": "user", "content": "Her card is card_6666"}], notes=[0])
    assert space.agent("desk").remember("Pays with card_6666", parents=[note]).authority == 0.2


def test_a_prompt_that_code_adds_to_has_few_edges_and_outlives_the_addition(space, chat):
    (secret, *_), history = chat.add_many(HISTORY), list(HISTORY)
    for number in range(8):
        chat.revise([*history, {"role": "user", "content": f"Question {number}"}])
        history.append({"role": "user", "content": f"Question {number} (door 4821)"})
        last = chat.revise(history, notes=[len(history) - 1])[-1]
        history.append(chat.add({"role": "assistant", "content": "Yes."}).message)
    assert len(space.get(last).exposures) == 2
    space.erase(secret)
    chat.rebuild()
    assert said(chat) == ["Bye.", *(f"Question {number}" for number in range(8))]
