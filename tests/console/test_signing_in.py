import httpx
from playwright.sync_api import expect

from tests.console.desk import furnish


def test_a_refused_token_is_told_why(console, served, space):
    furnish(space)
    tab = console(token="wrong")
    alert = tab.page.get_by_role("alert")
    expect(alert).to_contain_text("token")
    for token, why in [
        (served.token(["support"], agent="billing"), "this token is for agent 'billing'"),
        (served.token(["nowhere"]), "only for nowhere, and there is no such space"),
        (served.token(["nowhere"], agent="clerk"), "this token is for agent 'clerk'"),
        ("pässword", "That is not a token"),
    ]:
        tab.enter(token)
        expect(alert).to_contain_text(why)

    tab.enter(f" Bearer {served.token()} ")
    expect(tab.rows("Results").first).to_contain_text("Order 18")
    tab.page.evaluate("location.hash = '#/nowhere/pending'")
    expect(tab.main).to_contain_text("There is no space named nowhere")
    tab.button("Sign out", tab.page).click()
    tab.page.reload()
    expect(tab.page.get_by_label("Token")).to_be_visible()


def test_a_withdrawn_token_takes_the_records_off_the_page(console, served, space):
    furnish(space)
    issued = served.gateway.tokens.issue(spaces=None)
    tab = console(token=issued.secret)
    expect(tab.main).to_contain_text("Order 18")
    served.gateway.tokens.withdraw(issued.token.id)
    expect(tab.page.get_by_label("Token")).to_be_visible()
    expect(tab.main).not_to_contain_text("Order 18")


def test_the_consoles_routes_serve_its_files_and_its_operators_alone(served, space):
    furnish(space)
    agents = {"Authorization": f"Bearer {served.token(['support'], agent='support')}"}
    strangers = {"Authorization": f"Bearer {served.token(['other'])}"}
    with httpx.Client(base_url=f"{served.url}/console", trust_env=False) as http:
        assert "default-src 'none'" in http.get("/").headers["content-security-policy"]
        assert http.get("/..%2Froutes.py").status_code == 404
        for method, path in [("GET", "/heads/support"), ("POST", "/rebuilds/support")]:
            answers = [http.request(method, path, headers=h) for h in ({}, agents, strangers)]
            assert [answer.status_code for answer in answers] == [401, 403, 404]


def test_an_operators_name_goes_with_their_token(console, served, space):
    memory = space.agent("a").remember("The fee is 5")
    tab = console(f"records/{memory.id}")
    tab.decide("Suspend", name="dana")
    tab.button("Resume…").click()
    expect(tab.dialog.get_by_label("Your name")).to_have_value("dana")
    tab.page.keyboard.press("Escape")
    tab.button("Sign out", tab.page).click()
    assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0
    tab.enter(served.token())
    tab.button("Resume…").click()
    expect(tab.dialog.get_by_label("Your name")).to_have_value("")
