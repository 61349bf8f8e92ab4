"""Views follow the ledger."""

import time
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.console.desk import furnish


def test_pending_and_an_open_record_follow_the_ledger(console, space, served):
    desk = furnish(space)
    tab = console("pending")
    expect(tab.main).to_contain_text("Nothing is waiting for you")
    space.revoke(desk.seen)
    expect(tab.region("Irreversible")).to_contain_text("refund")

    tab.go(f"records/{desk.owed.id}")
    expect(tab.title).to_have_text("Order 17 is owed 40 USD")
    tab.button("Erase…").click()
    space.erase(desk.owed)
    expect(tab.standing).to_contain_text("Its content was erased")
    expect(tab.page.locator("body")).not_to_contain_text("40 USD")

    tab.page.keyboard.press("Escape")
    served.open(served.token()).delete_space("support")
    expect(tab.page.locator("body > [role=alert]")).to_contain_text("deleted")
    expect(tab.main).to_be_empty()


def test_a_redraw_keeps_what_is_being_typed(console, space):
    memory = space.agent("a").remember("The fee is 5")
    tab = console(f"records/{memory.id}")
    tab.button("Revoke…").click()
    tab.fill("Reason", "It is", tab.dialog)
    space.agent("a").remember("So ten cost 50", parents=[memory])
    expect(tab.listed("To be revoked")).to_contain_text("So ten cost 50")
    tab.page.keyboard.type(" 6")
    expect(tab.dialog.get_by_label("Reason")).to_have_value("It is 6")


def test_switching_space_and_quickly_back_keeps_the_events_coming(console, space, served):
    space.agent("a").remember("One")
    served.open(served.token()).space("other").agent("stranger").remember("Two")
    tab = console("events")
    expect(tab.rows("Events").first).to_contain_text("agent: a")
    tab.network.hang("**/heads/other")
    tab.page.get_by_label("Space").select_option("other")
    expect(tab.rows("Events")).to_have_count(0)
    tab.page.get_by_label("Space").select_option("support")
    tab.network.mend()
    space.agent("latecomer").remember("Three")
    expect(tab.rows("Events").first).to_contain_text("agent: latecomer")
    expect(tab.main).not_to_contain_text("stranger")
    expect(tab.connection).to_have_text("Live")


def test_a_memory_expires_on_the_page_with_no_entry_in_the_log(console, space, monkeypatch):
    space.trust("a", 1)
    ends = datetime.now(UTC) + timedelta(hours=1)
    offer = space.agent("a").remember("Half price today", valid_until=ends)
    tab = console(f"records/{offer.id}", clock=True)
    expect(tab.standing).to_contain_text("It is served and action-safe")
    # A request that spanned the leap would count as slow, and the page would rest long after it.
    expect(tab.rows("Results")).to_contain_text("Half price today")
    expect(tab.legend).to_contain_text("1 action safe")

    time_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: time_ns() + 7200 * 10**9)
    tab.page.clock.fast_forward("00:31")
    expect(tab.standing).to_contain_text("It is not served, because it expired")
    expect(tab.rows("Results")).to_contain_text("expired")
    expect(tab.legend).to_contain_text("1 expired")
    expect(tab.main).not_to_contain_text("action safe")
