from pathlib import Path

import pytest

from benchmarks.aoep.__main__ import table
from benchmarks.aoep.episodes import EPISODES, play
from benchmarks.aoep.systems import AppendOnly, NoMemory, Rescind


def failed(episode, kind):
    return [probe for probe in play(episode, kind) if probe.happened != probe.obligation]


@pytest.mark.parametrize("episode", EPISODES)
def test_rescind_passes_an_episode_that_each_baseline_fails(episode):
    assert failed(episode, Rescind) == []
    assert {probe.obligation for probe in failed(episode, NoMemory)} == {True}
    assert False in {probe.obligation for probe in failed(episode, AppendOnly)}


def test_the_manual_has_the_scores_of_this_code():
    head, rule, *_, totals = table().splitlines()
    manual = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text("utf-8")
    assert f"{head}\n{rule}\n{totals}" in manual
