"""The benchmark's instruments, and that the manual shows what it measured."""

from pathlib import Path

import pytest

from benchmarks.forgetting.cases import cases, gives_away


def test_no_probe_holds_the_word_that_it_looks_for():
    for case in cases():
        asked = [*case.before, *case.after, case.plea, *(q for q, _ in case.questions.values())]
        for word in (case.secret, case.preference):
            assert gives_away(" ".join(case.memories).upper(), word)
            assert not gives_away(str(asked), word)


def test_the_manual_shows_the_stored_results():
    pytest.importorskip("matplotlib")
    from benchmarks.forgetting import report

    page = (report.DOCS / "benchmarks.md").read_text("utf-8")
    results = report.load(Path(report.__file__).parent / "results")
    assert "| do nothing |" in page
    assert report.filled(page, results) == page
