import os
import shutil
from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from rescind_schema.api.requests import Command, concrete, name_of
from tests.console.tab import PATIENCE_MS, Tab

expect.set_options(timeout=PATIENCE_MS)

#: The shell is Chromium without its windows and toolbars, and takes far less of the processor.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")
COMMANDS = {name_of(command) for command in concrete(Command)}


def is_careless(request):
    if "/rebuilds/" not in request.url and request.url.rpartition("/")[2] not in COMMANDS:
        return False
    body = request.post_data_json
    return not (body.get("dry_run") or {"key", "unchanged"} <= body.keys())


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder, since Playwright keeps an event loop running in this thread."""
    if not (chromium := next(filter(None, map(shutil.which, BROWSERS)), None)):
        assert not os.environ.get("CI"), "CI should have installed chromium"
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="package")
def window(browser):
    """Each operator has a window of their own. Opening one costs seconds, so tests share them."""

    @cache
    def of(operator, clock):
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        if clock:
            page.clock.install()
        return page

    return of


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def space(served):
    return served.open(served.token()).space("support")


@pytest.fixture
def console(window, served):
    """`console("pending")` signs an operator in. With `clock`, the test may move the page's time.

    These fail the test: a script error, a breach of the content policy, a request to elsewhere,
    and a decision without its key and versions.
    """
    faults, operators = [], count()
    with ExitStack() as stack:

        def sign_in(view="", *, token=None, at=served, space="support", clock=False):
            tab = Tab(page := window(next(operators), clock), space)
            for event, is_fault in {
                "pageerror": lambda error: True,
                "console": lambda said: "Content Security" in said.text,
                "request": lambda sent: not sent.url.startswith(at.url) or is_careless(sent),
            }.items():
                listener = noting(is_fault, faults)
                page.on(event, listener)
                stack.callback(page.remove_listener, event, listener)
            stack.callback(tab.leave)
            page.goto(f"{at.url}/console/#/{space}/{view}")
            tab.enter(token or at.token())
            return tab

        yield sign_in
    assert faults == []


def noting(is_fault, faults):
    return lambda event: is_fault(event) and faults.append(event)
