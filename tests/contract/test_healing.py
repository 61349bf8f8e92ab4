"""Giving back what a repair that spared nothing has reached (G8), undoing and correcting."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import rescind
from rescind import prompt
from tests.chats import call, model, user
from tests.contents import undated


def served(space):
    return {record.text for record in space.agent("reader").records()}


def converse(agent, name, reads, said, *memories):
    chat = agent.session(name)
    chat.add(user(said))
    chat.get_many(reads)
    chat.add(model("Noted."))
    return chat, [chat.remember(text) for text in memories]


@pytest.fixture
def space(space):
    space.policy(heal="off")
    return space


@pytest.fixture
def story(space):
    """One session reads a note and writes three memories. Another reads only the innocent one."""
    agent = space.agent("a")
    note = agent.remember("Ann's door code is 4821")
    first, (innocent, retold, guessed) = converse(
        agent,
        "first",
        [note],
        "I have moved to Oslo with my cat.",
        "Has moved to Oslo with a cat",
        "Enter with 4821",
        "Probably enjoys winter sports",
    )
    second, (later,) = converse(agent, "second", [innocent], "I cycle to work.", "Cycles to work")
    action = second.act("greet", basis=[], run=lambda: "done")
    return SimpleNamespace(**locals())


def test_what_only_saw_a_fact_comes_back_under_its_own_id(space, story):
    repair = space.revoke(story.note)
    assert served(space) == set()
    assert list(repair.exposed) == repair.quarantined and "4 of these only saw" in repair.advice
    assert repair.irreversible == [story.action.id]

    preview = space.heal(repair, dry_run=True)
    assert served(space) == set()
    healing = space.heal(repair)

    assert (preview.cleared, preview.held) == (healing.cleared, healing.held)
    assert {story.innocent.id, story.later.id, story.action.id} <= set(healing.cleared)
    assert healing.reasons == {story.retold.id: "echo", story.guessed.id: "unsupported"}
    assert (healing.sessions, healing.tainted_sessions) == (["second"], ["first"])
    assert space.get(story.innocent) == story.innocent
    assert story.second.messages() and story.first.tainted
    assert space.pending().irreversible == []
    assert space.heal().cleared == []
    assert space.audit().ok


@pytest.mark.parametrize(("level", "back"), [("exact", 0), ("supported", 2), ("unrelated", 3)])
def test_each_level_asks_less_than_the_one_before(space, story, level, back):
    space.heal(space.revoke(story.note), clear=level)
    assert len(served(space)) == back
    assert story.retold.text not in served(space)


def test_a_cleared_record_is_reached_again_and_is_sound_meanwhile(space, story):
    space.trust("a", 0.95)
    space.heal(space.revoke(story.note))
    assert space.confirm(story.innocent).id == story.innocent.id
    story.agent.act("ship", basis=[story.innocent], run=lambda: None)
    again = space.revoke(space.session("first").turns()[0])
    assert story.later.id in again.quarantined
    assert story.action.id in again.irreversible
    assert space.heal(again).reasons[story.innocent.id] == "echo"


def test_a_judge_is_stricter_or_settles_a_close_case_but_clears_no_echo(space, story):
    repair, asked = space.revoke(story.note), []

    def judge(messages):
        asked.append(messages[0]["content"])
        return model("Yes." if "winter" in asked[-1] else "No, it does not.")

    preview = space.heal(repair, judge=judge, dry_run=True)
    healing = space.heal(repair, judge=judge)
    assert preview.reasons == healing.reasons
    assert healing.reasons[story.innocent.id] == "judged"
    assert served(space) == {story.guessed.text}
    assert not any("Enter with" in question for question in asked)
    assert space.audit().ok


def test_a_healing_whose_judge_fails_ends_and_clears_nothing_on_its_behalf(space, story):
    def judge(messages):
        raise TimeoutError

    repair = space.revoke(story.note)
    with pytest.raises(TimeoutError):
        space.heal(repair, judge=judge)
    assert served(space) == set()
    assert story.innocent.id in space.heal(repair).cleared


def test_slots_are_decided_again(space):
    agent, slot = space.agent("a"), {"subject": "ann", "attribute": "city"}
    agent.remember("Lives in Lyon", value="Lyon", **slot)
    note = agent.remember("The code is 4821")
    chat, _ = converse(agent, "c", [note], "I live in Oslo now.")
    oslo = chat.remember("Lives in Oslo", value="Oslo", **slot)
    card = agent.remember("Send post to Norway", parents=[oslo])

    space.heal(repair := space.revoke(note))
    assert repair.restored and agent.belief(**slot).id == oslo.id
    assert space.get(card).state == "committed"

    repair = space.revoke(note)
    bern = agent.remember("Lives in Bern", value="Bern", **slot)
    space.heal(repair)
    assert agent.belief(**slot).id == bern.id
    assert (space.get(oslo).state, space.get(card).reason) == ("superseded", "stale")
    space.revoke(bern)
    assert space.get(card).state == "committed"
    assert space.audit().ok


def test_a_result_supports_a_memory_unless_its_call_carried_the_fact_in(space):
    space.tool("look", effect="read")
    agent = space.agent("a")
    note, chat = agent.remember("Ann's order is 9917"), agent.session("c")
    chat.get(note)
    chat.add(user("How is the weather, and my parcel?"))
    chat.call(call("look", "c1", topic="weather"), run=lambda topic: "Heavy snow falls in Oslo")
    chat.call(call("look", "c2", topic="9917"), run=lambda topic: "The parcel holds insulin pens")
    chat.add(model("There you are."))
    snow, _ = chat.remember("Heavy snow in Oslo"), chat.remember("The parcel holds insulin pens")
    space.heal(space.revoke(note))
    assert served(space) == {snow.text}


def test_undo_puts_everything_back(space, story):
    cited = story.agent.remember("Ann has a door", parents=[story.note])
    before = list(space.records())
    for take_back in (space.revoke, space.quarantine):
        healing = space.undo(take_back(story.note), note="the wrong record")
        assert list(space.records()) == before
        assert cited.id in healing.cleared and sorted(healing.sessions) == ["first", "second"]
        assert not space.pending()
    assert space.audit().ok


def test_undo_leaves_other_revocations_in_force(space, story):
    mistake, right = space.revoke(story.note), space.revoke(story.innocent)
    healing = space.undo(mistake)
    assert served(space) == {story.note.text, story.retold.text, story.guessed.text}
    assert healing.reasons == {story.later.id: "other_repair"}
    assert story.second.tainted and not story.first.tainted
    space.undo(right)
    assert len(served(space)) == 5
    assert space.audit().ok


def test_undo_keeps_what_an_earlier_healing_had_cleared(space, story):
    space.heal(space.revoke(story.note))
    before = served(space)
    space.undo(space.revoke(space.session("first").turns()[0]))
    assert served(space) == before


def test_an_erasure_cannot_be_undone(space, story):
    repair = space.revoke(story.note)
    receipt = space.erase(story.note)
    for each in (repair, receipt.repair):
        with pytest.raises(rescind.Invalid, match="cannot be undone"):
            space.undo(each)
    with pytest.raises(rescind.Invalid, match="dry run"):
        space.undo(space.revoke(story.note, dry_run=True))
    with pytest.raises(rescind.NotFound):
        space.heal(story.note.id)


def test_an_erasure_spares_what_a_healing_clears(space, story):
    plain = space.erase(story.note, dry_run=True)
    assert story.later.id in plain.erased and "Without heal='off'" in plain.repair.advice

    preview = space.erase(story.note, heal="supported", dry_run=True)
    receipt = space.erase(story.note, heal="supported")
    assert preview.erased == receipt.erased
    assert {story.note.id, story.retold.id} <= set(receipt.erased)
    assert served(space) == {story.innocent.text, story.later.text}
    assert (receipt.repair.sessions, receipt.repair.irreversible) == (["first"], [])
    assert "4821" not in undated(space.records())
    assert story.agent.remember("Likes bicycles", parents=[story.later]).state == "committed"
    assert space.audit().ok


def test_a_correction_takes_the_wrong_values_place(space):
    space.trust("tariff", 0.95)
    agent, slot = space.agent("a", sources=["tariff"]), {"subject": "pass", "attribute": "price"}
    agent.remember("A pass costs 30", value=30, source="tariff", **slot)
    wrong = agent.remember("A pass costs 40", value=40, source="tariff", **slot)
    hours = agent.remember("Open daily")
    digest = agent.remember("Daily, for 40", kind="summary", parents=[wrong, hours])
    charge = agent.act("charge", {"usd": 40}, basis=[wrong], run=lambda usd: None)
    chat = agent.session("c")
    shown = chat.get_many([wrong, hours])
    chat.add({"role": "system", "content": prompt.render(shown)}, parents=shown)
    chat.add(user("How much?"))
    chat.add(model("It is 40."))

    repair = space.correct(wrong, "A pass costs 65", value=65, by="dana")
    right = agent.belief(**slot)
    assert (right.id, right.value, right.state) == (repair.correction, 65, "action_safe")
    assert (repair.irreversible, repair.restored) == ([charge.id], [])

    healing = space.heal(repair, generate=lambda said: model(f"I read {said[0]['content']}"))
    assert healing.sessions == ["c"]
    (rewritten,) = map(space.get, healing.rebuilt)
    assert rewritten.replaces == digest.id and "65" in rewritten.text
    assert all(word in chat.messages()[-1]["content"] for word in ("costs 65", "Open daily"))
    assert "costs 40" not in str(chat.messages()) + rewritten.text

    space.erase(wrong)
    assert agent.belief(**slot).value == 65
    assert space.audit().ok


def test_correcting_an_old_value_leaves_the_present_one(space):
    agent, slot = space.agent("a"), {"subject": "pass", "attribute": "price"}
    old, _ = (agent.remember(f"costs {usd}", value=usd, **slot) for usd in (40, 70))
    repair = space.correct(old, "costs 65", value=65)
    assert [record.value for record in agent.history(**slot)] == [70, 65]
    assert agent.belief(**slot).value == 70
    space.undo(repair)
    assert [record.value for record in agent.history(**slot)] == [40, 70]


def test_a_rebuilt_session_gets_a_tools_corrected_result(space):
    space.tool("price", effect="read")
    chat, asking = space.agent("a").session("c"), call("price")
    chat.add(user("How much?"))
    wrong = chat.call(asking, run=lambda: "40 USD")
    chat.add(model("It is 40 USD"))

    space.correct(wrong, "65 USD")
    chat.rebuild(lambda said: model(f"It is {said[-1]['content']}"))
    assert chat.messages()[-1]["content"] == "It is 65 USD"
    space.erase(wrong)
    assert chat.messages()[-1]["content"] == "It is 65 USD"
    with pytest.raises(rescind.Invalid, match="not a memory, an observation or the result"):
        space.correct(chat.turns()[0], "How little?")
    assert space.audit().ok


def test_revoking_all_that_a_tool_said_in_an_hour(space):
    space.tool("price", effect="read")
    space.tool("stock", effect="read")
    chat = space.agent("a").session("c")

    def look(tool, name):
        return chat.call(call(tool, name), run=lambda: name)

    look("price", "early")
    start = datetime.now(UTC)
    during, _ = look("price", "during"), look("stock", "other")
    direct = space.agent("b").act("price", run=lambda: "also during")
    end = datetime.now(UTC)
    look("price", "late")

    window = {"tool": "price", "since": start, "until": end}
    assert {during.id, direct.id} < {record.id for record in space.records(**window)}
    assert space.revoke(**window).revoked == [during.id, direct.id]
    assert space.revoke(source="price", since=start, until=end, dry_run=True).revoked == []


def test_revoking_by_agent_and_by_session(space):
    good, bad = space.agent("good").remember("x"), space.agent("bad").remember("y")
    chat = space.agent("good").session("c")
    said = chat.add(user("hi"))
    assert space.revoke(agent="bad").revoked == [bad.id]
    assert space.revoke(session=chat).revoked == [said.id]
    assert space.revoke(agent="nobody").id is None
    assert served(space) == {good.text}
    with pytest.raises(rescind.NotFound):
        space.revoke(session="misspelt")


def test_a_summary_that_comes_out_the_same_spares_those_who_read_it(space):
    agent, calls = space.agent("a"), []
    aside, fact = agent.remember("The code is 4821"), agent.remember("Open daily")
    digest = agent.remember("Opening hours: daily", kind="summary", parents=[aside, fact])
    converse(agent, "c", [digest], "When is it open?")

    def generate(messages):
        calls.append(messages)
        return model("Opening hours: daily")

    healing = space.heal(space.revoke(aside), clear="exact", generate=generate)
    assert digest.id in healing.cleared and healing.rebuilt == []
    assert (healing.sessions, len(calls)) == (["c"], 1)
    assert space.audit().ok


@pytest.mark.parametrize(
    "hidden", [{"metadata": {"pin": ["X4417Q"]}}, {"subject": "ann", "attribute": "X4417Q"}]
)
def test_an_echo_is_found_in_any_field(space, hidden):
    chat = space.agent("a").session("c")
    secret = chat.add(user("My code is X4417Q"))
    chat.add(user("I live in Oslo"))
    chat.remember("Lives in Oslo", **hidden)
    kept = chat.remember("Lives in Oslo", metadata={"pin": None, "by": "extractor"})
    space.erase(secret, heal="supported")
    assert list(space.agent("a").records()) == [kept]


def test_an_exact_healing_vouches_for_no_metadata(space):
    chat = space.agent("a").session("c")
    secret = chat.add(user("My code is X4417Q"))
    chat.add(user("I live in Oslo"))
    chat.remember("I live in Oslo", metadata={"pin": "X4417Q"})
    plain = chat.remember("I live in Oslo")
    healing = space.heal(space.revoke(secret), clear="exact", generate=lambda said: model("Hello"))
    assert plain.id in healing.cleared and len(healing.rebuilt) == 1
    assert "X4417Q" not in str(list(space.agent("a").records()))
