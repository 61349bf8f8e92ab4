import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.recall import scripted

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
#: These need servers, and are run by the cluster's tests.
ELSEWHERE = {"kafka_subscriber"}
#: These take a model's name, and ask it through OpenAI's client.
REMEMBERING = ["agents_sdk_memory", "langchain_memory", "pydantic_ai_memory"]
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


def printed(name, folder, *arguments, **variables):
    keyless = {variable: v for variable, v in os.environ.items() if "API_KEY" not in variable}
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    ran = subprocess.run(
        command, cwd=folder, env=keyless | variables, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - {*ELSEWHERE, *REMEMBERING})
)
def test_it_runs_without_a_key(name, tmp_path):
    said = printed(name, tmp_path)
    assert [text for text in PRINTS[name] if said.count(text) != 1] == []


class Repeater(BaseHTTPRequestHandler):
    """A chat API whose model memorizes by rule, and answers with the cities that it is shown."""

    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        cities = {"role": "assistant", "content": str(re.findall("Lyon|Oslo", str(prompt)))}
        message = scripted.memorizer()(prompt) if scripted.is_memorizing(prompt) else cities
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        frame = {"id": "1", "object": "chat.completion", "created": 1, "model": "repeater"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(frame | {"choices": [choice]}).encode())


@pytest.mark.slow
@pytest.mark.parametrize("name", REMEMBERING)
def test_an_agent_remembers_in_under_thirty_lines(name, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Repeater) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        said = printed(name, tmp_path, "repeater", OPENAI_BASE_URL=url, OPENAI_API_KEY="none")
        server.shutdown()
    assert said.splitlines()[-2:] == ["Wednesday ['Oslo']", "Thursday ['Lyon']"]
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) < 30


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_takes_under_forty_lines(name):
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) < 40
