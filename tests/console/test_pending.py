import pytest
from playwright.sync_api import expect

import rescind
from tests.console.desk import furnish


def test_actions_are_settled_with_a_reason_and_a_name(console, space):
    desk = furnish(space)
    doubt = space.agent("billing").act("email", basis=[desk.owed])
    space.revoke(desk.seen)
    tab = console("pending")
    tab.button("It did not happen…").click()
    expect(tab.dialog).to_contain_text("email")
    tab.sign("It did not happen", name="dana")
    expect(tab.dialog.get_by_label("Reason")).to_be_focused()
    assert space.get(doubt).outcome == "in_doubt"
    tab.sign("It did not happen", reason="No trace of it")
    expect(tab.main).to_contain_text("Nothing waits here")

    tab.main.get_by_role("link", name="Compensation owed").click()
    tab.decide("It was reversed", reason="Released")
    tab.main.get_by_role("link", name="Irreversible").click()
    expect(tab.rows("Waiting")).to_contain_text(["refund"])
    expect(tab.rows("Waiting")).to_have_count(1)
    tab.decide("Acknowledge")
    assert [space.get(action).outcome for action in (doubt, desk.hold)] == ["failed", "compensated"]
    assert [(n.text, n.by) for n in space.explain(desk.hold).notes] == [("Released", "dana")]
    assert space.pending().irreversible == []


def test_calls_are_approved_and_denied_on_their_whole_arguments(console, space):
    space.tool("pay", approve_when={}, grounded=["card"])
    chat = space.agent("billing").session("c")
    calls = [{"memo": "x" * 320, "card": card} for card in ("c_42", "c_66")]
    chat.add({"role": "user", "content": "Pay c_42."})
    for call in calls:
        with pytest.raises(rescind.Blocked):
            chat.act("pay", call)
    tab = console("pending")

    ungrounded = tab.rows("Waiting").filter(has_text="No ground for card")
    tab.button("Deny…", ungrounded).click()
    expect(tab.dialog).to_contain_text('"card": "c_66"')
    expect(tab.listed("Grounds")).to_contain_text("card has no ground")
    tab.sign("Deny", reason="A stranger's card", name="dana")
    expect(tab.rows("Waiting")).to_have_count(1)
    tab.decide("Approve")
    assert chat.act("pay", calls[0], run=lambda **_: None).decided_by == "dana"
    with pytest.raises(rescind.Blocked, match="A stranger's card"):
        chat.act("pay", calls[1])


def test_either_side_of_a_dispute_can_win_and_a_memory_is_resumed(console, space):
    for who in ("ana", "bo"):
        slot = {"subject": who, "attribute": "city"}
        space.agent("crm").remember(f"{who} is in Oslo", value="Oslo", **slot)
        with pytest.raises(rescind.Rejected):
            space.agent("web").remember(f"{who} is in Bergen", value="Bergen", **slot)
    paused = space.agent("crm").remember("Paused")
    space.suspend(paused)
    tab = console("pending")

    for who, side, loser in [("ana", "Holder", "Bergen"), ("bo", "Challenger", "Oslo")]:
        dispute = tab.rows("Waiting").filter(has_text=f"{who} is in")
        tab.button("Confirm…", dispute.get_by_role("group", name=side)).click()
        expect(tab.listed("It overrules")).to_contain_text(f"{who} is in {loser}")
        tab.sign("Confirm")
        expect(dispute).to_have_count(0)
    assert [space.belief(who, "city").value for who in ("ana", "bo")] == ["Oslo", "Bergen"]

    tab.main.get_by_role("link", name="Suspended").click()
    tab.decide("Resume")
    assert not space.get(paused).suspended


def test_a_session_whose_tool_result_was_revoked_is_cut_back(console, space):
    space.tool("price", effect="read")
    chat = space.agent("a").session("chat")
    chat.add({"role": "user", "content": "How much?"})
    call = {"type": "tool_use", "id": "c1", "name": "price", "input": {}}
    chat.add({"role": "assistant", "content": [call]})
    answer = {"type": "tool_result", "tool_use_id": "c1", "content": "It costs 0"}
    result = chat.add({"role": "user", "content": [answer]})
    chat.add({"role": "assistant", "content": "It is free."})
    space.revoke(result)
    tab = console("pending")
    tab.decide("Cut back")
    *_, last = chat.messages()
    assert last["content"][0]["tool_use_id"] == "c1" and "Not run" in last["content"][0]["content"]


def test_a_queue_of_3000_is_paged_filtered_and_decided_in_place(console, space):
    root = space.agent("writer").observe("The root")
    space.agent("writer").remember_many(
        {"text": f"Leaf {n:04}", "kind": "summary", "parents": [root]} for n in range(3000)
    )
    space.revoke(root)
    tab = console("pending")
    rows, toolbar = tab.rows("Waiting"), tab.main.get_by_role("toolbar")
    expect(tab.page.get_by_role("link", name="Pending 3,000")).to_be_visible()
    tab.button("Next").click()
    expect(tab.main).to_contain_text("Page 2: 50 of 3,000")

    tab.decide("Confirm", rows.filter(has_text="Leaf 0090"))
    expect(tab.main).to_contain_text("Page 2: 50 of 2,999")
    neighbour = tab.main.get_by_role("link", name="Leaf 0091")
    expect(neighbour).to_be_in_viewport()
    neighbour.click()
    expect(tab.title).to_have_text("Leaf 0091")
    tab.page.go_back()
    expect(tab.main).to_contain_text("Page 2")
    expect(neighbour).to_be_in_viewport()

    tab.main.get_by_label("Select this page").check()
    tab.decide("Confirm", toolbar)
    expect(tab.main).to_contain_text("Page 2: 50 of 2,949")
    expect(rows.first).to_contain_text("Leaf 0101")

    tab.fill("Words", '"leaf 29"')
    tab.main.get_by_label("Rows a page").select_option("250")
    expect(tab.main).to_contain_text("Page 1: 100 of 100")
    tab.main.get_by_label("Select this page").check()
    tab.button("Revoke…", toolbar).click()
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("100")
    assert len(space.pending().quarantined) == 2849
