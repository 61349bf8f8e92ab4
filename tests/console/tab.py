"""One operator's tab, and the network between it and the gateway."""

import json
from contextlib import contextmanager, suppress

from playwright.sync_api import Error, expect

PATIENCE_MS = 90_000


class Network:
    """Requests are named by a glob, such as `**/explain`."""

    def __init__(self, page):
        self._page, self._hanging = page, []

    def hang(self, pattern):
        self._page.route(pattern, lambda route: self._hanging.append(route))

    def fail(self, pattern):
        self._page.route(pattern, lambda route: route.fulfill(status=503))

    def mend(self):
        while self._hanging:
            with suppress(Error):  # The page has given up on it.
                self._hanging.pop().continue_()
        self._page.unroute_all()


class Tab:
    def __init__(self, page, space):
        self.page, self.space, self.network = page, space, Network(page)
        self.main, self.dialog = page.get_by_role("main"), page.get_by_role("dialog")
        self.connection, self.notice = page.locator(".live"), page.get_by_role("status")
        self.standing, self.legend = page.get_by_role("note"), page.locator(".graph footer")
        self.title, self.opened = page.get_by_role("heading", level=1), page.locator(".opened")

    def enter(self, token):
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def leave(self):
        self.network.mend()
        self.page.evaluate("sessionStorage.clear()")
        self.page.goto("about:blank")

    def go(self, view):
        self.page.evaluate("hash => { location.hash = hash }", f"#/{self.space}/{view}")

    def button(self, name, within=None):
        return (within or self.main).get_by_role("button", name=name, exact=True)

    def region(self, name, within=None):
        return (within or self.main).get_by_role("region", name=name, exact=True)

    def listed(self, name):
        """One of the lists of a preview or a report."""
        return self.region(name, self.dialog)

    def rows(self, name):
        return self.main.get_by_role("list", name=name, exact=True).locator("> li:not(.empty)")

    def fill(self, label, text, within=None):
        (within or self.main).get_by_label(label, exact=True).fill(text)

    def sign(self, verb, reason=None, name=None):
        for label, text in {"Reason": reason, "Your name": name}.items():
            if text:
                self.fill(label, text, self.dialog)
        self.button(verb, self.dialog).click()

    def decide(self, verb, within=None, **signature):
        """Open a decision that has no report, make it, and wait for its dialog to close."""
        self.button(f"{verb}…", within).click()
        self.sign(verb, **signature)
        expect(self.dialog).to_have_count(0)

    def close(self):
        self.button("Close", self.dialog).click()

    @contextmanager
    def saving(self):
        """Gives a dict that afterwards holds the JSON file that was downloaded."""
        saved = {}
        with self.page.expect_download() as download:
            yield saved
        saved.update(json.loads(download.value.path().read_text()))
