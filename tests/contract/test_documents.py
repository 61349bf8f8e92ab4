"""`sync`, on every back end."""

import pytest

import rescind

FEE = "A return costs 50 USD, which is taken from the refund."
RETURNS = f"""# Returns

You may return any item within 30 days.

## Fees

{FEE}

Shipping the item back is free.
"""
SHIPPING = "<h1>Shipping</h1><nav>Home</nav><p>Parcels leave <b>every</b> weekday.</p>"
HELPDESK = {"returns.md": RETURNS, "shipping.html": SHIPPING, "hours.txt": "We open at nine.\n"}


def edited(old, new):
    return HELPDESK | {"returns.md": RETURNS.replace(old, new)}


def served(space, **filters):
    return {r.text.split("\n")[-1]: r for r in space.agent("bot").records(**filters)}


@pytest.fixture
def kb(space):
    space.trust("helpdesk", 0.95)
    assert space.sync("helpdesk", HELPDESK).added == list(HELPDESK)
    yield space
    assert space.audit().violations == []


def test_a_passage_knows_its_document_and_heading_and_has_its_sources_trust(kb):
    bot = kb.agent("bot")
    fee = bot.recall("what does a return cost")[0]
    assert fee.text == f"Returns > Fees\n\n{FEE}"
    assert (fee.kind, fee.source, fee.state) == ("passage", "helpdesk", "action_safe")
    assert fee.metadata == {"document": "returns.md", "heading": "Fees"}
    found = bot.recall("shipping", where={"document": "shipping.html"})
    assert [record.text for record in found] == ["Shipping\n\nParcels leave every weekday."]
    assert len(bot.recall("returns", where={"heading": "Fees"})) == 2
    assert [each.name for each in kb.documents("helpdesk")] == list(HELPDESK)
    with pytest.raises(rescind.Invalid):
        bot.remember("Returns are free.", kind="passage")


def test_only_what_changed_is_written_and_nobody_is_tainted(kb):
    before, head = served(kb), kb.audit().head
    assert kb.sync("helpdesk", HELPDESK) == rescind.Synced()
    changed = edited("50 USD", "5 USD")
    del changed["hours.txt"]
    preview = kb.sync("helpdesk", changed, dry_run=True)
    assert kb.audit().head == head

    chat = kb.agent("bot").session("chat")
    chat.recall("return costs")
    synced = kb.sync("helpdesk", changed)
    gone = [before.pop(FEE).id, before.pop("We open at nine.").id]
    for report in (preview, synced):
        assert (report.changed, report.removed) == (["returns.md"], ["hours.txt"])
        assert report.replaced == gone
    after = served(kb)
    assert after.pop(FEE.replace("50", "5")) and after == before
    assert not chat.tainted and not kb.pending()
    latest, first = kb.document("returns.md").versions
    assert latest.replaced == gone[:1] == [first.passages[1]]
    assert kb.document("hours.txt").versions[0].passages == []


def test_the_gate_refuses_old_wording_until_the_session_has_read_the_new(kb):
    chat = kb.agent("bot").session("chat")
    chat.recall("return costs", limit=1)
    for fee in ("6 USD", "5 USD"):
        kb.sync("helpdesk", edited("50 USD", fee))
    with pytest.raises(rescind.Blocked) as refusal:
        chat.act("charge", {"usd": 50}, run=lambda usd: "done")
    assert refusal.value.reason == "superseded"
    chat.recall("return costs", limit=1)
    assert chat.act("charge", {"usd": 5}, run=lambda usd: "done").outcome == "done"


def test_what_relied_on_old_wording_is_listed_and_can_be_revoked(kb):
    chat = kb.agent("bot").session("chat")
    chat.add({"role": "user", "content": "I prefer email. What does a return cost?"})
    chat.recall("return costs", limit=1)
    charge = chat.act("charge", {"usd": 50}, run=lambda usd: "done")
    told, liking = chat.remember("Was told that a return costs 50 USD"), "Prefers email"
    chat.remember(liking)
    assert kb.relied_on("returns.md").actions == []
    synced = kb.sync("helpdesk", edited("50 USD", "5 USD"))

    old = kb.relied_on("returns.md")
    assert [[r.id for r in each] for each in (old.passages, old.actions, old.memories)] == [
        synced.replaced,
        [charge.id],
        [told.id],
    ]
    assert not chat.tainted
    repair = kb.revoke(old.passages)
    assert repair.irreversible == [charge.id]
    assert {liking, FEE.replace("50", "5")} <= served(kb).keys() and told.text not in served(kb)
    kb.undo(repair)
    assert told.text in served(kb) and FEE not in served(kb)


def test_revoking_a_document_takes_back_every_version(kb):
    first = served(kb)[FEE]
    kb.sync("helpdesk", edited("50 USD", "60 USD"))
    assert first.id in kb.revoke(document="returns.md").revoked
    assert served(kb).keys() == {"Parcels leave every weekday.", "We open at nine."}
    with pytest.raises(rescind.NotFound):
        kb.revoke(document="return.md")


def test_a_sync_that_would_remove_most_of_a_source_changes_nothing(kb):
    before = served(kb)
    blank = dict.fromkeys(HELPDESK, "\n")
    for documents in ({}, blank, {"hours.txt": "We open at ten.", "new.md": "New."}):
        with pytest.raises(rescind.Invalid):
            kb.sync("helpdesk", documents)
    assert kb.sync("helpdesk", {}, keep=HELPDESK) == rescind.Synced()
    assert served(kb) == before
    assert kb.sync("helpdesk", {}, force=True).removed == list(HELPDESK)
    assert served(kb) == {} and list(kb.documents()) == []


def test_narrower_readers_keep_the_ids_and_bind_what_came_from_them(kb):
    fee = served(kb)[FEE]
    kb.agent("bot").remember("Fees are high", parents=[fee])
    secret = rescind.Document(text=RETURNS, readers=("staff",))
    assert kb.sync("helpdesk", HELPDESK | {"returns.md": secret}).replaced == []
    assert len(served(kb)) == 2
    assert kb.agent("dana", roles=["staff"]).get(fee).readers == (("staff",),)
    assert kb.document("returns.md").readers == (("staff",),)
