"""What an application puts into a history stays, unless it retells what was taken back."""

import random
from contextlib import nullcontext

import pytest

from rescind import Blocked
from rescind_schema import messages
from tests.integrations.test_kept_histories import SECRET
from tests.integrations.test_mixed_histories import InLangChain, InPydanticAi, worker
from tests.integrations.test_sent_histories import take_back

pytestmark = pytest.mark.anyio
#: The first shares only small words with the secret, and the second is as long as it.
INNOCENT = "My colleague says she is a regular.", "She is on a new plan."
RETELLING = "Her door opens with 4821", "Use 4821 at the gate.", "She told us the DOOR CODE"


async def started(space, kind, *, marks=True):
    app = kind(space, random.Random(0))
    app.narrows, app.keeps, app.marks = None, "new", marks
    for text in ("Question 1: hello", SECRET, "Question 2: hello", "Question 3: hello"):
        await app.say(text)
    return app


def put_in(app, at, text, role="user"):
    app.stored[at:at] = messages.say(app.dialect, role, text)


def shown(app):
    return "\n".join(app.member.prompts[-1]).splitlines()


def exchanges(*numbers):
    return [text for n in numbers for text in (f"Question {n}: hello", f"Answer {n} is")]


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("when", ["before", "after", "after a worker"])
@pytest.mark.parametrize("note", [INNOCENT[0], RETELLING[0], RETELLING[2]])
async def test_a_note_beside_the_secret(space, kind, how, when, note):
    app = await started(space, kind)
    if when == "before":
        put_in(app, 4, note)
    await app.say("Question 4: hello")
    take_back(space, how)
    assert when != "after a worker" or space.session("chat").rebuild(worker(app))
    if when != "before":
        put_in(app, 4, note)
    for number in (5, 6):
        await app.say(f"Question {number}: hello")
        later = exchanges(*range(2, number + 1))[:-1]
        assert shown(app) == [*exchanges(1), *[note] * (note in INNOCENT), *later]
    assert how == "revoke" or "4821" not in str([record.text for record in space.records()])
    assert space.audit().ok


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize("at", [2, 3])
@pytest.mark.parametrize("note", [INNOCENT[1], RETELLING[1]])
async def test_a_note_as_long_as_an_erased_prompt_does_not_let_that_back(
    space, kind, marks, at, note
):
    assert len(note) == len(SECRET)
    app = await started(space, kind, marks=marks)
    take_back(space, "erase")
    put_in(app, at, note)
    await app.say("Question 4: hello")
    assert shown(app) == exchanges(1, 2, 3, 4)[:-1]


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
@pytest.mark.parametrize("how", ["revoke", "erase"])
async def test_a_note_between_a_prompt_and_its_reply_keeps_them_together(space, kind, how):
    app = await started(space, kind)
    take_back(space, how)
    assert space.session("chat").rebuild(worker(app))
    put_in(app, 5, INNOCENT[0]), put_in(app, 3, RETELLING[0])
    await app.say("Question 4: hello")
    asked, *rest = exchanges(2, 3, 4)[:-1]
    assert shown(app) == [*exchanges(1), asked, INNOCENT[0], *rest]


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
@pytest.mark.parametrize("how", ["revoke", "erase"])
async def test_an_exchange_that_the_application_wrote_itself_stays(space, kind, how):
    app = await started(space, kind)
    take_back(space, how)
    assert space.session("chat").rebuild(worker(app))
    put_in(app, 4, "Yes, until five.", "assistant"), put_in(app, 4, "Are you open today?")
    await app.say("Question 4: hello")
    own = ["Are you open today?", "Yes, until five."]
    assert shown(app) == [*exchanges(1), *own, *exchanges(2, 3, 4)[:-1]]


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize(("added", "stays"), [("My order is late", True), ("4821", False)])
async def test_an_edit_may_add_any_words_but_the_secrets(space, kind, how, added, stays):
    app = await started(space, kind)
    take_back(space, how)
    (app.stored[4],) = messages.say(app.dialect, "user", f"Question 2: hello hello {added}")
    await app.say("Question 4: hello")
    assert (added in str(shown(app))) is stays
    assert shown(app)[2].startswith("Question 2: hello")


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
async def test_what_stands_for_an_erased_exchange_is_left_out_whatever_it_says(space, kind):
    app = await started(space, kind)
    take_back(space, "erase")
    app.stored[2:4] = messages.say(app.dialect, "user", "She gave us the way in: forty-eight.")
    await app.say("Question 4: hello")
    assert shown(app) == exchanges(1, 2, 3, 4)[:-1]


@pytest.mark.parametrize(("heal", "stays"), [("supported", True), ("off", False)])
def test_with_healing_off_a_note_goes_with_all_that_it_may_have_seen(space, heal, stays):
    space.policy(heal=heal)
    chat = space.agent("desk").session("chat")
    said = [("user", SECRET), ("assistant", "Noted."), ("user", "Bye."), ("assistant", "Goodbye.")]
    secret, *_ = chat.add_many(history := [{"role": r, "content": text} for r, text in said])
    chat.revise([*history[:2], {"role": "user", "content": INNOCENT[0]}, *history[2:]])
    space.revoke(secret)
    chat.rebuild()
    assert [turn.text for turn in chat.turns()] == [*[INNOCENT[0]] * stays, "Bye."]


def test_a_note_goes_with_a_memory_that_the_session_had_read(space):
    agent = space.agent("desk")
    chat, memory = agent.session("chat"), agent.remember("Ann is diabetic")
    chat.get(memory)
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    chat.add_many(history)
    note, *_ = chat.revise([{"role": "user", "content": "Mind: diabetic customer."}, *history])
    receipt = space.erase(memory)
    assert receipt.in_doubt == [note]
    space.erase(in_doubt=receipt)
    assert "diabetic" not in str([record.text for record in space.records()])


def test_a_note_goes_with_a_turn_that_had_been_trimmed(space):
    chat = space.agent("desk").session("chat")
    said = [("user", SECRET), ("assistant", "Noted."), ("user", "Bye."), ("assistant", "Goodbye.")]
    secret, *_ = chat.add_many(history := [{"role": r, "content": text} for r, text in said])
    chat.revise(history[2:])
    chat.revise([{"role": "user", "content": RETELLING[0]}, *history[2:]])
    space.erase(secret)
    assert "4821" not in str([record.text for record in space.records()])


@pytest.mark.parametrize(("card", "allowed"), [("card_1111", True), ("card_6666", False)])
def test_a_note_grounds_its_own_value_and_not_one_from_a_distrusted_page(space, card, allowed):
    space.tool("charge", grounded=["card"])
    space.trust("web", 0.4)
    chat = space.agent("desk").session("chat")
    chat.get(space.agent("web").remember("Pay with card_6666"))
    said = [("user", "Renew my Gold plan."), ("assistant", "Gold costs 40."), ("user", "Go on.")]
    chat.add_many(history := [{"role": role, "content": text} for role, text in said])
    note = {"role": "user", "content": f"The Gold plan costs 40, and is paid with {card}."}
    chat.revise([*history, note], notes=[3])
    with nullcontext() if allowed else pytest.raises(Blocked):
        assert chat.act("charge", {"card": card}, run=lambda card: "paid").result == "paid"
