import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from rescind_streams.queries import memory
from tests.console.desk import furnish, quote_a_price


def test_search_finds_actions_ids_and_sessions_and_filters_them(console, space):
    desk = furnish(space)
    space.tool("book", effect="reversible")
    clerk = space.agent("clerk").session("trip-9", owner="ana")
    clerk.act("book", {"seat": "4A"}, run=lambda seat: "confirmed as X7")
    space.settle(clerk.act("book", {"seat": "4B"}), "failed", result="sold out")
    tab = console()
    box, rows = tab.main.get_by_role("searchbox"), tab.rows("Results")

    box.fill("book")
    expect(rows).to_contain_text(["→ sold outfailed", "→ confirmed as X7done"])
    for words, found in {desk.refund.id: "refund(", desk.chat.id: "chat-42", "X7": "4A"}.items():
        box.fill(words)
        expect(rows).to_contain_text([found])
        expect(rows).to_have_count(1)
    box.fill('"order 1"')
    expect(tab.main.get_by_text("0 records")).to_be_visible()
    box.fill("trip-9")
    expect(rows).to_contain_text(["trip-9session", "4B", "4A"])
    box.fill("")

    for label, value, count in [
        ("Owner", "ana", "2 records"),
        ("Agent", "planner", "1 record"),
        ("Source", "payments-api", "4 records"),
        ("Tool", "refund", "1 record"),
        ("Session", "chat-42", "3 records"),
        ("From", f"{datetime.now(UTC).year + 2}-01-01T00:00", "0 records"),
        ("Until", "2001-01-01 00:00", "0 records"),
    ]:
        tab.fill(label, value)
        expect(tab.main.get_by_text(count, exact=True)).to_be_visible()
        tab.fill(label, "")
        expect(tab.main).to_contain_text("13 records")
    tab.main.get_by_label("Kind").select_option("summary")
    expect(rows).to_have_count(2)
    tab.main.get_by_label("State").select_option("committed")
    expect(rows).to_contain_text(["Cash forecast"])
    expect(rows).to_have_count(1)
    assert "#/support/" in tab.page.url and "summary" not in tab.page.url


def test_results_are_counted_and_paged_and_all_of_them_can_be_revoked(console, space, monkeypatch):
    monkeypatch.setattr(memory, "SEARCHED_ROWS", 10)
    space.agent("scraper").remember_many({"text": f"Rumour {n}"} for n in range(120))
    sound = space.agent("clerk").remember("Rumour has it right")
    tab = console()
    tab.fill("Agent", "scraper")
    expect(tab.button("Revoke these 99…")).to_be_visible()
    expect(tab.main).to_contain_text("99 records so far")
    tab.button("Search further").click()
    for shown in ("51–100", "101–120"):  # noqa: RUF001
        tab.button("Next").click()
        expect(tab.main).to_contain_text(shown)
    expect(tab.rows("Results").last).to_contain_text("Rumour 0")

    tab.button("Revoke all 120…").click()
    expect(tab.dialog).to_contain_text("Agentscraper")
    late = space.agent("scraper").remember("Not seen by the operator")
    tab.button("Show all 120", tab.dialog).click()
    expect(tab.listed("To be revoked").get_by_role("listitem")).to_have_count(120)
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("120")
    assert list(space.agent("any").records()) == [sound, late]


def test_revoke_all_takes_what_a_tool_said_in_a_period_and_no_time_is_dropped(console, space):
    early, wrong, late = (quote_a_price(space, f"chat-{n}", n) for n in (4, 0, 5))
    # The last call was made within the period, and answered just after it.
    period = {"since": wrong.action.created_at, "until": late.result.created_at}
    expected = space.revoke(tool="price", **period, dry_run=True)
    tab = console()
    tab.fill("Tool", "price")
    expect(tab.button("Revoke all 3…")).to_be_visible()
    tab.fill("From", period["since"].isoformat())

    until = tab.main.get_by_label("Until")
    for typed, error in {
        "01/02/2027 03:00": "Write it as 2027-01-31 14:00",
        "2999-01-02 3:00 PM": "with hours from 00 to 23",
        "2999-02-30 15:00": "There is no such time",
        "2001-01-01": "This is not after From",
    }.items():
        until.fill(typed)
        expect(until).to_have_accessible_description(re.compile(error))
        expect(until).to_have_attribute("aria-invalid", "true")
        assert tab.main.get_by_role("button", name="Revoke").count() == 0
    until.fill("2999-01-02 15:00")
    expect(until).to_have_accessible_description(re.compile(r"Jan 2, 2999, 3:00:00.PM"))

    until.fill(period["until"].isoformat())
    tab.button("Revoke all 1…").click()
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("It costs 0")
    assert [record.id for record in space.records(state="revoked")] == expected.revoked
    assert [s.name for s in space.pending().sessions] == expected.sessions == ["chat-0"]
    assert early.chat.messages() and late.chat.messages()
