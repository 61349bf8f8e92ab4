"""Two operators at once: neither decides on what the other has changed."""

from playwright.sync_api import expect

from tests.console.desk import furnish


def test_an_open_dialog_learns_of_a_colleagues_revocation(console, space):
    memory = space.agent("a").remember("The fee is 5")
    ann, bob = (console(f"records/{memory.id}") for _ in range(2))
    ann.button("Confirm…").click()
    expect(ann.dialog).to_contain_text("The fee is 5")
    expect(ann.button("Confirm", ann.dialog)).to_be_enabled()

    bob.button("Revoke…").click()
    bob.sign("Revoke", reason="It is 6", name="bob")
    expect(ann.dialog.get_by_role("alert")).to_contain_text("has changed since you saw it")
    expect(ann.button("Confirm", ann.dialog)).to_be_disabled()
    ann.page.keyboard.press("Escape")
    expect(ann.standing).to_contain_text("Revoked by bob")
    expect(ann.button("Confirm…")).to_have_count(0)


def test_the_ledger_refuses_a_decision_that_the_page_still_offers(console, space):
    desk = furnish(space)
    space.revoke(desk.seen)
    tab = console(f"records/{desk.note.id}")
    tab.button("Confirm…").click()
    expect(tab.dialog).to_contain_text("A repair took this back")
    tab.network.hang("**/describe")

    space.revoke(desk.owed)
    assert space.get(desk.note).state == "quarantined"
    tab.sign("Confirm")
    expect(tab.dialog).to_contain_text(f"Nothing was changed: {desk.note.id} has changed")
    assert space.agent("any").recall("Ana promised") == []


def test_a_bulk_decision_leaves_out_what_a_colleague_decided(console, space):
    space.tool("hold", effect="reversible")
    actions = [space.agent("a").act("hold", {"n": n}) for n in range(3)]
    tab = console("pending")
    tab.main.get_by_label("Select this page").check()
    tab.button("It happened…", tab.main.get_by_role("toolbar")).click()
    space.settle(actions[1], "failed")
    expect(tab.dialog).to_contain_text("1 of these has changed since you saw it, and will be left")
    tab.sign("It happened", reason="Checked", name="ann")
    expect(tab.notice).to_contain_text("Settled: 2. Left as they were: 1.")
    assert [space.get(action).outcome for action in actions] == ["done", "failed", "done"]
