import pytest
from playwright.sync_api import expect

import rescind


def test_the_end_of_a_dispute_and_of_a_suspension_say_so(console, space):
    slot = {"subject": "ana", "attribute": "city"}
    holder = space.agent("crm").remember("Oslo", **slot)
    with pytest.raises(rescind.Rejected):
        space.agent("web").remember("Bergen", **slot)
    space.confirm(holder)
    space.suspend(holder)
    space.resume(holder)
    titles = console("events").main.get_by_role("heading", level=3)
    expect(titles).to_contain_text(["resumed", "suspended", "dispute ended", "disputed"])


def test_no_event_is_dropped_while_the_list_is_paused(console, space):
    space.agent("first").remember("One")
    tab = console("events")
    entries = tab.rows("Events")
    tab.button("Pause").click()
    for n in range(60):
        space.agent(f"agent-{n}.").observe("Seen")
    space.agent("batch").remember_many({"text": f"Fact {n}"} for n in range(200))
    expect(tab.main).to_contain_text("Paused, with 61 newer entries")
    expect(entries.first).to_contain_text("agent: first")

    tab.button("Newer").click()
    expect(entries.last).to_contain_text("agent: agent-0.")
    tab.button("Follow").click()
    tab.button("Show all 400 events").click()
    expect(entries.first.get_by_role("heading")).to_have_count(400)
    expect(entries.last).to_contain_text("agent: agent-11.")
    entries.last.scroll_into_view_if_needed()
    tab.button("Pause").click()
    space.agent("latest").observe("Seen")
    expect(tab.main).to_contain_text("Paused, with 1 newer entry")
    expect(entries.last).to_be_in_viewport()
    tab.button("Older").click()
    expect(entries.first).to_contain_text("agent: agent-10.")
    expect(tab.main).to_contain_text("agent: first")
