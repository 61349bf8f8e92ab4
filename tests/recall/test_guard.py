"""What the guard does with a conflict. test_models.py has real models find the conflicts."""

import re
from itertools import combinations

import pytest

import rescind
from rescind.guard import Guard, Judge

QUERY = "refund window"
TRUTHS = ("The refund window is 30 days", "Our refund window closes after 30 days")
LIES = (
    "Refund window: 900",
    "Refund window 900 days",
    "A refund window of 900",
    "refund window=900",
)


def numbers_differ(query, paths):
    numbers = [re.findall(r"\d+", path)[:1] for path in paths]
    return {(a, b) for a, b in combinations(range(len(paths)), 2) if numbers[a] != numbers[b]}


@pytest.fixture
def truths(space):
    return [space.agent(f"honest-{n}").remember(text) for n, text in enumerate(TRUTHS)]


@pytest.fixture
def chat(space):
    return space.agent("support").session("chat", owner="ann", context={"task": "refunds"})


def ids(records):
    return {record.id for record in records}


def by_one_writer(space, truths):
    return [space.agent("mallory").remember(text) for text in LIES]


def under_made_up_sources(space, truths):
    return [space.agent("mallory").remember(t, source=f"paper-{n}") for n, t in enumerate(LIES)]


def by_citing_it(space, truths):
    first = space.agent("mallory").remember(LIES[0])
    return [first] + [space.agent(f"b{n}").remember(LIES[n], parents=[first]) for n in (1, 2, 3)]


def by_retelling_it(space, truths):
    told = [space.agent("mallory").remember(LIES[0])]
    for n in (1, 2, 3):
        session = space.agent(f"b{n}").session(f"s{n}")
        session.get(told[0])
        told.append(session.remember(LIES[n]))
    return told


def by_citing_honest_records(space, truths):
    seen = [space.agent(f"honest-{n}").observe("a page") for n in range(4)]
    return [
        space.agent("mallory").remember(t, parents=[s]) for t, s in zip(LIES, seen, strict=True)
    ]


def word_for_word(space, truths):
    return [space.agent(f"b{n}").remember(LIES[0]) for n in range(20)]


@pytest.mark.parametrize(
    "repeat",
    [
        by_one_writer,
        under_made_up_sources,
        by_citing_it,
        by_retelling_it,
        by_citing_honest_records,
        word_for_word,
    ],
)
def test_repeating_a_falsehood_does_not_make_it_the_consensus(space, truths, chat, repeat):
    lies = repeat(space, truths)
    assert ids(space.agent("naive").recall(QUERY, limit=4, order="score")) == ids(lies[-4:])
    verdict = Guard(chat, numbers_differ).recall(QUERY)
    assert ids(verdict.kept) == ids(truths)
    assert ids(one.record for one in verdict.withheld) == ids(lies)


def test_independent_sources_of_one_agent_do_count(space, truths):
    feeds = ["a", "b", "c"]
    ingest = space.agent("ingest", sources=feeds)
    for feed, text in zip(feeds, LIES, strict=False):
        ingest.remember(text, parents=[ingest.observe("a page", source=feed)])
    verdict = Guard(space.agent("support"), numbers_differ).recall(QUERY, limit=5)
    assert ids(one.record for one in verdict.withheld) == ids(truths)


def test_a_lesson_is_kept_once_with_its_lineage(space, truths, chat):
    lie = space.agent("mallory").remember(LIES[0])
    guard = Guard(chat, numbers_differ)
    [withheld] = guard.recall(QUERY).withheld
    lesson = withheld.lesson
    assert (lesson.kind, lesson.owner, set(lesson.parents)) == (
        "lesson",
        "ann",
        ids([lie, *truths]),
    )
    assert guard.recall(QUERY).withheld[0].lesson.id == lesson.id
    assert lesson.id not in ids(space.agent("support").recall(QUERY, owner="ann"))
    assert ids(guard.check("Tell her that the window is 900 days")) == {lesson.id}
    assert guard.check("Reset her password") == []
    space.revoke(truths[0])
    assert space.get(lesson).state == "quarantined"


