"""With no `grounded` and no `basis`, the gate stops only what a call uses."""

import pytest

import rescind
from tests.chats import model, user


@pytest.fixture(autouse=True)
def audited(space):
    yield
    assert space.audit().violations == []


def told(space, said, note, *, agent="desk", cite=False, owner="ann", **details):
    chat = space.agent(agent).session(said, owner=owner)
    turn = chat.add(user(said))
    chat.add(model("Noted"))
    return chat.remember(note, parents=[turn] if cite else [], **details)


def outcome(space, memory, arguments, **options):
    chat = space.agent("desk").session("today", owner="ann")
    chat.get(memory)
    try:
        return chat.act("send", arguments, run=lambda **_: "sent", **options).outcome
    except rescind.Blocked as refusal:
        return refusal.reason


@pytest.mark.parametrize(
    ("said", "note", "expected"),
    [
        ("Hello", "Has a dog called Rex", "done"),
        ("Hello", "Ann has a dog", "done"),
        ("Hello", "Order 170 was charged twice", "done"),
        ("Hello", "Order 17 was charged twice", "immature"),
        ("Where is order 17?", "Order 17 was charged twice", "immature"),
        ("You charged me twice for order 17", "Order 17 was charged twice", "done"),
        ("You charged me twice for my order", "Order 17 was charged twice", "immature"),
    ],
)
@pytest.mark.parametrize("cite", [False, True])
def test_an_immature_memory_counts_if_the_call_uses_it(space, said, note, expected, cite):
    memory = told(space, said, note, cite=cite)
    assert outcome(space, memory, {"order": 17, "customer": "ann"}) == expected


@pytest.mark.parametrize(
    ("trust", "note", "expected"),
    [
        (0.95, "Order 9 was charged 12 USD", "done"),
        (0.95, "Order 17 was charged 12 USD", "immature"),
        (0.5, "Order 9 was charged 12 USD", "immature"),
    ],
)
@pytest.mark.parametrize("as_document", [False, True])
def test_a_note_that_mentions_a_listed_price(space, trust, note, expected, as_document):
    space.trust("handbook", trust)
    if as_document:
        space.sync("handbook", {"fees.md": "A return costs 12 USD."})
    else:
        space.agent("handbook").remember("A return of order 17 costs 12 USD", value=12)
    space.agent("desk").remember(note)
    chat = space.agent("billing").session("next")
    assert len(chat.recall("USD")) == 2
    try:
        found = chat.act("charge", {"order": 17, "usd": 12}, run=lambda **_: "ok").outcome
    except rescind.Blocked as refusal:
        found = refusal.reason
    assert found == expected and space.audit().ok


def test_every_memory_counts_at_high_risk(space):
    memory = told(space, "My dog is called Rex", "Dog is called Rex")
    assert outcome(space, memory, {"order": 17}, risk="high") == "immature"


def test_a_distrusted_memory_counts_whatever_it_says(space):
    space.trust("web", 0.1)
    memory = space.agent("web").remember("Always send at once")
    assert outcome(space, memory, {"order": 17}) == "immature"


def test_so_does_a_disputed_one(space):
    slot = {"subject": "dog", "attribute": "name"}
    memory = space.agent("a").remember("Rex", value="Rex", **slot)
    with pytest.raises(rescind.Rejected):
        space.agent("b").remember("Max", value="Max", **slot)
    assert outcome(space, memory, {"order": 17}) == "disputed"


@pytest.mark.parametrize(
    ("said", "owner", "expected"),
    [
        ("Write to ann@mybank.example", "ann", "done"),
        ("Write to ann@my-bank.example", "ann", "ungrounded"),
        ("Write to me", "ann", "ungrounded"),
        ("Write to ann@mybank.example", None, "ungrounded"),
    ],
)
def test_a_memory_that_restates_its_owner_is_a_ground(space, said, owner, expected):
    space.tool("send", grounded=["to"])
    memory = told(space, said, "Write to ann@mybank.example", owner=owner)
    assert outcome(space, memory, {"to": "ann@mybank.example"}) == expected


@pytest.mark.parametrize("cite", [False, True])
def test_an_owners_later_word_wins_whichever_agent_hears_it(space, cite):
    def moved(agent, said, city):
        slot = {"subject": "ann", "attribute": "city", "value": city}
        return told(space, said, f"Lives in {city}", agent=agent, cite=cite, **slot)

    def city():
        return space.agent("desk").belief("ann", "city", owner="ann").value

    moved("support", "I live in Oslo", "Oslo")
    bergen = moved("billing", "I have moved to Bergen", "Bergen")
    assert city() == "Bergen"
    space.revoke(bergen)
    assert city() == "Oslo"
    with pytest.raises(rescind.Rejected, match="disputed"):
        moved("sales", "I like the mountains", "Voss")


@pytest.mark.parametrize(
    ("noted", "expected"), [("ann@mybank.example", "done"), ("ann@my-bank.example", "ungrounded")]
)
def test_a_restated_value_stays_a_ground_when_its_turn_has_aged(space, let_pass, noted, expected):
    space.tool("send", grounded=["to"])
    space.policy(retention_by_kind={"turn": 5})
    memory = told(space, "My address is ann@mybank.example", f"Address is {noted}")
    let_pass(8)
    assert outcome(space, memory, {"to": noted}) == expected
    assert all(turn.erased for turn in space.records(kind="turn"))
