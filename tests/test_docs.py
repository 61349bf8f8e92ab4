"""The manual's examples run, its links lead somewhere, and it stays short."""

import re
import runpy
from pathlib import Path

import pytest

import rescind
from benchmarks.living.departments import LangChainModel, Script
from rescind_streams.rules.lifecycle import MOVES
from tests.recall.scripted import is_memorizing, memorizer

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = ["benchmarks", "deploy", "examples", "schema", "sdk", "services", "streams", "tests"]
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


def test_the_readmes_team_goes_on_without_the_wrong_result(tmp_path, monkeypatch):
    def plan(said, results):
        if said.startswith("Refund"):
            yield "refund", {}
        elif "bill" in said:
            yield "charges", {}
            if "twice" in results[0]:
                yield "ask_billing", {"task": "Refund the second charge"}
        yield "Done."

    class Model(Script):
        def __call__(self, prompt):
            if is_memorizing(prompt):
                return memorizer()(prompt)["content"]
            return super().__call__(prompt)

    monkeypatch.chdir(tmp_path)
    readings, prompts = iter(["charged twice", "charged once"]), []
    given = runpy.run_path(str(ROOT / "examples/langchain_agent.py"))
    given["model"] = LangChainModel(script=Model(plan, prompts))
    given["charges"] = given["tool"]("charges", description="Look")(lambda: next(readings))
    given["refund"] = given["tool"]("refund", description="Pay")(lambda: "refunded")
    exec(BLOCK.findall(PAGES[0].read_text(encoding="utf-8"))[0][1], given)

    support, space, thread = given["support"], given["space"], given["thread"]
    support.invoke({"messages": ["I live in Lyon. Is my bill right?"]}, thread)
    rescind.Memory.wait()
    listed = space.get_many(space.revoke(tool="charges").irreversible)
    support.invoke({"messages": ["Where do I live?"]}, thread)
    assert ("billing", "refund") in [(action.agent, action.tool) for action in listed]
    assert "lives in Lyon" in prompts[-1] and "twice" not in prompts[-1]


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


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "benchmarks/README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", without_blocks(page))
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_pages_that_the_code_names_exist():
    files = [
        file
        for folder in CODE
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".yaml", ".txt", ".cql", ".cfg", ".js", ".Dockerfile")
        # The tests of the release name that release's pages.
        and {"release", "node_modules"}.isdisjoint(file.relative_to(ROOT).parts)
    ]
    named = {
        (str(file.relative_to(ROOT)), link)
        for file in files
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))
    }
    assert named
    assert [(file, link) for file, link in named if not leads_somewhere(PAGES[0], link)] == []


def test_the_diagram_of_states_is_the_table_of_moves():
    drawn = re.findall(r"^ +(\w+) --> (\w+)$", (ROOT / "docs/concepts.md").read_text(), re.M)
    assert set(drawn) == {(before, after) for before, moves in MOVES.items() for after in moves}


def test_the_manual_stays_short():
    assert len(PAGES) < 20
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) < 28_000
