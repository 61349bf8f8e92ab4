from playwright.sync_api import expect

from tests.chats import model, user

RETURNS = "# Returns\n\nA return costs {} USD.\n\n# Hours\n\nWe are open until five.\n"


def test_a_document_shows_its_passages_versions_and_readers_and_its_old_wording_is_revoked(
    console, space
):
    space.trust("helpdesk", 1)

    def sync(fee):
        returns = {"text": RETURNS.format(fee), "readers": ["desk"]}
        return space.sync("helpdesk", {"returns.md": returns, "about.md": "We sell lamps."})

    sync(4821)
    chat = space.agent("desk").session("chat")
    chat.add(user("What does a return cost?"))
    chat.recall("return costs", limit=1)
    chat.add(model("It costs 4821 USD."))
    charge = chat.act("charge", {"usd": 4821}, run=lambda usd: "charged")
    (old,) = sync(5).replaced
    tab = console("documents")
    expect(tab.rows("Documents")).to_contain_text(["about.md", "returns.mdhelpdesk2 passages"])
    tab.fill("Exact name", "returns.md")
    expect(tab.rows("Documents")).to_have_count(1)
    tab.rows("Documents").click()

    expect(tab.rows("Passages")).to_contain_text(["costs 5 USD", "open until five"])
    expect(tab.main).to_contain_text("Readersdesk")
    expect(tab.region("New wording")).to_contain_text("costs 5 USD")
    assert "returns" not in tab.page.url
    tab.region("Old wording").get_by_role("link", name="costs 4821 USD").click()
    expect(tab.standing).to_contain_text("It is out of date, which taints nobody")
    tab.region("Details").get_by_role("link", name="returns.md").click()

    tab.button("Revoke its old wording…").click()
    expect(tab.listed("Already happened, cannot be undone")).to_contain_text("charge")
    expect(tab.listed("Sessions that saw it")).to_contain_text("chat")
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("4821")
    assert [record.id for record in space.records(state="revoked")] == [old]
    assert [action.id for action in space.pending().irreversible] == [charge.id]


def test_a_revocation_shows_what_it_reaches_in_including_spaces(console, served, space):
    space.trust("helpdesk", 1)
    space.sync("helpdesk", {"returns.md": RETURNS.format(4821)})
    shop = served.open(served.token()).space(f"{space.name}-shop")
    shop.include(space.name)
    chat = shop.agent("desk").session("chat")
    (fee,) = chat.recall("return costs", limit=1)
    chat.add(model("It costs 4821 USD."))
    chat.act("charge", {"usd": 4821}, run=lambda usd: "charged")
    chat.remember("Was told of a fee of 4821 USD")
    tab = console(f"records/{fee.id}", space=shop.name)
    expect(tab.legend).to_contain_text("1 done")
    expect(tab.main.get_by_role("article").locator("header button")).to_have_text(
        ["Revoke…", "Erase…"]
    )
    tab.standing.get_by_role("link", name=space.name).click()

    expect(tab.button("Correct…")).to_be_visible()
    tab.button("Revoke…").click()
    elsewhere = tab.listed("In the spaces that include this one")
    reached = "1 irreversible action, 1 memory that used it, 1 tainted sessioncharge("
    expect(elsewhere).to_contain_text(reached)
    assert not shop.pending()
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_be_visible()
    expect(elsewhere).to_contain_text(reached)
    elsewhere.get_by_role("link", name=shop.name).click()
    expect(tab.standing).to_contain_text(f"following a repair in {space.name}")
    expect(tab.region("Quarantined: used it")).to_contain_text("Was told of a fee")
    expect(tab.button("Undo…")).to_have_count(0)
