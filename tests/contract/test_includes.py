"""One knowledge base under several spaces, on every back end."""

import pytest

import rescind
from tests.chats import model, user
from tests.contract.test_documents import FEE, HELPDESK, edited


@pytest.fixture
def kb(space):
    space.trust("helpdesk", 0.95)
    space.sync("helpdesk", HELPDESK)
    yield space
    assert space.audit().violations == []


@pytest.fixture
def shop(ledger, kb):
    space = ledger.space(f"{kb.name}-shop")
    space.include(kb.name)
    yield space
    assert space.audit().violations == []


def fee_in(space):
    return space.agent("bot").recall("return costs USD", limit=1)[0]


def conversation(shop, name="chat"):
    """It reads the fee, charges it, and remembers one thing that used it and one that did not."""
    chat = shop.agent("bot").session(name)
    chat.add(user("I prefer email. What does a return cost?"))
    chat.recall("return costs USD", limit=1, kinds=["passage"])
    chat.add(model("It costs 50 USD."))
    charge = chat.act("charge", {"usd": 50, "chat": name}, run=lambda **_: "done")
    told = chat.remember("Was told that a return costs 50 USD")
    return chat, charge, told, chat.remember("Prefers email")


def texts(space, query="return USD email"):
    return {record.text.split("\n")[-1] for record in space.agent("bot").recall(query)}


def test_recall_ranks_both_spaces_together_and_writes_nothing(kb, shop):
    bot = shop.agent("bot")
    own = bot.remember("Our shop adds a gift voucher to every return")
    kb.agent("dana").remember("Ann's return is late", owner="ann")
    head = shop.audit().head
    assert bot.recall("gift voucher return")[0].id == own.id
    fee = fee_in(shop)
    assert (fee.id, fee.text, fee.metadata) == (lambda r: (r.id, r.text, r.metadata))(fee_in(kb))
    assert (fee.space, fee.state, fee.source) == (kb.name, "action_safe", "helpdesk")
    assert bot.get(fee).text == fee.text and bot.get_many([fee, own])[1] == own
    assert bot.recall("late", owner="ann") == []
    assert len(bot.recall("return", where={"heading": "Fees"})) == 2
    assert shop.audit().head == head
    assert shop.includes().includes == [kb.name] and kb.includes().included_by == [shop.name]


def test_a_revocation_and_its_undoing_reach_every_including_space(ledger, kb, shop):
    idle = ledger.space(f"{kb.name}-idle")
    idle.include(kb.name)
    idle.agent("bot").session("other").recall("weekday parcels", limit=1)
    chat, charge, told, liking = conversation(shop)
    fee, head = fee_in(kb), idle.audit().head
    assert kb.reached([fee])[shop.name].irreversible == [charge.id] and not chat.tainted

    repair = kb.revoke(fee)
    assert {FEE, told.text}.isdisjoint(texts(shop)) and liking.text in texts(shop)
    assert FEE not in texts(idle) and idle.audit().head == head
    with pytest.raises(rescind.Blocked):
        shop.agent("bot").act("charge", {"usd": 51}, basis=[fee], run=lambda usd: "done")
    ((name, there),) = kb.reached(repair).items()
    assert (name, there.irreversible, there.sessions) == (shop.name, [charge.id], ["chat"])
    assert there.used == [fee.id, told.id]
    with pytest.raises(rescind.Invalid):
        shop.undo(there)

    kb.undo(repair)
    assert {FEE, told.text} <= texts(shop) and not chat.tainted and not shop.pending()


def test_an_erasure_destroys_what_used_the_record_in_every_including_space(kb, shop):
    chat, _, told, liking = conversation(shop)
    receipt = kb.erase(fee_in(kb))
    assert kb.reached(receipt)[shop.name].sessions == [chat.name]
    assert shop.get(told).erased and shop.get(liking) == liking
    assert not any("50 USD" in record.text for record in shop.records())


def test_a_rebuild_reads_the_correction(kb, shop):
    chat = shop.agent("bot").session("chat")
    chat.add(user("What does a return cost?"))
    chat.recall("return costs USD", limit=1)
    chat.add(model("It costs 50 USD."))
    repair = kb.correct(fee_in(kb), "A return costs 5 USD.")
    assert fee_in(shop).id == repair.correction == kb.reached(repair)[shop.name].correction
    chat.rebuild(lambda messages: model("It costs 5 USD."))
    assert repair.correction in chat.turns()[-1].exposures
    kb.undo(repair)
    assert chat.tainted and FEE in texts(shop)


def test_old_wording_stops_the_gate_until_the_new_has_been_read(kb, shop):
    chat = shop.agent("bot").session("chat")
    old = chat.recall("return costs USD", limit=1)
    cited = chat.remember("Returns are dear", parents=old)
    kb.sync("helpdesk", edited("50 USD", "5 USD"))
    with pytest.raises(rescind.Blocked) as refusal:
        chat.act("charge", {"usd": 50}, run=lambda usd: "done")
    assert refusal.value.reason == "superseded" and shop.get(cited).reason == "stale"
    chat.recall("return costs USD", limit=1)
    assert chat.act("charge", {"usd": 5}, run=lambda usd: "done").outcome == "done"


def test_an_included_record_is_a_ground_only_while_it_is_trusted(ledger, kb, shop):
    wary = ledger.space(f"{kb.name}-wary")
    wary.trust(kb.name, 0.6)
    wary.include(kb.name)

    def charge(space):
        space.tool("charge", grounded=["usd"])
        chat = space.agent("bot").session("chat")
        chat.recall("return costs USD", limit=1)
        return chat.act("charge", {"usd": 50}, run=lambda usd: "done")

    assert charge(shop).grounds == {"usd": fee_in(kb).id}
    with pytest.raises(rescind.Blocked):
        charge(wary)


def test_readers_and_suspensions_follow_the_source(kb, shop):
    _, _, told, _ = conversation(shop)
    fee = fee_in(kb)
    kb.suspend(fee)
    assert shop.agent("bot").get_many([fee]) == []
    kb.resume(fee)
    kb.declassify(fee, readers=["staff"])
    assert {FEE, told.text}.isdisjoint(texts(shop))
    assert len(shop.agent("dana", roles=["staff"]).get_many([fee, told])) == 2


def test_an_include_that_has_ended_serves_nothing_and_is_still_repaired(ledger, kb, shop):
    chat, charge, told, _ = conversation(shop)
    with pytest.raises(rescind.Invalid):
        ledger.delete_space(kb.name)
    shop.exclude(kb.name)
    assert FEE not in texts(shop) and not chat.tainted and kb.includes().included_by == []
    shop.include(kb.name)
    assert FEE in texts(shop)
    shop.exclude(kb.name)
    kb.revoke(fee_in(kb))
    assert told.text not in texts(shop) and shop.pending().irreversible[0].id == charge.id


def test_includes_go_one_level_deep(ledger, kb, shop):
    third = ledger.space(f"{kb.name}-third")
    third.trust("x", 1)
    for space, source in ((third, shop), (kb, third), (kb, shop), (kb, kb)):
        with pytest.raises(rescind.Invalid):
            space.include(source.name)
    with pytest.raises(rescind.NotFound):
        third.include("nowhere")
    assert third.includes() == rescind.Includes(includes=[], included_by=[])
