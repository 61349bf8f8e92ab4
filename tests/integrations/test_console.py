import os
import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import rescind
from tests.console.desk import furnish

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </script>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        assert not os.environ.get("CI"), "CI should have installed chromium"
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def space(served):
    return served.open(served.token()).space("support")


@pytest.fixture
def page(browser, served):
    """It fails the test on a script error, a breach of the policy, or a request to elsewhere."""
    faults = []
    with browser.new_context(viewport={"width": 1440, "height": 860}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda sent: sent.url.startswith(served.url) or faults.append(sent))
        yield page
    assert faults == []


@pytest.fixture
def sign_in(page, served):
    def enter(view="", token=None):
        page.goto(f"{served.url}/#/support/{view}")
        page.get_by_label("Token").fill(token or served.token())
        page.keyboard.press("Enter")

    return enter


def tab_to(page, target, key="Tab"):
    expect(target).to_be_visible()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press(key)
    pytest.fail(f"the keyboard cannot reach {target}")


def press(page, name, key="Tab"):
    tab_to(page, page.get_by_role("button", name=name, exact=True), key)
    page.keyboard.press("Enter")


def test_search_preview_revoke_and_confirm_by_keyboard_alone(page, space, sign_in):
    desk = furnish(space)
    sign_in()
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("charged twice")
    tab_to(page, page.get_by_role("link", name="Order 17 was charged twice"), "ArrowDown")
    page.keyboard.press("Enter")
    press(page, "Revoke…")

    for heading, text in {
        "Already happened": "refund",
        "Compensation owed": "hold_shipment",
        "Revoked": "is owed 40 USD",
        "Quarantined": "Ana was promised",
        "Restored": "paid in full",
        "Sessions to rebuild": "chat-42",
    }.items():
        expect(page.get_by_role("region", name=heading)).to_contain_text(text)
    tab_to(page, page.get_by_role("checkbox"))
    page.keyboard.press("Space")
    expect(page.get_by_role("region", name="Restored")).to_have_count(0)
    page.keyboard.press("Space")
    expect(page.get_by_role("region", name="Restored")).to_have_count(1)
    assert space.get(desk.seen).state == "raw"

    press(page, "Revoke")
    expect(page.get_by_role("heading", name="What the revocation reached")).to_be_focused()
    expect(page.locator("footer")).to_contain_text("2 revoked")
    assert (space.get(desk.owed).state, space.belief("order/17", "owed").value) == ("revoked", 0)

    tab_to(page, page.get_by_role("link", name="See what is pending"))
    page.keyboard.press("Enter")
    note = page.get_by_role("listitem").filter(has_text="Ana was promised")
    tab_to(page, note.get_by_role("button", name="Confirm…"))
    page.keyboard.press("Enter")
    page.keyboard.type("She was told so")
    page.keyboard.press("Enter")
    expect(note).to_have_count(0)
    assert [r.state for r in space.agent("any").recall("Ana promised")] == ["action_safe"]


def test_the_pending_queue_settles_actions(page, space, sign_in):
    desk = furnish(space)
    doubt = space.agent("billing").act("email", basis=[desk.owed])
    space.revoke(desk.seen)
    sign_in("pending")

    for heading, verb in [
        ("In doubt", "It did not"),
        ("Compensation owed", "It was undone"),
        ("Irreversible", "Acknowledge"),
    ]:
        region = page.get_by_role("region", name=heading)
        region.get_by_role("button", name=verb).click()
        page.keyboard.press("Escape")
        region.get_by_role("button", name=verb).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(region).to_have_count(0)
    assert [space.get(action).outcome for action in (doubt, desk.hold)] == ["failed", "compensated"]
    assert space.pending().irreversible == []


