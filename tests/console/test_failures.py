"""Requests that fail and hang."""

from playwright.sync_api import expect

from tests.console.desk import furnish


def test_live_goes_when_the_gateway_hangs_and_comes_back_with_it(console, space):
    desk = furnish(space)
    tab = console(f"records/{desk.owed.id}", clock=True)
    expect(tab.button("Revoke…")).to_be_enabled()
    expect(tab.connection).to_have_text("Live")
    with tab.page.expect_request("**/heads/*"):
        tab.network.hang("**/*")
    tab.page.clock.fast_forward("00:06")
    expect(tab.connection).to_have_text("No answer")
    expect(tab.button("Revoke…")).to_be_disabled()
    tab.network.mend()
    expect(tab.connection).to_have_text("Live")
    expect(tab.button("Revoke…")).to_be_enabled()


def test_a_view_that_cannot_catch_up_is_not_called_live_and_is_then_taken_down(console, space):
    desk = furnish(space)
    tab = console(f"records/{desk.owed.id}", clock=True)
    expect(tab.button("Revoke…")).to_be_visible()
    tab.network.hang("**/explain")
    with tab.page.expect_request("**/explain"):
        space.revoke(desk.owed)
    tab.page.clock.fast_forward("00:06")
    expect(tab.connection).to_have_text("Catching up")
    tab.page.clock.fast_forward("01:00")
    expect(tab.opened.get_by_role("alert")).to_have_text("The gateway did not answer.")
    expect(tab.button("Revoke…")).to_have_count(0)
    tab.button("Try again", tab.opened).click()
    tab.network.mend()
    expect(tab.standing).to_contain_text("It was revoked")


def test_the_old_record_goes_at_once_and_a_late_answer_does_not_come_back(console, space):
    desk = furnish(space)
    tab = console(f"records/{desk.owed.id}")
    expect(tab.title).to_contain_text("is owed")
    tab.network.hang("**/explain")
    with tab.page.expect_request("**/explain"):
        tab.go(f"records/{desk.summary.id}")
    assert tab.title.count() == tab.button("Revoke…").count() == 0

    tab.network.fail("**/explain")
    tab.go(f"records/{desk.note.id}")
    expect(tab.opened.get_by_role("alert")).to_have_text("The gateway answered 503.")
    assert tab.button("Revoke…").count() == 0
    tab.network.mend()
    expect(tab.title).to_contain_text("Ana was promised")


def test_a_revocation_is_reported_though_nothing_can_be_drawn_after_it(console, space):
    desk = furnish(space)
    tab = console(f"records/{desk.seen.id}")
    tab.button("Revoke…").click()

    def revoke_and_break(route):
        if not route.request.post_data_json.get("dry_run"):
            tab.network.fail("**/{describe,explain}")
        route.continue_()

    tab.page.route("**/revoke", revoke_and_break)
    tab.sign("Revoke")
    expect(tab.listed("Revoked")).to_contain_text("The gateway answered 503.")
    expect(tab.dialog.get_by_role("heading", level=2)).to_have_text("What the revocation reached")
    expect(tab.dialog).not_to_contain_text("preview")
    assert space.get(desk.seen).state == "revoked"


def test_a_decision_whose_answer_is_lost_is_sent_again_and_happens_once(console, space):
    wrong = space.agent("a").remember("The fee is 50")
    tab = console(f"records/{wrong.id}")
    tab.button("Correct…").click()
    tab.fill("The right text", "The fee is 5", tab.dialog)
    sent = []

    def lose_the_first_answer(route):
        if not (body := route.request.post_data_json).get("dry_run"):
            sent.append(body)
            if len(sent) == 1:
                route.fetch()
                return route.abort()
        return route.continue_()

    tab.page.route("**/correct", lose_the_first_answer)
    tab.sign("Correct")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("may or may not have been carried out")
    expect(tab.dialog.get_by_label("The right text")).to_be_disabled()
    tab.sign("Try again")
    expect(tab.listed("The correction")).to_contain_text("The fee is 5")
    assert sent[0] == sent[1]
    assert [record.text for record in space.records()] == ["The fee is 50", "The fee is 5"]


def test_nothing_is_revoked_without_its_preview(console, space):
    desk = furnish(space)
    tab = console(f"records/{desk.seen.id}")
    tab.network.fail("**/revoke")
    tab.button("Revoke…").click()
    expect(tab.dialog).to_contain_text("The gateway answered 503.")
    expect(tab.button("Revoke", tab.dialog)).to_be_disabled()
