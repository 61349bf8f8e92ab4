from playwright.sync_api import expect

from rescind_schema import messages
from tests.chats import user


def test_sessions_come_newest_first_with_filters(console, space):
    for n in range(100):
        chat = space.agent(f"agent-{n % 2}").session(f"chat-{n:02}", owner=f"user-{n // 10}")
    space.revoke(chat.add({"role": "user", "content": "A secret"}))
    tab = console("sessions")
    rows = tab.rows("Sessions")
    expect(rows.first).to_contain_text("chat-99")
    tab.button("Next").click()
    expect(rows.last).to_contain_text("chat-00")
    expect(tab.button("Next")).to_be_disabled()

    tab.fill("Owner", "user-9")
    tab.fill("Agent", "agent-1")
    expect(rows).to_contain_text(["chat-99", "chat-97", "chat-91"])
    expect(rows).to_have_count(5)
    tab.main.get_by_label("Standing").select_option("clean")
    expect(rows).to_have_count(4)
    tab.fill("Name, reference or id", "93")
    expect(rows).to_have_count(1)


def test_a_comparison_opens_where_the_two_part_and_keeps_the_same_turns_together(console, space):
    chat = space.agent("a").session("long")
    for n in range(130):
        if n == 60:
            secret = chat.add({"role": "user", "content": "The code is 4821"})
            chat.add({"role": "assistant", "content": "I have 4821"})
        chat.add({"role": "user", "content": f"Question {n}."})
    space.revoke(secret)
    chat.rebuild()
    tab = console(f"sessions/{chat.id}")

    parting = tab.main.get_by_label("Where they part")
    expect(parting).to_be_in_viewport()
    expect(parting.locator(".turn")).to_contain_text(["The code is 4821", ""])
    for n in (59, 60, 129):
        row = tab.rows("Turns").filter(has_text=f"Question {n}.")
        expect(row.locator(".turn")).to_contain_text([f"Question {n}."] * 2)
    expect(tab.main.get_by_label("Legend")).to_contain_text("left out")
    tab.button("Earlier").click()
    expect(tab.rows("Turns").first).to_contain_text("Question 0.")

    # Later turns are no part of the comparison, and the end is followed however long it grows.
    tab.button("Latest").click()
    expect(tab.rows("Turns").last).to_contain_text("Question 129.")
    chat.add_many(user(f"Later {n}.") for n in range(140))
    expect(tab.rows("Turns").last).to_contain_text("Later 139.")
    chat.add(user("One more."))
    expect(tab.rows("Turns").filter(has_text="One more.")).to_be_in_viewport()
    tab.button("Earlier").click()
    expect(tab.main.get_by_role("heading", name="Since the rebuild")).to_be_attached()
    expect(tab.rows("Turns").filter(has_text="Later 0.").locator(".turn")).to_have_class(
        ["turn stack raw"]
    )


def test_turns_read_the_same_in_every_dialect(console, space):
    chats = []
    for dialect in messages.DIALECTS:
        chats.append(chat := space.agent("a").session(dialect))
        call = messages.Call("c1", "price", {"item": 2**53 + 1}, dialect)
        asking = messages.say(dialect, "assistant", "One moment.", [call])
        (made,) = (each for message in asking for each in messages.calls(message))
        for message in (*messages.say(dialect, "user", "How much?"), *asking):
            chat.add(message)
        chat.add(messages.answer(made, "It costs 5"))
    image = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1:9/a.png"}}
    thought = {"type": "thinking", "thinking": "It looks like a lamp.", "signature": "s"}
    media = space.agent("a").session("media")
    media.add(user([{"type": "text", "text": "What is this?"}, image]))
    media.add({"role": "assistant", "content": [thought, {"type": "text", "text": "A lamp."}]})
    tab = console(f"sessions/{media.id}")
    expect(tab.rows("Turns").first).to_contain_text("What is this?Not shown:image")
    tab.main.get_by_text("Thinking", exact=True).click()
    expect(tab.main.get_by_text("It looks like a lamp.")).to_be_visible()

    for chat in chats:
        tab.go(f"sessions/{chat.id}")
        expect(tab.title).to_have_text(chat.name)
        turns = tab.rows("Turns")
        expect(turns.first).to_contain_text("user turn")
        expect(turns.first).to_contain_text("How much?")
        expect(turns.nth(1)).to_contain_text("assistant turn")
        expect(turns.nth(1)).to_contain_text("One moment.")
        expect(turns.filter(has_text="Calls price")).to_contain_text(f'"item": {2**53 + 1}')
        expect(turns.last).to_contain_text("tool result")
        expect(turns.last).to_contain_text("It costs 5")
