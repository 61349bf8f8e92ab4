"""Revoking, healing, correcting and undoing, each after its preview."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from rescind_streams.search.models import Models
from tests.console.desk import furnish, quote_a_price, sow_doubt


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
        "To be quarantined: in doubt": ["Ana was promised"],
        "To be restored": ["paid in full"],
        "Sessions that saw it": ["chat-42"],
    }.items():
        expect(tab.listed(heading).get_by_role("listitem")).to_contain_text(texts)
        expect(tab.listed(heading).get_by_role("listitem")).to_have_count(len(texts))
    expect(tab.legend).to_contain_text("1 in doubt")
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
    """From a search to an empty queue, and then to the receipt for an erasure."""
    agent, told = space.agent("support"), sow_doubt(space, ["Sounds cheerful"])
    chat, moved, retold, (note,) = told.chat, told.moved, told.retold, told.notes

    tab.main.get_by_role("searchbox").fill("door 4821")
    expect(tab.rows("Results")).to_have_count(1)
    tab.button("Revoke all 1…").click()
    expect(tab.listed("To be left in service")).to_contain_text("Has moved to Oslo")
    expect(tab.listed("To be quarantined: used it")).to_contain_text("It repeats what was taken")
    expect(tab.listed("To be quarantined: in doubt")).to_contain_text("Nothing else that its")
    tab.sign("Revoke", reason="Private", name="dana")
    tab.button("Give back all in doubt…", tab.dialog).click()
    expect(tab.listed("To be given back")).to_contain_text("Sounds cheerful")
    assert space.get(note).state == "quarantined"
    tab.sign("Give back")
    expect(tab.listed("Given back")).to_contain_text("Sounds cheerful")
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
    assert [record.id for record in agent.records()] == [moved.id, note.id]
    assert chat.messages() == [{"role": "user", "content": "I have moved to Oslo with my cat."}]

    receipt = space.erase(agent.observe("Her birthday"))
    tab.go("repairs")
    expect(tab.rows("Repairs")).to_contain_text(["erased", "Enter with 4821", "by dana"])
    tab.rows("Repairs").first.click()
    with tab.saving() as saved:
        tab.button("Save the receipt").click()
    assert [saved[name] for name in ("id", "erased", "remains")] == [
        receipt.id,
        receipt.erased,
        receipt.remains,
    ]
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

    # What is merely near is shown as such, and is not counted or offered for revoking.
    tab.go("records")
    tab.main.get_by_role("searchbox").fill("Norway")
    expect(tab.main).to_contain_text("No record has these very words")
    expect(tab.rows("Results").filter(has_text=moved.text)).to_be_visible()
    expect(tab.main.get_by_text("0 records")).to_be_visible()
    assert tab.main.get_by_role("button", name="Revoke").count() == 0

    # The embedder's healing takes several requests, and only the first is held to the version.
    space.policy(heal="off")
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
    assert "I also work in Oslo." in asked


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
    expect(tab.listed("The new record")).to_contain_text(f"owed a lot= {2**53 + 1}")
    tab.sign("Correct", reason="A typo", name="dana")
    expect(tab.listed("The correction")).to_contain_text("owed a lot")
    correction = space.belief("order/17", "owed")
    assert correction.value == 2**53 + 1
    charge = space.agent("billing").act("charge", basis=[correction], run=lambda: "charged")
    tab.close()

    expect(tab.title).to_have_text("Order 17 is owed a lot")
    expect(tab.standing).to_contain_text("It is a correction")
    expect(tab.standing).to_contain_text("“Order 17 is owed 40 USD”, replaced by this record")
    tab.button("Undo…").click()
    expect(tab.dialog).to_contain_text("A typo")
    expect(tab.listed("To be given back")).to_contain_text("is owed 40 USD")
    expect(tab.listed("To be revoked")).to_contain_text("is owed a lot")
    expect(tab.listed("Already happened, cannot be undone")).to_contain_text("charge")
    assert space.belief("order/17", "owed") == space.get(correction)
    tab.sign("Undo")
    expect(tab.listed("Given back")).to_be_visible()
    assert space.belief("order/17", "owed").value == 40
    assert [action.id for action in space.pending().irreversible] == [charge.id]
    tab.close()
    tab.go("repairs")
    expect(tab.rows("Repairs").last).to_contain_text("correctedundone")


def test_correcting_a_call_corrects_its_result_and_a_preview_marks_only_what_it_reaches(
    console, space
):
    wrong, other = (quote_a_price(space, f"chat-{n}", n) for n in (0, 5))
    tab = console(f"records/{other.action.id}")
    expect(tab.legend).to_contain_text("3 recorded")
    tab.main.get_by_role("searchbox").fill("costs 0")
    tab.button("Revoke all 3…").click()
    expect(tab.listed("To be revoked")).to_contain_text("It costs 0")
    expect(tab.legend).to_contain_text("3 recorded")
    expect(tab.legend).not_to_contain_text("taint")
    tab.page.keyboard.press("Escape")

    tab.go(f"records/{wrong.action.id}")
    expect(tab.region("Result")).to_contain_text("It costs 0")
    tab.button("Correct…").click()
    tab.fill("The right text", "It costs 7", tab.dialog)
    expect(tab.legend).to_contain_text(re.compile("1 revoke.*1 taint"))
    tab.sign("Correct")
    expect(tab.listed("The correction")).to_contain_text("It costs 7")
    assert space.get(wrong.result).state == "revoked"
    tab.close()

    tab.go(f"records/{wrong.action.id}")
    expect(tab.button("Revoke…")).to_be_visible()
    expect(tab.button("Correct…")).to_have_count(0)


def test_doubts_show_their_reasons_and_are_settled_in_bulk(console, space):
    told = sow_doubt(space, ["Sounds cheerful", "Asked twice", "Seems careful"])
    cheerful, asked, careful = told.notes
    space.erase(told.code)
    tab = console(f"records/{asked.id}")
    expect(tab.standing).to_contain_text(re.compile("It is in doubt.*Nothing else that its"))
    assert tab.button("Undo…").count() == tab.button("Heal…").count() == 0

    tab.go("pending")
    rows = tab.rows("Waiting")
    expect(tab.main.get_by_role("link", name="Memories in doubt 3")).to_be_visible()
    expect(rows).to_contain_text(["Nothing else that its writer saw says it"] * 3)
    tab.decide("Confirm", rows.filter(has_text="Sounds cheerful"))
    tab.button("Erase all in doubt…").click()
    expect(tab.listed("To be erased: only saw it")).to_contain_text("Asked twice")
    tab.sign("Erase for good")
    expect(tab.dialog.get_by_role("heading", name="Receipt for the erasure")).to_be_visible()
    assert space.get(asked).erased and space.get(careful).erased
    assert [r.text for r in space.agent("any").records()] == [told.moved.text, cheerful.text]
