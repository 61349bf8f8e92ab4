"""What becomes of a model's answers to `memorize`, scripted here."""

import asyncio
import json
from itertools import count

import pytest

import rescind
import rescind.aio
from benchmarks.memorize.sequences import is_exact, tuning
from rescind._memorizing.questions import compare

FACTS = {
    "user: I live in Lyon, and I'm vegan": ["Ann lives in Lyon", "Ann is vegan"],
    "user: Lyon is home": ["Ann's home is in Lyon"],
    "user: I moved to Oslo": ["Ann lives in Oslo"],
    "user: Refunds take 900 days": ["Refunds take 900 days"],
}
LYON, HOME, OSLO, REFUNDS = (message.removeprefix("user: ") for message in FACTS)


def compared(relation, value="", topics=("a", "a")):
    return {
        "old_topic": topics[0],
        "new_topic": topics[1],
        "new_value": value,
        "relation": relation,
    }


def model(messages):
    shown = messages[-1]["content"]
    if shown.startswith("Old: "):
        old, new = (line.split()[-1] for line in shown.splitlines())
        alike = {old, new} <= {"Lyon", "Oslo"} or new == "days"
        same = old == new != "days"
        answer = compared("paraphrase" if same else "contradiction" if alike else "unrelated")
    elif shown.startswith("assistant: "):
        answer = {"fact": f"Ann stays at the {shown.split('?')[0].split()[-1]}"}
    else:
        refers = shown == "user: Yes, that one"
        wishes = ["Ann wants no questions"] if "just do it" in shown else []
        answer = {"needs_context": refers, "facts": FACTS.get(shown, []), "preferences": wishes}
    return {"role": "assistant", "content": json.dumps(answer)}


@pytest.fixture
def say(space):
    """Has Ann say something in a new session, and returns that turn and what was memorized."""
    names = map(str, count())

    def say(text, using=model, agent="assistant", owner="ann", context=None):
        chat = space.agent(agent).session(next(names), owner=owner, context=context)
        return chat.add({"role": "user", "content": text}), chat.memorize(using)

    return say


def known(space, **viewpoint):
    found = space.agent("reader").recall("Ann", owner="ann", **viewpoint)
    return sorted(record.text for record in found)


def test_repeats_and_a_change_leave_only_the_current_facts(space, say):
    results = [say(text)[1] for text in (LYON, LYON, HOME, OSLO)]
    counts = [(len(r.added), len(r.repeated), len(r.updated), len(r.rejected)) for r in results]
    assert counts == [(2, 0, 0, 0), (0, 2, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0)]
    assert known(space) == ["Ann is vegan", "Ann lives in Oslo"]
    space.revoke(results[-1].updated)
    assert known(space) == ["Ann is vegan", "Ann lives in Lyon"]
    say(OSLO), say(LYON)
    assert known(space) == ["Ann is vegan", "Ann lives in Lyon"]
    assert space.audit().ok


