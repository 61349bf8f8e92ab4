import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from rescind_schema.requests import Command, concrete, name_of
from tests.console.tab import PATIENCE_MS, Tab

expect.set_options(timeout=PATIENCE_MS)

COMMANDS = {name_of(command) for command in concrete(Command)}


def is_careless(request):
    if "/rebuilds/" not in request.url and request.url.rpartition("/")[2] not in COMMANDS:
        return False
    body = request.post_data_json
    return not (body.get("dry_run") or {"key", "unchanged"} <= body.keys())


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder, since Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        assert not os.environ.get("CI"), "CI should have installed chromium"
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def space(served):
    return served.open(served.token()).space("support")


@pytest.fixture
def console(browser, served):
    """`console("pending")` signs an operator in.

    These fail the test: a script error, a breach of the content policy, a request to elsewhere,
    and a decision without its key and versions.
    """
    faults = []
    with ExitStack() as stack:

        def sign_in(view="", *, token=None, at=served, space="support", clock=False):
            context = browser.new_context(viewport={"width": 1280, "height": 800})
            page = stack.enter_context(context).new_page()
            page.set_default_timeout(PATIENCE_MS)
            if clock:
                page.clock.install()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
            page.on("request", lambda sent: sent.url.startswith(at.url) or faults.append(sent))
            page.on("request", lambda sent: is_careless(sent) and faults.append(sent))
            page.goto(f"{at.url}/console/#/{space}/{view}")
            tab = Tab(page, space)
            stack.callback(tab.network.close)
            tab.enter(token or at.token())
            return tab

        yield sign_in
    assert faults == []
