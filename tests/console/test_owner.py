import re

from playwright.sync_api import expect

LARGE = 2**53 + 1


def test_what_is_held_on_an_owner_is_shown_exported_and_erased(console, space):
    chat = space.agent("desk").session("chat-7", owner="ana")
    chat.add({"role": "user", "content": "My account is a long number."})
    account = chat.remember("Her account", subject="ana", attribute="account", value=LARGE)
    space.confirm(account, note="Seen on her card", by="dana")
    chat.act("refund", {"usd": 5}, basis=[account], run=lambda usd: "paid")
    space.grant("refund", by="dana", owner="ana")
    other = space.agent("desk").remember("Likes tea", owner="bo")
    tab = console(f"records/{account.id}")
    tab.region("Details").get_by_role("link", name="ana").click()

    for heading, text in {
        "Memories": str(LARGE),
        "Actions": "refund",
        "Sessions": "chat-7",
        "Turns": "My account",
        "Grants": "By dana, 1 use left",
        "Notes": "Seen on her card",
    }.items():
        expect(tab.region(heading)).to_contain_text(text)
    assert "ana" not in tab.page.url and "Likes tea" not in tab.main.inner_text()
    with tab.saving() as export:
        tab.button("Export").click()
    held = space.holdings("ana")
    assert [(r["id"], r["value"]) for r in export["records"]] == [
        (r.id, r.value) for r in held.records
    ]
    assert [len(export[name]) for name in ("sessions", "grants", "notes")] == [1, 1, 1]

    tab.main.get_by_role("searchbox").fill("ana ")
    tab.decide("Withdraw", tab.region("Grants"))
    expect(tab.region("Grants")).to_contain_text("By dana, revoked")
    held = space.holdings("ana")

    tab.button("Erase…").click()
    expect(tab.listed("To be erased")).to_contain_text("Her account")
    expect(tab.listed("What remains")).to_contain_text("snapshots")
    assert space.holdings("ana") == held
    tab.fill("Your reference, which is never erased", "DSR-204", tab.dialog)
    tab.sign("Erase for good")
    with tab.saving() as receipt:
        tab.button("Save the receipt", tab.dialog).click()
    assert receipt["erased"] == [r.id for r in held.records] and not receipt["dry_run"]
    expect(tab.main).to_contain_text("Nothing is held under this name")
    expect(tab.page.locator("body")).not_to_contain_text("account")
    assert space.get(other).text == "Likes tea"

    tab.page.keyboard.press("Escape")
    tab.go("repairs")
    tab.rows("Repairs").click()
    expect(tab.main).to_contain_text(re.compile(r"SpacesupportTime.*\d:\d\d.*ReferenceDSR-204"))
    with tab.saving() as again:
        tab.button("Save the receipt").click()
    assert again == receipt and receipt["time"]