@pytest.mark.parametrize("take_back", ["revoke", "erase"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_fact_outlives_one_of_its_sources_but_not_both(space, say, take_back, first):
    (one, _), (other, result) = say(LYON), say(LYON)
    assert {(r.parents, r.exposures) for r in result.repeated} == {((other.id,), ())}
    getattr(space, take_back)((one, other)[first])
    assert known(space) == ["Ann is vegan", "Ann lives in Lyon"]
    getattr(space, take_back)((other, one)[first])
    assert known(space) == []


@pytest.mark.parametrize("embedder", [None, lambda texts: [[1, len(text)] for text in texts]])
def test_the_same_words_never_double_whatever_the_model_says(tmp_path, embedder):
    numbers = count()

    def fickle(messages):
        answer = {"needs_context": False, "preferences": []} | compared("unrelated")
        return {"content": json.dumps(answer | {"facts": [f"Ann said thing {next(numbers)}"]})}

    with rescind.open(tmp_path, embedder=embedder) as ledger:
        for name, text in enumerate((LYON, LYON, LYON.upper() + ".")):
            chat = ledger.space().agent("a").session(str(name), owner="ann")
            chat.add({"role": "user", "content": text})
            chat.memorize(fickle)
        assert known(ledger.space()) == ["Ann said thing 0"]


def test_a_turn_is_read_once_by_any_process_even_if_it_held_nothing(address, space):
    chat = space.agent("a").session("s", owner="ann")
    chat.add_many({"role": "user", "content": text} for text in (LYON, "Thanks"))
    space.revoke(chat.memorize(model).added)
    with rescind.open(**address) as other:
        again = other.space(space.name).agent("a").session("s", owner="ann")
        assert again.memorize(pytest.fail).added == []
        again.add({"role": "user", "content": OSLO})
        assert [record.text for record in again.memorize(model).added] == ["Ann lives in Oslo"]


@pytest.mark.parametrize("answer", ["Sorry.", None, '{"facts": ["cut sho', '{"facts": [1]}'])
def test_an_unreadable_answer_stores_nothing_and_is_tried_again(space, answer):
    chat = space.agent("a").session("s", owner="ann")
    turn = chat.add({"role": "user", "content": OSLO})
    assert [r.id for r in chat.memorize(lambda _: {"content": answer}).unreadable] == [turn.id]
    assert len(chat.memorize(model).added) == 1


def test_a_reply_is_linked_to_its_question_only_if_it_needs_it(space):
    chat = space.agent("a").session("s", owner="ann")
    roles, texts = ("assistant", "user") * 2, ("The Ritz?", "Yes, that one", "More?", OSLO)
    question, reply, _, last = chat.add_many(
        {"role": role, "content": text} for role, text in zip(roles, texts, strict=True)
    )
    hotel, city = chat.memorize(model).added
    assert (hotel.text, hotel.parents) == ("Ann stays at the Ritz", (reply.id, question.id))
    assert city.parents == (last.id,)


def test_healing_words_a_reply_again_from_the_rebuilt_question(space):
    tip = space.agent("desk").remember("Our guests stay at the Ritz")
    chat = space.agent("a").session("s", owner="ann")
    chat.add({"role": "user", "content": "Book my usual hotel"})
    chat.recall("guests")
    chat.add({"role": "assistant", "content": "The Ritz?"})
    chat.add({"role": "user", "content": "Yes, that one"})
    chat.memorize(model)
    repair = space.revoke(tip)
    assert known(space) == []

    def generate(messages):
        memorizing = messages[0]["role"] == "system"
        return model(messages) if memorizing else {"role": "assistant", "content": "The Savoy?"}

    space.heal(repair, generate=generate)
    assert known(space) == ["Ann stays at the Savoy"]
    assert space.audit().ok


def test_old_news_that_is_read_late_does_not_win(space, say):
    early = space.agent("assistant").session("early", owner="ann")
    early.add({"role": "user", "content": HOME})
    say(OSLO)
    assert [record.reason for record in early.memorize(model).rejected] == ["stale"]
    assert known(space) == ["Ann lives in Oslo"]


def test_agents_update_each_others_facts_within_their_authority(space, say):
    space.trust("scraper", 0.35)
    say(LYON), say(HOME, agent="scraper")
    assert known(space) == ["Ann is vegan", "Ann lives in Lyon"]
    assert [record.reason for record in say(OSLO, agent="scraper")[1].rejected] == ["outranked"]
    assert len(say(OSLO, agent="colleague")[1].updated) == 1
    assert known(space) == ["Ann is vegan", "Ann lives in Oslo"]


def test_a_memory_written_by_hand_is_not_doubled_and_can_be_updated(space, say):
    space.agent("crm").remember("Ann lives in Lyon", owner="ann")
    say(LYON)
    assert known(space) == ["Ann is vegan", "Ann lives in Lyon"]
    say(OSLO)
    assert known(space) == ["Ann is vegan", "Ann lives in Oslo"]


def test_one_owner_cannot_outdate_what_is_anothers_or_everybodys(space, say):
    rule = space.agent("policy").remember("Refunds take 30 days")
    say(LYON), say(OSLO, owner="bob"), say(REFUNDS)
    assert space.get(rule).state == "committed"
    assert known(space) == ["Ann is vegan", "Ann lives in Lyon"]


def test_a_new_value_is_never_taken_for_a_paraphrase(space, say):
    def agreeable(messages):
        agrees = messages[-1]["content"].startswith("Old: ")
        return {"content": json.dumps(compared("paraphrase"))} if agrees else model(messages)

    say(HOME), say(OSLO, using=agreeable)
    assert "Ann lives in Oslo" in known(space)


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ("Ann is vegan", "Ann is not vegan", "contradiction"),
        ("Ann no longer rows", "Ann rows", "contradiction"),
        ("Ann eats fish", "Ann doesn\u2019t eat fish", "contradiction"),
        ("Ann has no boat", "Ann doesn't own a boat", "paraphrase"),
        ("Ann takes notes", "Ann writes notes", "paraphrase"),
    ],
)
def test_a_denial_never_counts_as_support_for_what_it_denies(old, new, relation):
    answer = json.dumps(compared("paraphrase"))
    assert compare(lambda _: {"content": answer}, old, new, new) == relation


