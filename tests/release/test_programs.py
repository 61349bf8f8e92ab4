"""Programs that were written for the release run on today's code."""

import re
import runpy
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rescind
from tests.release import exceptions
from tests.release.checkout import TODAY, release

BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?```python\n((?s:.*?))```")
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("audit", "erasure", "guard", "langgraph", "openai-agents")),
    *(f"docs/{name}.md" for name in ("protocol", "rebuilding", "recall", "scope", "sdk")),
    "docs/tutorial.md",
]
#: `kafka_subscriber` needs a cluster, and is run in test_stored.py.
EXAMPLES = [
    "agents_sdk",
    "changed_address",
    "erasure_request",
    "langgraph_store",
    "subscriber",
    "support_desk",
]
REVOKE_NOTHING = """
revoke = rescind.Space.revoke
rescind.Space.revoke = lambda *given, **options: revoke(*given, **options | {"dry_run": True})
"""


def blocks(page):
    return [code for skip, code in BLOCK.findall(page.read_text(encoding="utf-8")) if not skip]


def run_page(name):
    names = {"__name__": "__main__"}
    for code in blocks(release().root / name):
        exec(compile(code, name, "exec"), names)


def not_printed(example, capsys):
    """What the release's own test expects of an example, and it does not print exactly once."""
    expected = runpy.run_path(release().root / "tests/integrations/test_examples.py")["PRINTS"]
    runpy.run_path(release().root / f"examples/{example}.py", run_name="__main__")
    printed = capsys.readouterr().out
    return [text for text in expected[example] if printed.count(text) != 1]


def contract_failures(code, tmp_path, *selection):
    """Run the release's contract suite. Returns how many tests ran, and why each failure failed."""
    report = tmp_path / "report.xml"
    done = replace(code, extra=(*code.extra, Path(__file__).parent)).attempt(
        *("-m", "pytest", "--noconftest", "-p", "contract_fixtures", "-p", "pytest_timeout"),
        *(f"--junitxml={report}", f"--basetemp={tmp_path / 'ledgers'}", "--tb=short"),
        *(selection or ["tests/contract"]),
        cwd=release().root,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    cases = list(ElementTree.parse(report).iter("testcase"))
    return len(cases), {
        f"{case.get('classname').rpartition('.')[2]}.py::{case.get('name')}": problem.text
        for case in cases
        for problem in case
        if problem.tag in ("failure", "error", "skipped")
    }


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_page_or_example_is_left_out():
    root = release().root
    pages = [root / "README.md", *root.glob("docs/*.md")]
    assert {str(page.relative_to(root)) for page in pages if blocks(page)} == set(PAGES)
    assert {path.stem for path in root.glob("examples/*.py")} == {*EXAMPLES, "kafka_subscriber"}


@pytest.mark.parametrize("page", PAGES)
def test_the_code_in_its_manual_runs(page):
    run_page(page)


@pytest.mark.parametrize("example", EXAMPLES)
def test_its_examples_print_what_they_did(example, capsys):
    assert not_printed(example, capsys) == []


def test_its_contract_suite_passes(tmp_path):
    ran, failed = contract_failures(TODAY, tmp_path)
    unexpected = [
        f"{name}\n{why}" for name, why in failed.items() if name not in exceptions.CONTRACT
    ]
    assert not unexpected, "\n\n".join(unexpected)
    assert failed.keys() == exceptions.CONTRACT.keys()
    assert ran > 100


def test_a_planted_break_fails_a_page_an_example_and_the_contract(tmp_path, monkeypatch, capsys):
    broken = TODAY.broken(REVOKE_NOTHING, tmp_path / "fault")
    _, failed = contract_failures(broken, tmp_path, "tests/contract/test_feeds.py")
    assert failed

    monkeypatch.setattr(rescind.Space, "revoke", rescind.Space.revoke)  # to be put back
    exec(REVOKE_NOTHING, {"rescind": rescind})
    assert not_printed("subscriber", capsys)
    with pytest.raises(AssertionError):
        run_page("README.md")


def test_each_version_imports_its_own_code():
    packages = "rescind", "rescind_schema", "rescind_streams", "rescind_services"
    program = f"for name in {packages}: print(__import__(name).__file__)"
    for code in (release(), TODAY):
        files = code.python("-c", program).splitlines()
        assert [Path(file).parents[2] for file in files] == [code.root] * len(packages)


def test_missing_history_fails_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as stopped:
        release("0" * 40)
    assert stopped.type is pytest.fail.Exception
