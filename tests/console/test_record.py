"""What the page of one record says."""

import json
import re

import pytest
from playwright.sync_api import expect

import rescind
from tests.chats import model, user
from tests.console.desk import furnish

LARGE = 2**63 - 1
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </script>'


def test_a_record_says_why_it_stands_as_it_does(console, space):
    desk = furnish(space)
    retold = desk.chat.remember("Ana is getting 40 USD back")
    clerk = space.agent("clerk")
    paused, vouched = clerk.remember("Paused"), clerk.remember("Vouched for")
    space.suspend(paused, note="Until Friday", by="bob")
    space.confirm(vouched)
    with pytest.raises(rescind.Rejected) as outranked:
        clerk.remember("Order 17 is owed 1", subject="order/17", attribute="owed", value=1)
    tab = console(f"records/{desk.seen.id}")
    expect(tab.legend).to_contain_text(re.compile("5 cited.*1 echoed.*3 seen"))

    def says(record, sentence):
        tab.go(f"records/{record.id}")
        expect(tab.standing).to_contain_text(sentence)

    says(desk.owed, "action-safe, because payments-api has an authority of 0.95")
    says(desk.settled, "because “Order 17 is owed 40 USD” took its place")
    says(outranked.value.record, "“Order 17 is owed 40 USD” has more authority")
    says(retold, "not action-safe until it is confirmed")
    says(vouched, "because an operator confirmed it")
    says(paused, "not served, because an operator suspended it")
    expect(tab.region("Notes")).to_contain_text("Until Fridaybob")
    expect(tab.legend).to_contain_text("1 suspended")
    expect(tab.main.get_by_role("article")).not_to_contain_text("committed")

    space.revoke(desk.seen, note="A test charge", by="dana")
    says(desk.owed, "revoked, because it came from “Order 17 was charged twice”")
    expect(tab.standing).to_contain_text(re.compile("Revoked by dana.*A test charge"))
    says(desk.note, "in doubt, because it had seen “You were billed twice")


def test_an_action_shows_its_grounds_and_what_its_agent_had_been_given(console, space):
    space.tool("get_order", effect="read")
    space.trust("get_order", 1)
    space.tool("refund", grounded=["order", "card"])
    chat = space.agent("desk").session("chat")
    chat.add({"role": "user", "content": "Refund order 17, please."})
    chat.act("get_order", {"order": 17}, run=lambda order: json.dumps({"card": "c_42", "n": LARGE}))
    refund = chat.act("refund", {"order": 17, "card": "c_42", "id": LARGE}, run=lambda **_: "paid")
    tab = console(f"records/{refund.id}")

    expect(tab.region("Grounds").get_by_role("listitem")).to_contain_text(
        ["order = 17 from “Refund order 17, please.”", 'card = c_42 from “{"card": "c_42"']
    )
    expect(tab.region("Arguments").locator("pre")).to_contain_text(f'"id": {LARGE}')
    given = tab.region("What its agent had been given")
    expect(given).to_contain_text("Refund order 17, please.")
    given.get_by_role("link", name="get_order").click()
    expect(tab.region("Result").locator("pre")).to_have_text(f'{{ "card": "c_42", "n": {LARGE} }}')


def test_a_slots_history_has_every_value_and_long_text_expands(console, space):
    slot = {"subject": "counter", "attribute": "n"}
    for value in range(60):
        space.agent("a").remember("The counter", value=LARGE - value, **slot)
    latest = space.agent("a").remember("Word " * 400 + "end", value="7", **slot)
    tab = console(f"records/{latest.id}")

    expect(tab.region("Value")).to_contain_text('"7"')
    expect(tab.region("Text")).not_to_contain_text("end")
    tab.button("Show all 2,003 characters").click()
    expect(tab.region("Text")).to_contain_text("Word end")
    tab.button("Show all 61").click()
    values = tab.region("History of this slot").locator("code")
    expect(values).to_have_text(["= 7", *(f"= {LARGE - n}" for n in reversed(range(60)))])


