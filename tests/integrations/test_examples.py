import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
#: These need servers, and are run by the cluster's tests.
ELSEWHERE = {"kafka_subscriber"}
FRAMEWORKS = ["agents_sdk", "langchain_agent", "pydantic_ai_agent"]
PRINTS = {
    **dict.fromkeys(
        FRAMEWORKS,
        (
            "Already happened: ['refund']\nThe thread: ['Is my bill right?', ",
            "'charged once', 'All is well.', 'What do I owe?', 'Nothing.']\nOnce erased: ",
        ),
    ),
    "a2a_team": ['Already happened: charge({"usd": 50}), by billing'],
    "changed_address": [
        "The old plan is blocked: superseded\nShipped to 3 Oak Lane",
        "rejected: stale\nKnown before the move: 12 Elm Street",
    ],
    "erasure_request": [
        "Would erase (summary): Room 4",
        "Erased: 4\nLeft: ['Ben prefers mornings']\nThe log verifies: True",
    ],
    "langgraph_store": [
        "Tainted threads: ['trip-1']\nThe plan is now: None",
        "Planned again: Dinner in Porto: ask about allergies first",
    ],
    "subscriber": ["Still published: ['We answer from nine to five']"],
    "support_desk": [
        "Bank: 40 USD sent for order 17",
        'Already happened: refund({"order": 17, "usd": 40})',
        "Agent, rebuilt: I can find nothing wrong with order 17.",
    ],
}


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - ELSEWHERE))
def test_it_runs_without_a_key(name, tmp_path):
    keyless = {variable: v for variable, v in os.environ.items() if "API_KEY" not in variable}
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    ran = subprocess.run(command, cwd=tmp_path, env=keyless, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert [text for text in PRINTS[name] if ran.stdout.count(text) != 1] == []


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_takes_under_forty_lines(name):
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) < 40