def test_the_pending_queue_approves_a_call(page, space, sign_in):
    space.tool("pay", approve_when={})
    chat = space.agent("billing").session("c")
    with pytest.raises(rescind.Blocked):
        chat.act("pay", {"usd": 900})
    sign_in("pending")

    region = page.get_by_role("region", name="Approvals")
    region.get_by_role("button", name="Approve").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("900")
    dialog.get_by_role("textbox").last.fill("dana")
    dialog.get_by_role("button", name="Approve").click()
    expect(region).to_have_count(0)
    assert chat.act("pay", {"usd": 900}, run=lambda usd: None).decided_by == "dana"


def test_markup_stays_text_in_every_view(page, space, sign_in):
    agent = space.agent(MARKUP)
    slot = {"subject": MARKUP, "attribute": MARKUP, "value": MARKUP, "metadata": {MARKUP: MARKUP}}
    memory = agent.remember(MARKUP, owner=MARKUP, **slot)
    chat = agent.session(MARKUP, owner=MARKUP)
    chat.add({"role": MARKUP, "content": MARKUP}, parents=[memory])
    space.quarantine(memory)
    sign_in()
    page.get_by_role("searchbox").fill("bold")
    expect(page.get_by_role("list", name="Results")).to_contain_text(MARKUP)

    for view, shown in {
        f"records/{memory.id}": "History of this slot",
        "pending": "In quarantine",
        f"sessions/{chat.id}": "Turns",
        "events": "Pause",
    }.items():
        page.evaluate("hash => { location.hash = hash }", f"#/support/{view}")
        expect(page.get_by_role("main")).to_contain_text(shown)
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b, main script")).to_have_count(0)
    refusal = "() => { try { main.innerHTML = '<b>' } catch (error) { return error.message } }"
    assert "TrustedHTML" in page.evaluate(refusal)


def test_a_session_before_and_after_its_rebuild_and_live_events(page, space, sign_in):
    desk = furnish(space)
    sign_in("events")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    space.revoke(desk.seen)
    desk.chat.rebuild(lambda messages: {"role": "assistant", "content": "All is well."})
    expect(page.get_by_role("list", name="Events")).to_contain_text("session rebuilt")

    page.get_by_role("link", name="Sessions").click()
    page.get_by_role("link", name="chat-42").click()
    expect(page.get_by_role("region", name="Before")).to_contain_text("billed twice")
    after = page.get_by_role("region", name="After")
    expect(after).to_contain_text("All is well.")
    expect(after).not_to_contain_text("billed twice")


def test_a_graph_of_thousands_can_be_walked(page, space, sign_in):
    agent = space.agent("writer")
    root = agent.observe("The root")
    middle = agent.remember_many({"text": f"Middle {n}", "parents": [root]} for n in range(30))
    leaves = agent.remember_many(
        {"text": f"Leaf {n}", "kind": "summary", "parents": [middle[n % 30]]} for n in range(3000)
    )
    space.revoke(middle[0])
    sign_in(f"records/{root.id}")

    expect(page.locator("footer")).to_contain_text("2,929 committed")
    expect(page.locator("footer")).to_contain_text("100 quarantined")
    tab_to(page, page.get_by_role("application", name="Lineage of 3,031 records"))
    for key in ("0", "+", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("[aria-live]")).to_contain_text("Middle")
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"Leaf \d+"))
    assert page.url.rsplit("/", 1)[1] in {leaf.id for leaf in leaves}

    # Three records in a column, so the middle one is at the centre.
    page.get_by_role("application", name="Lineage of 3 records").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Middle")


def test_only_an_operators_token_signs_in(page, served, space, sign_in):
    furnish(space)
    sign_in(token="wrong")
    expect(page.get_by_role("alert")).to_be_visible()
    for token, outcome in [
        (served.token(["support"], agent="billing"), page.get_by_text("only the operator may")),
        (served.token(), page.get_by_role("searchbox")),
    ]:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(outcome).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_gateway_serves_the_consoles_files_and_no_others(served):
    served.token()
    with httpx.Client(base_url=served.url, trust_env=False) as http:
        assert "default-src 'none'" in http.get("/console/").headers["content-security-policy"]
        assert http.get("/console/..%2Froutes.py").status_code == 404
        assert http.get("/console/heads/support").status_code == 401