def test_markup_stays_text_in_every_view(console, space):
    agent = space.agent(MARKUP)
    slot = {"subject": MARKUP, "attribute": MARKUP, "value": MARKUP, "metadata": {MARKUP: MARKUP}}
    memory = agent.remember(MARKUP, owner=MARKUP, **slot)
    chat = agent.session(MARKUP, owner=MARKUP)
    chat.add({"role": MARKUP, "content": MARKUP}, parents=[memory])
    repair = space.quarantine(memory, note=MARKUP, by=MARKUP)
    tab = console(f"records/{memory.id}")
    tab.region("Details").get_by_role("link").click()

    for view, shown in {
        "owners": "Memories",
        f"records/{memory.id}": "Metadata",
        "pending/quarantined": "Reached by a repair",
        "repairs": "by ",
        f"repairs/{repair.id}": "What it reached",
        "sessions": "newest first",
        f"sessions/{chat.id}": "quarantined",
        "events": "session tainted",
    }.items():
        tab.go(view)
        expect(tab.main).to_contain_text(shown)
        expect(tab.main).to_contain_text(MARKUP)
        expect(tab.main.locator("img, b:text-is('bold'), script")).to_have_count(0)
    attempt = "() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.message } }"
    assert "TrustedHTML" in tab.page.evaluate(attempt)


def test_a_graph_of_thousands_can_be_walked(console, space):
    agent = space.agent("writer")
    root = agent.observe("The root")
    middle = agent.remember_many({"text": f"Middle {n}", "parents": [root]} for n in range(30))
    leaves = agent.remember_many(
        {"text": f"Leaf {n}", "kind": "summary", "parents": [middle[n % 30]]} for n in range(3000)
    )
    space.revoke(middle[0])
    tab = console(f"records/{root.id}")

    expect(tab.legend).to_contain_text("2,929 committed")
    expect(tab.legend).to_contain_text("100 quarantined")
    tab.main.get_by_role("application", name="Lineage of 3,031 records").focus()
    for key in ("0", "+", "ArrowDown"):
        tab.page.keyboard.press(key)
    expect(tab.main.locator("[aria-live]")).to_contain_text("Middle")
    tab.page.keyboard.press("End")
    tab.page.keyboard.press("Enter")
    expect(tab.title).to_have_text(re.compile(r"Leaf \d+"))
    assert tab.page.url.rsplit("/", 1)[1] in {leaf.id for leaf in leaves}

    # Three records in a column, so the middle one is at the centre.
    tab.main.get_by_role("application", name="Lineage of 3 records").click()
    expect(tab.title).to_contain_text("Middle")


def test_a_fact_is_followed_from_agent_to_agent(console, space):
    fee = space.agent("kb").remember("A late return costs 4821 USD")
    sender = space.agent("boss").session("main")
    sender.get(fee)
    for agent, words in {"billing": "Charge the late fee", "mailer": "Tell Ann about it"}.items():
        sender.add(model(words))
        with rescind.received(sender.stamp()):
            sender = space.agent(agent).session(f"{agent}-job")
            sender.add(user(words))
    note = sender.remember("Ann was told")
    sender.admit("editor").add(model("Dear Ann"))
    hops = [
        "boss in main → billing in billing-job",
        "billing in billing-job → mailer in mailer-job",
    ]

    tab = console(f"records/{fee.id}")
    onward = tab.region("Its way on, from agent to agent")
    expect(onward.get_by_role("listitem")).to_contain_text(hops)
    expect(tab.legend).to_contain_text("2 told")
    tab.go(f"records/{note.id}")
    expect(tab.region("Its way here, from agent to agent").get_by_role("listitem")).to_contain_text(
        hops
    )

    tab.go(f"sessions/{sender.id}")
    expect(tab.main).to_contain_text("Shared with editor")
    expect(tab.rows("Turns")).to_contain_text(["messagefrom billing in billing-job", "by editor"])
    expect(tab.main).not_to_contain_text("user turn")
    tab.main.get_by_role("link", name="from billing").click()
    expect(tab.title).to_have_text("billing-job")
