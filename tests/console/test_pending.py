import pytest
from playwright.sync_api import expect

import rescind
from rescind_schema import limits
from tests.console.desk import furnish


def test_actions_are_settled_with_a_reason_and_a_name(console, space):
    desk = furnish(space)
    doubt = space.agent("billing").act("email", basis=[desk.owed])
    space.revoke(desk.seen)
    tab = console("pending/in_doubt")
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
    chat.add({"role": "user", "content": f"{'Hello. ' * 40}Pay c_42."})
    for call in calls:
        with pytest.raises(rescind.Blocked):
            chat.act("pay", call)
    tab = console("pending")

    ungrounded = tab.rows("Waiting").filter(has_text="No ground for card")
    tab.button("Deny…", ungrounded).click()
    expect(tab.dialog).to_contain_text('"card": "c_66"')
    expect(tab.listed("Grounds")).to_contain_text("card = c_66 has no ground")
    tab.sign("Deny", reason="A stranger's card", name="dana")
    expect(tab.rows("Waiting")).to_have_count(1)
    tab.button("Approve…").click()
    expect(tab.listed("Grounds")).to_contain_text("Hello. Pay c_42.”")
    expect(tab.dialog).not_to_contain_text("overrules")
    tab.sign("Approve")
    expect(tab.main).to_contain_text("Nothing is waiting for you")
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

    # Each of these is only on the holder's side of a row.
    for label, value in {"Words": "ana oslo crm", "Agent": "crm"}.items():
        tab.fill(label, value)
        expect(tab.main).to_contain_text("Page 1: 1 of 1")
    tab.fill("Words", "")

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
        {"text": f"Leaf {n:04} batch-{n // 100}", "kind": "summary", "parents": [root]}
        for n in range(3000)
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
    expect(tab.title).to_contain_text("Leaf 0091")
    tab.page.go_back()
    expect(tab.main).to_contain_text("Page 2")
    expect(neighbour).to_be_in_viewport()

    tab.main.get_by_label("Select this page").check()
    tab.button("Next").click()
    rows.filter(has_text="Leaf 0150").get_by_label("Select").check()
    expect(toolbar).to_contain_text("51 selected, 50 of them on other pages")
    tab.decide("Confirm", toolbar)
    expect(toolbar).to_have_text("Select this page")
    tab.button("Previous").click()
    expect(tab.main).to_contain_text("Page 2: 50 of 2,948")
    expect(rows.first).to_contain_text("Leaf 0101")

    tab.fill("Words", "batch-29")
    tab.main.get_by_label("Rows a page").select_option("250")
    expect(tab.main).to_contain_text("Page 1: 100 of 100")
    tab.main.get_by_label("Select this page").check()
    tab.button("Revoke…", toolbar).click()
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("100")
    assert len(space.pending().quarantined) == 2848


def test_an_approval_shows_what_it_overrules_and_can_be_withdrawn(console, space):
    space.tool("pay", approve_when={})
    space.tool("hold", effect="reversible")
    doubt = space.agent("billing").act("hold")
    chat = space.agent("billing").session("c")
    chat.get(space.agent("web").remember("Order 17 is owed 900 USD"))
    tab = console("pending")
    expect(tab.title).to_have_text("Actions in doubt")
    with pytest.raises(rescind.Blocked):
        chat.act("pay", {"usd": 900})
    expect(tab.main.get_by_role("link", name="Approvals 1")).to_be_visible()
    expect(tab.title).to_have_text("Actions in doubt")
    space.settle(doubt, "done")

    expect(tab.rows("Waiting")).to_contain_text(["Approving overrules the gate"])
    tab.button("Approve…").click()
    expect(tab.dialog.get_by_role("alert")).to_have_text("The gate would refuse this call.")
    expect(tab.dialog).to_contain_text("What it rests on is not action-safe")
    expect(tab.listed("It rests on")).to_contain_text("Order 17 is owed 900 USD")
    tab.sign("Approve", name="dana")
    tab.main.get_by_role("link", name="Approved, not yet run 1").click()
    tab.decide("Withdraw", reason="It is only 90")
    with pytest.raises(rescind.Blocked, match="It is only 90"):
        chat.act("pay", {"usd": 900})


def test_rivals_cannot_be_confirmed_together(console, space):
    slot = {"subject": "ana", "attribute": "city"}
    space.agent("crm").remember("In Oslo", value="Oslo", **slot)
    for agent, city in {"web": "Bergen", "mail": "Narvik"}.items():
        with pytest.raises(rescind.Rejected):
            space.agent(agent).remember(f"In {city}", value=city, **slot)
    tab = console("pending")
    tab.main.get_by_label("Select this page").check()
    tab.button("Confirm…", tab.main.get_by_role("toolbar")).click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("2 of these contradict one another")
    expect(tab.button("Confirm", tab.dialog)).to_be_disabled()
    expect(tab.listed("It overrules")).to_have_count(0)


def test_a_running_tool_waits_for_nobody_and_its_late_report_is_acknowledged(
    console, space, let_pass
):
    attempt = space.agent("desk").session("chat").attempt("pay")
    (action,) = space.records(kind="action")
    tab = console(f"records/{action.id}")
    expect(tab.standing).to_contain_text("its tool is still at work")
    expect(tab.button("It happened…")).to_have_count(0)

    let_pass(limits.RUNNING_SECONDS + 1)
    space.settle(action, "failed")
    attempt.returned("receipt 7")
    expect(tab.standing).to_contain_text("after a person had settled it otherwise")
    tab.go("pending")
    expect(tab.region("Contradicted")).to_contain_text("receipt 7")
    tab.decide("Acknowledge")
    assert not space.pending()