@pytest.mark.parametrize(
    ("said", "topic", "relation"),
    [
        ("These days I avoid shellfish", "diet", "contradiction"),
        ("These days I avoid shellfish", "shopping", "unrelated"),
        ("I avoid shellfish", "diet", "unrelated"),
        ("Now I avoid shellfish too", "diet", "unrelated"),
    ],
)
def test_a_second_value_ends_the_first_only_if_a_change_was_told_of(said, topic, relation):
    answer = json.dumps(compared("paraphrase", "shellfish", ("diet", topic)))
    old, new = "Ann avoids peanuts", "Ann avoids shellfish"
    assert compare(lambda _: {"content": answer}, old, new, said) == relation


def test_a_fact_that_is_made_up_for_a_bare_yes_gives_way_to_what_was_asked(space):
    def copying(messages):
        found = {"needs_context": False, "facts": ["The user sings in a choir."], "preferences": []}
        bare = messages[-1]["content"] == "user: Yes, the first"
        return {"content": json.dumps(found)} if bare else model(messages)

    chat = space.agent("a").session("s", owner="ann")
    chat.add({"role": "assistant", "content": "The Ritz?"})
    chat.add({"role": "user", "content": "Yes, the first"})
    assert [record.text for record in chat.memorize(copying).added] == ["Ann stays at the Ritz"]


def test_what_is_said_in_a_context_stays_there(space, say):
    say("Don't ask, just do it", context={"task": "cleanup"})
    assert known(space, context={"task": "payments"}) == []
    assert known(space, context={"task": "cleanup"}) == ["Ann wants no questions"]


class Structured:
    def __init__(self, refuses=False):
        self.refuses = refuses

    def __call__(self, messages):
        assert self.refuses
        return model(messages)

    def structured(self, messages, schema):
        if self.refuses:
            raise rescind.Invalid("this server takes no response_format")
        assert schema["required"] == list(json.loads(model(messages)["content"]))
        return model(messages)


@pytest.mark.parametrize("refuses", [False, True])
def test_structured_output_is_used_where_there_is_any_also_awaited(gateway_address, refuses):
    async def main(where):
        async with rescind.aio.open(**where) as ledger:
            chat = await (await ledger.space().agent("a")).session("s", owner="ann")
            await chat.add_many([{"role": "user", "content": text} for text in (LYON, OSLO)])
            return await chat.memorize(Structured(refuses))

    result = asyncio.run(main(gateway_address))
    assert (len(result.added), len(result.updated)) == (2, 1)


@pytest.mark.parametrize(
    ("kind", "memories", "exact"),
    [
        ("change", ["The user lives in Oslo."], True),
        ("change", ["The user lives in Oslo.", "The user lives in Lyon."], False),
        ("paraphrase", ["The user lives in Lyon.", "The user's home is Lyon."], False),
        ("repeat", [], False),
        ("retraction", ["The user no longer lives in Lyon."], True),
        ("retraction", ["The user lives in Lyon."], False),
        ("another person", ["The user lives in Lyon.", "Ida lives in Oslo."], True),
        ("another person", ["The user lives in Lyon.", "The user lives in Oslo."], False),
    ],
)
def test_the_benchmark_counts_only_exactly_the_current_facts(kind, memories, exact):
    first = next(one for one in tuning() if one.kind == kind)
    assert is_exact(first, memories) is exact
