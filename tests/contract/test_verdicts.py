"""A repair stops where use stops, and destroys nothing on a guess (G3, G6, G8)."""

from types import SimpleNamespace

import pytest

import rescind
from rescind import prompt
from tests.chats import asks, call, model, user
from tests.contents import undated


def served(space):
    return {record.id for record in space.agent("reader").records()}


def ids(*records):
    return [record.id for record in records]


def converse(agent, name, reads, said, *memories):
    chat = agent.session(name)
    chat.add(user(said))
    chat.get_many(reads)
    return chat, chat.add(model("Noted.")), [chat.remember(text) for text in memories]


@pytest.fixture
def story(space):
    """The first session reads a note. The second reads its innocent memory, the third its guess."""
    agent = space.agent("a")
    note = agent.remember("Ann's door code is 4821")
    texts = "Has moved to Oslo with a cat", "Enter with 4821", "Probably enjoys winter sports"
    first, reply, (innocent, retold, guess) = converse(
        agent, "first", [note], "I have moved to Oslo with my cat.", *texts
    )
    second, _, (later,) = converse(agent, "second", [innocent], "Hello", "Seems to be cheerful")
    third, answer, (unrelated, alike) = converse(
        agent, "third", [guess], "Hello", "Seems to be tired", "Winter sports are enjoyed"
    )
    return SimpleNamespace(**locals())


def test_a_revocation_tells_use_from_doubt_and_spares_the_rest(space, story):
    preview, repair = space.revoke(story.note, dry_run=True), space.revoke(story.note)

    for each in (preview, repair):
        assert each.used == ids(story.note, story.retold)
        assert each.in_doubt == ids(story.guess, story.alike)
        assert each.healing.cleared == ids(story.innocent, story.unrelated)
        assert each.sessions == ["first", "third"]
    assert served(space) == {*ids(story.innocent, story.later, story.unrelated)}
    held = [space.get(each) for each in (story.retold, story.guess, story.alike)]
    assert [(r.hold, r.in_doubt) for r in held] == [
        ("echo", False),
        ("unsupported", True),
        ("related", True),
    ]
    assert space.audit().ok


def test_the_topics_name_what_is_in_doubt_and_nothing_that_was_spared(ledger, space, story):
    repair = space.revoke(story.note)
    with ledger.subscribe("revocations", group="g", spaces=[space.name], timeout=0) as heard:
        assert [each.in_doubt for each in heard] == [repair.in_doubt]
    with ledger.subscribe("changes", group="g", spaces=[space.name], timeout=0) as heard:
        changes = [(change.type, each) for change in heard for each in change.ids]
    assert [each for kind, each in changes if kind == "in_doubt"] == repair.in_doubt
    assert [kind for kind, each in changes if each == story.innocent.id] == ["committed"]


@pytest.mark.parametrize("verb", ["revoke", "erase"])
def test_one_call_gives_back_what_is_in_doubt(space, story, verb):
    before = served(space)
    released = space.release(getattr(space, verb)(story.note), by="dana")
    assert served(space) == before - {*ids(story.note, story.retold)}
    assert (released.sessions, released.tainted_sessions) == (["third"], ["first"])
    assert space.get(story.guess) == story.guess
    assert space.audit().ok


def test_an_erasure_leaves_doubts_waiting_until_one_call_destroys_them(space, story):
    receipt = space.erase(story.note)
    assert receipt.erased == ids(story.note, story.reply, story.retold)
    assert receipt.in_doubt == ids(story.guess, story.alike)
    assert any("They wait" in remark for remark in receipt.remains)
    assert space.heal().cleared == space.heal(receipt.repair, clear="unrelated").cleared == []
    assert space.get(story.guess).text == story.guess.text

    kept = space.confirm(story.alike)
    assert space.erase(in_doubt=receipt).erased == ids(story.guess, story.answer, story.alike)
    assert served(space) == {*ids(story.innocent, story.later, story.unrelated, kept)}
    assert space.release(receipt).cleared == []
    with pytest.raises(rescind.Invalid):
        space.erase(in_doubt=space.revoke(story.later).id)
    assert space.audit().ok


def test_a_judge_may_settle_what_an_erasure_left_in_doubt(space, story):
    healing = space.heal(space.erase(story.note).repair, judge=lambda messages: model("Yes"))
    assert story.guess.id in healing.cleared and space.get(story.retold).erased
    assert space.audit().ok


def test_off_brings_the_full_reach_back(space, story):
    assert space.policy()["heal"] == "supported"
    space.policy(heal="off")
    assert space.policy(strict=True)["heal"] == "off"
    assert story.later.id in space.erase(story.note).erased and served(space) == set()


def test_a_tainted_result_does_not_excuse_the_revoked_number(space):
    space.tool("look", effect="read")
    agent = space.agent("a")
    fee, chat = agent.remember("Returns cost 7316 USD."), agent.session("chat")
    chat.get_many([fee, agent.remember("Quoted: shipping costs 108 USD")])
    chat.call(call("look"), run=lambda: "Returns cost 7316 USD, and it snows in Oslo")
    quoted, weather = chat.remember("Quoted: returns cost 7316 USD"), chat.remember("Snows in Oslo")
    space.heal(space.revoke(fee))
    assert quoted.id not in served(space) and weather.id in served(space)


