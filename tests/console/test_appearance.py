"""Every view can be read in light and in dark, and fits a phone."""

from playwright.sync_api import expect

from tests.console.desk import furnish

TONES = ["raw", "tentative", "committed", "action_safe", "quarantined", "superseded", "revoked"]
#: The texts whose contrast is under WCAG's 4.5:1. A canvas blends the backgrounds behind each.
FAINT = """() => {
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    context.fillStyle = colour;
    context.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map((n) =>
      n <= 10 ? n / 255 / 12.92 : ((n / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    if (element.parentElement) behind(element.parentElement);
    return luminance(getComputedStyle(element).backgroundColor);
  };
  const hasText = (e) => [...e.childNodes].some((node) => node.data?.trim());
  return [...document.querySelectorAll("body *")]
    .filter((e) => hasText(e) && e.checkVisibility() && !e.disabled)
    .filter((e) => {
      const ratio = behind(e) / luminance(getComputedStyle(e).color);
      return Math.max(ratio, 1 / ratio) < 4.5;
    })
    .map((e) => `${e.className}: ${e.textContent}`);
}"""
TOO_WIDE = """() => [...document.querySelectorAll("body *")]
  .filter((e) => e.getBoundingClientRect().right > innerWidth + 1)
  .map((e) => `${e.localName}.${e.className}`)"""
#: On the darkest ground that a badge stands on, until the page is next drawn.
ADD_BADGES = """(tones) => document.querySelector("[aria-current]").append(...tones.map((tone) =>
  Object.assign(document.createElement("b"), { className: `badge ${tone}`, textContent: "A" })))"""


def test_text_has_contrast_and_nothing_overflows(console, space):
    desk = furnish(space)
    repair = space.revoke(desk.seen, note="A test charge", by="dana")
    space.sync("helpdesk", {"opening-hours.md": "We are open until five."})
    (passage,) = space.records(kind="passage")
    tab = console()
    page, size = tab.page, tab.page.viewport_size
    page.set_viewport_size({"width": 360, "height": 740})
    try:
        for view, shown in {
            "records": "Order 18",
            f"records/{desk.note.id}": "in doubt",
            "pending/doubts": "Ana was promised",
            f"repairs/{repair.id}": "Cash forecast",
            f"sessions/{desk.chat.id}": "billed twice",
            f"documents/{passage.id}": "until five",
            "events": "repaired",
        }.items():
            tab.go(view)
            expect(tab.main).to_contain_text(shown)
            expect(page.locator(".loading")).to_have_count(0)
            assert page.evaluate(TOO_WIDE) == [], view
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate(f"({ADD_BADGES})({TONES}), ({FAINT})()") == [], (view, scheme)
        planted = f"document.querySelector('h1').style.color = '#888', ({FAINT})()"
        assert page.evaluate(planted) == ["grow: Events"]
    finally:
        page.set_viewport_size(size)