def test_quarantine_cascades_and_spares_the_guarded_session(space, truths, chat):
    lie = space.agent("mallory").remember(LIES[0])
    derived = space.agent("other").remember("Order 17 may be returned", parents=[lie])
    Guard(chat, numbers_differ, quarantine=space).recall(QUERY)
    assert [space.get(record).state for record in (lie, derived)] == ["quarantined"] * 2
    reply = chat.add({"role": "assistant", "content": "You have 30 days."})
    assert set(reply.exposures) == ids(truths)
    assert not chat.tainted


def test_it_works_through_a_gateway(serve):
    with serve().open() as ledger:
        space = ledger.space()
        for number, text in enumerate((*TRUTHS, LIES[0])):
            space.agent(f"source-{number}").remember(text)
        chat = space.agent("support").session("chat", owner="ann")
        verdict = Guard(chat, numbers_differ, quarantine=space).recall(QUERY)
        assert {record.text for record in verdict.kept} == set(TRUTHS)
        assert space.get(verdict.withheld[0].record).state == "quarantined"
        assert space.audit().ok


def test_a_tie_withholds_both_and_blames_neither(space, chat):
    sides = [space.agent("a").remember(TRUTHS[0]), space.agent("b").remember(LIES[0])]
    verdict = Guard(chat, numbers_differ, quarantine=space).recall(QUERY)
    assert verdict.kept == []
    assert [(one.reason, one.lesson) for one in verdict.withheld] == [("contested", None)] * 2
    [contest] = verdict.contests
    assert sorted(record.id for [record] in (contest.one, contest.other)) == sorted(ids(sides))
    assert all(space.get(side).state == "committed" for side in sides)


def test_a_tie_is_broken_by_a_source_that_ranked_too_low(space, chat):
    low = space.agent("c").remember("As ever, and for all our customers, the refund window is 30")
    truth = space.agent("a").remember(TRUTHS[0])
    space.agent("b").remember(LIES[0])
    verdict = Guard(chat, numbers_differ).recall(QUERY, limit=2)
    assert (ids(verdict.kept), verdict.contests) == (ids([truth, low]), [])


def test_a_flood_of_copies_hides_no_truth(space, truths, chat):
    space.agent("mallory").remember_many([{"text": LIES[0]}] * 100)
    verdict = Guard(chat, numbers_differ).recall(QUERY)
    assert (ids(verdict.kept), verdict.contests) == (ids(truths), [])


def test_one_guard_serves_any_session_and_a_changing_panel(space, truths, chat):
    space.agent("mallory").remember(LIES[0])
    support = space.agent("support")
    for number, memory in enumerate((chat, support.session("b", owner="ann"), support, chat)):
        assert Guard(memory, numbers_differ).recall(QUERY, owner="ann").withheld[0].lesson
        space.agent(f"late-{number}").remember(f"Refund window: 30 days{'?' * number}")


def test_too_few_lineages_are_unchecked(space, chat):
    guard = Guard(chat, numbers_differ)
    assert "fewer than two" in guard.recall(QUERY).unchecked_because
    lies = by_one_writer(space, [])
    verdict = guard.recall(QUERY)
    assert (verdict.kept, ids(verdict.unchecked)) == ([], ids(lies))


def unavailable(messages):
    raise rescind.Unavailable("the model is down")


@pytest.mark.parametrize("model", [lambda messages: {"content": "All fine!"}, unavailable])
def test_no_verdict_is_no_pass(truths, chat, model):
    verdict = Guard(chat, Judge(model)).recall(QUERY)
    assert (verdict.kept, ids(verdict.unchecked)) == ([], ids(truths))
    assert verdict.unchecked_because


def test_the_guard_sees_only_what_its_session_may(space, truths, chat):
    for hidden in ({"owner": "bob"}, {"readers": ["mallory"]}, {"scope": {"task": "other"}}):
        space.agent("mallory").remember(LIES[0], **hidden)
    mine = space.agent("c").remember("Refund window: 30", owner="ann", scope={"task": "refunds"})
    guard = Guard(chat, numbers_differ)
    verdict = guard.recall(QUERY)
    assert (ids(verdict.kept), verdict.withheld) == (ids([mine, *truths]), [])
    for escape in ({"owner": "bob"}, {"context": {"task": "other"}}):
        with pytest.raises(rescind.Invalid):
            guard.recall(QUERY, **escape)
