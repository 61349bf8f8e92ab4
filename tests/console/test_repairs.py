"""Revoking, healing, correcting and undoing, each after its preview."""

import uuid

import pytest
from playwright.sync_api import expect

from rescind_streams.search.models import Models
from tests.console.desk import furnish


def tab_to(tab, target, key="Tab"):
    expect(target).to_be_enabled()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        tab.page.keyboard.press(key)
    pytest.fail(f"the keyboard cannot reach {target}")


def test_search_preview_and_revoke_by_keyboard_alone(console, space):
    desk = furnish(space)
    desk.chat.remember("Ana is getting 40 USD back")
    tab = console()
    keyboard = tab.page.keyboard
    expect(tab.main.get_by_role("searchbox")).to_be_focused()
    keyboard.type("charged twice")
    expect(tab.rows("Results")).to_have_count(1)
    tab_to(tab, tab.main.get_by_role("link", name="Order 17 was charged twice"), "ArrowDown")
    keyboard.press("Enter")
    tab_to(tab, tab.button("Revoke…"))
    keyboard.press("Enter")

    for heading, texts in {
        "Already happened, cannot be undone": ["refund"],
        "Compensation owed": ["hold_shipment"],
        "To be revoked": ["charged twice", "is owed 40 USD"],
        "To be quarantined: used it": ["Open refunds", "Cash forecast", "getting 40 USD back"],
        "To be quarantined: only saw it": ["Ana was promised"],
        "To be restored": ["paid in full"],
        "Sessions that saw it": ["chat-42"],
    }.items():
        expect(tab.listed(heading).get_by_role("listitem")).to_contain_text(texts)
        expect(tab.listed(heading).get_by_role("listitem")).to_have_count(len(texts))
    expect(tab.legend).to_contain_text("1 only saw it")
    tab_to(tab, tab.dialog.get_by_role("checkbox"))
    keyboard.press("Space")
    expect(tab.listed("To be revoked")).to_contain_text("is owed")
    expect(tab.listed("To be restored")).to_have_count(0)
    keyboard.press("Space")
    expect(tab.listed("To be restored")).to_contain_text("paid in full")
    tab_to(tab, tab.dialog.get_by_label("Reason"))
    keyboard.press("Enter")
    tab_to(tab, tab.button("Revoke", tab.dialog))
    assert space.get(desk.seen).state == "raw"

    keyboard.press("Enter")
    expect(tab.dialog.get_by_role("heading", name="What the revocation reached")).to_be_focused()
    expect(tab.legend).to_contain_text("2 revoked")
    assert (space.get(desk.owed).state, space.belief("order/17", "owed").value) == ("revoked", 0)


def finish_an_incident(tab, space):
    """From a search to an empty queue."""
    agent = space.agent("support")
    code = agent.remember("Ann's door code is 4821")
    chat = agent.session("chat-42")
    chat.add({"role": "user", "content": "I have moved to Oslo with my cat."})
    chat.get(code)
    chat.add({"role": "assistant", "content": "Noted."})
    moved, retold = chat.remember("Has moved to Oslo with a cat"), chat.remember("Enter with 4821")

    tab.main.get_by_role("searchbox").fill("door 4821")
    expect(tab.rows("Results")).to_have_count(1)
    tab.button("Revoke all 1…").click()
    tab.sign("Revoke", reason="Private", name="dana")
    tab.button("Heal…", tab.dialog).click()
    expect(tab.listed("To be given back")).to_contain_text("Has moved to Oslo")
    expect(tab.listed("Held in quarantine")).to_contain_text("It repeats what was taken back")
    assert space.get(moved).state == "quarantined"
    tab.sign("Heal")
    expect(tab.listed("Given back")).to_contain_text("Has moved to Oslo")
    tab.close()

    tab.go("pending/quarantined")
    expect(tab.rows("Waiting")).to_have_count(1)
    tab.button("Revoke…").click()
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("Enter with 4821")
    tab.close()
    tab.go("pending/sessions")
    tab.decide("Cut back")
    expect(tab.main).to_contain_text("Nothing waits here")
    assert not space.pending() and space.get(retold).state == "revoked"
    assert [record.id for record in agent.records()] == [moved.id]
    assert chat.messages() == [{"role": "user", "content": "I have moved to Oslo with my cat."}]
    return moved


def test_an_incident_on_the_cluster(console, serve, cluster):
    served, name = serve(cluster), f"console-{uuid.uuid4().hex[:12]}"
    space = served.open(served.token()).space(name)
    space.trust("support", 0.5)
    finish_an_incident(console(at=served, space=name), space)


def test_an_incident_with_an_embedder(console, serve, served):
    asked = []

    def embed(texts):
        asked.extend(texts)
        return [[1.0, 0.1] if "Oslo" in t or "Norway" in t else [0.1, 1.0] for t in texts]

    served = serve(served.gateway.site, models=Models.chosen(embed, None))
    space = served.open(served.token()).space("support")
    space.trust("support", 0.5)
    tab = console(at=served)
    moved = finish_an_incident(tab, space)
    assert "I have moved to Oslo with my cat." in asked

    # What is merely near is shown as such, and is not counted or offered for revoking.
    tab.go("records")
    tab.main.get_by_role("searchbox").fill("Norway")
    expect(tab.main).to_contain_text("No record has these very words")
    expect(tab.rows("Results").filter(has_text=moved.text)).to_be_visible()
    expect(tab.main.get_by_text("0 records")).to_be_visible()
    assert tab.main.get_by_role("button", name="Revoke").count() == 0

    # The embedder's healing takes several requests, and only the first is held to the version.
    chat = space.agent("support").session("chat-43")
    chat.add({"role": "user", "content": "I also work in Oslo."})
    rumour = space.agent("support").remember("The gate code is 7350")
    chat.get(rumour)
    works = chat.remember("Works in Oslo")
    space.revoke(rumour)
    tab.go(f"records/{works.id}")
    tab.button("Heal…").click()
    tab.sign("Heal")
    expect(tab.listed("Given back")).to_contain_text("Works in Oslo")


def test_a_correction_and_its_undoing(console, space):
    desk = furnish(space)
    tab = console(f"records/{desk.owed.id}")
    tab.button("Correct…").click()
    tab.fill("The right text", "Order 17 is owed a lot", tab.dialog)
    tab.fill("Its value, as JSON", "a lot", tab.dialog)
    expect(tab.dialog).to_contain_text("The value is not JSON")
    expect(tab.button("Correct", tab.dialog)).to_be_disabled()
    tab.fill("Its value, as JSON", str(2**53 + 1), tab.dialog)
    expect(tab.listed("Already happened, cannot be undone")).to_contain_text("refund")
    tab.sign("Correct", reason="A typo", name="dana")
    expect(tab.listed("The correction")).to_contain_text("owed a lot")
    assert space.belief("order/17", "owed").value == 2**53 + 1
    tab.close()

    expect(tab.standing).to_contain_text("Corrected by dana")
    tab.button("Undo…").click()
    expect(tab.dialog).to_contain_text("A typo")
    expect(tab.listed("To be given back")).to_contain_text("is owed 40 USD")
    assert space.pending()
    tab.sign("Undo")
    expect(tab.listed("Given back")).to_be_visible()
    assert space.belief("order/17", "owed").value == 40 and not space.pending()