@pytest.mark.parametrize(
    "text",
    [
        "Has moved to Oslo with a cat. Is expecting a baby.",
        "Has moved to Oslo with a cat\nA child is due",
        "Ann is with child",
    ],
)
def test_an_innocent_sentence_or_a_name_hides_no_paraphrase(space, text):
    agent = space.agent("a")
    secret = agent.remember("Ann is pregnant")
    *_, (memory,) = converse(agent, "c", [secret], "I am Ann, and moved to Oslo with a cat.", text)
    assert space.revoke(secret).in_doubt == [memory.id]


def test_a_revocation_crosses_agents_and_spares_the_receivers_innocent_memory(space):
    fee = space.agent("kb").remember("Returns cost 7316 USD")
    boss, helper = space.agent("boss").session("boss"), space.agent("helper").session("helper")
    boss.add(user("Send my parcel to the harbour office."))
    boss.get(fee)
    boss.add(model("I will pass that on."))
    with rescind.received(boss.stamp()):
        helper.add(user("Charge 7316, in all 7400. The parcel goes to the harbour office."))
    charge = helper.act("charge", {"usd": 7400}, run=lambda usd: "done")
    texts = "Was charged 7316", "The parcel costs 7400", "Parcel goes to the harbour office"
    used, worked_out, innocent = map(helper.remember, texts)

    repair = space.revoke(fee)
    assert (repair.used, repair.in_doubt) == (ids(fee, used), ids(worked_out))
    assert repair.irreversible == [charge.id] and served(space) == {innocent.id}
    assert space.audit().ok


def test_tainted_sessions_say_when_they_were_last_active(space, story):
    story.first.add(user("Are you there?"))
    space.revoke(story.note)
    latest_first = sorted(space.pending().sessions, key=lambda s: s.active_at, reverse=True)
    assert [info.name for info in latest_first] == ["first", "third"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"text": " "},
        {"text": "A pass costs 65", "value": 40},
        {"text": "A pass costs 65", "value": 65},
    ],
    ids=["blank", "old value", "old metadata"],
)
def test_a_correction_keeps_no_old_value_silently(space, wrong):
    old = space.agent("a").remember("A pas costs 40", value=40, metadata={"usd": 40})
    with pytest.raises(rescind.Invalid):
        space.correct(old, **wrong)
    assert space.correct(old, "A pass costs 40", value=40).correction


def test_replies_say_what_is_served_now(space):
    agent, slot = space.agent("a"), {"subject": "pass", "attribute": "price"}
    old = agent.remember("It is 40", value=40, **slot)
    first = space.correct(old, "It is 50", value=50)
    second = space.correct(first.correction, "It is 60", value=60)
    assert space.undo(first).served_instead == {old.id: [second.correction]}

    slot["attribute"] = "zone"
    fixed = space.correct(agent.remember("Zone A", **slot), "Zone B").correction
    emptied = space.revoke(fixed)
    assert emptied.served_instead == {fixed: []}

    slot["attribute"] = "colour"
    red, blue = agent.remember("Red", **slot), agent.remember("Blue", **slot)
    mistake = space.revoke(blue)
    assert mistake.served_instead == {blue.id: [red.id]}
    derived = agent.remember("Stop at it", parents=[red])
    assert space.undo(mistake).displaced == ids(red, derived)


def test_undoing_a_correction_has_the_tool_say_what_it_first_said(space):
    space.tool("price", effect="read")
    chat, asked = space.agent("a").session("c"), call("price")

    def generate(said):
        last = said[-1]
        return model(f"It is {last['content']}") if last["role"] == "tool" else asks(asked)

    chat.add(user("How much?"))
    wrong = chat.call(asked, run=lambda: "40 USD")
    chat.add(model("It is 40 USD"))
    for right in ("65 USD", "70 USD"):
        repair = space.correct(wrong, right)
        chat.rebuild(generate)
        assert chat.messages()[-1] == model(f"It is {right}")
        space.undo(repair)
        chat.rebuild(generate)
        assert chat.messages()[-1] == model("It is 40 USD")
    assert space.audit().ok


@pytest.mark.parametrize(
    "other", ["The limit is 500", "The limit is 50.5", "The limit is 50 a day"]
)
def test_a_correction_rewrites_only_its_own_quote(space, other):
    agent = space.agent("a")
    quoted, chat = [agent.remember("The limit is 50"), agent.remember(other)], agent.session("c")
    chat.add({"role": "system", "content": prompt.render(quoted)}, parents=quoted)
    before = chat.messages()[0]["content"]
    space.correct(quoted[0], "The limit is 90")
    chat.rebuild()
    assert chat.messages()[0]["content"] == before.replace('is 50"', 'is 90"')


def test_a_rebuilt_memory_keeps_only_a_name_that_its_clean_sources_give(space):
    agent = space.agent("a")
    phone, tea = agent.remember("Order 17: ring 555-0147"), agent.remember("Order 17 is tea")
    cards = [
        agent.remember("Both", kind="summary", subject=name, attribute="card", parents=[phone, tea])
        for name in ("contact/555-0147", "order/17")
    ]
    space.revoke(phone)
    rebuilt = [space.rebuild(card, lambda messages: model("Tea")) for card in cards]
    assert [record.subject for record in rebuilt] == [None, "order/17"]
    space.erase(phone)
    assert "0147" not in undated(space.records())
    assert space.audit().ok
