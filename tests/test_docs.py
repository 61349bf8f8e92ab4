"""The manual's examples run, its links lead somewhere, and its diagram is the real table."""

import re
from pathlib import Path

import pytest

from rescind_streams.protocol.lifecycle import MOVES

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?```python\n((?s:.*?))```")


def examples(page):
    return [
        code for not_run, code in BLOCK.findall(page.read_text(encoding="utf-8")) if not not_run
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in examples(page):
        exec(compile(code, str(page), "exec"), names)


def without_blocks(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", without_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", without_blocks(page))
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_diagram_of_states_is_the_table_of_moves():
    drawn = re.findall(r"^ +(\w+) --> (\w+)$", (ROOT / "docs/protocol.md").read_text(), re.M)
    assert set(drawn) == {(before, after) for before, moves in MOVES.items() for after in moves}
