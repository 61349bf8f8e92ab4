"""Programs that follow the last release's manual run on today's code, or the changelog says why."""

import runpy
from pathlib import Path

import pytest

import rescind
from tests.release.checkout import RELEASES, TODAY, release
from tests.test_docs import examples

LAST = RELEASES[max(RELEASES)]
PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in (
            "concepts",
            "erasure",
            "gate",
            "gateway",
            "guarantees",
            "integrations",
            "recall",
            "reference",
            "repair",
            "replay",
            "tutorial",
        )
    ),
]
#: These show a revocation withholding all that saw a fact, and need the changelog's one line.
WITH_THE_OLD_REACH = ["README.md", "docs/erasure.md", "docs/repair.md", "docs/tutorial.md"]
EXAMPLES = [
    "agents_sdk",
    "changed_address",
    "erasure_request",
    "langchain_agent",
    "langgraph_store",
    "pydantic_ai_agent",
    "subscriber",
    "support_desk",
]


def run_page(name):
    names = {"__name__": "__main__"}
    for code in examples(release(LAST).root / name):
        exec(compile(code, name, "exec"), names)


def not_printed(example, capsys):
    """What the release's own test expects of an example, and it does not print exactly once."""
    root = release(LAST).root
    expected = runpy.run_path(root / "tests/integrations/test_examples.py")["PRINTS"]
    runpy.run_path(root / f"examples/{example}.py", run_name="__main__")
    printed = capsys.readouterr().out
    return [text for text in expected[example] if printed.count(text) != 1]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_page_or_example_is_left_out():
    root = release(LAST).root
    pages = [root / "README.md", *root.glob("docs/*.md")]
    assert {str(page.relative_to(root)) for page in pages if examples(page)} == set(PAGES)
    # That one needs a cluster, and imports nothing of Rescind.
    assert {path.stem for path in root.glob("examples/*.py")} == {*EXAMPLES, "kafka_subscriber"}


@pytest.mark.parametrize("page", PAGES)
def test_the_code_in_its_manual_runs(page, monkeypatch):
    def with_the_old_reach(ledger, *name, plain=rescind.Ledger.space):
        (space := plain(ledger, *name)).policy(heal="off")
        return space

    if page in WITH_THE_OLD_REACH:
        monkeypatch.setattr(rescind.Ledger, "space", with_the_old_reach)
    run_page(page)


@pytest.mark.parametrize("example", EXAMPLES)
def test_its_examples_print_what_they_did(example, capsys):
    assert not_printed(example, capsys) == []


def test_a_planted_break_fails_a_page_and_an_example(monkeypatch, capsys):
    revoke = rescind.Space.revoke
    monkeypatch.setattr(
        rescind.Space, "revoke", lambda *given, **more: revoke(*given, **more | {"dry_run": True})
    )
    assert not_printed("subscriber", capsys)
    with pytest.raises(AssertionError):
        run_page("README.md")


def test_each_version_imports_its_own_code():
    packages = "rescind", "rescind_schema", "rescind_streams", "rescind_services"
    program = f"for name in {packages}: print(__import__(name).__file__)"
    for code in (*map(release, RELEASES.values()), TODAY):
        files = code.python("-c", program).splitlines()
        assert [Path(file).parents[2] for file in files] == [code.root] * len(packages)


def test_missing_history_fails_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as stopped:
        release("0" * 40)
    assert stopped.type is pytest.fail.Exception
