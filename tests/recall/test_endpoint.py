"""The client against a loopback server that plays each answer a real one can give."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rescind import models
from rescind.models import ChatEndpoint
from rescind_schema.errors import Forbidden, Invalid, Unavailable

HELLO = [{"role": "user", "content": "hello"}]
REPLY = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
COMPLETION = (200, json.dumps({"choices": [{"message": REPLY}]}))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        status, text = self.server.answers.pop(0)
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(models, "_PAUSES_SECONDS", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_message_comes_back_unchanged_after_passing_faults(server):
    server.answers = [(429, "slow down"), (None, "hang up"), COMPLETION]
    with ChatEndpoint(server.url, "small", api_key="k", max_tokens=9) as model:
        assert model(HELLO) == REPLY
    request = {"model": "small", "temperature": 0, "max_tokens": 9, "messages": HELLO}
    assert server.seen == [("/v1/chat/completions", "Bearer k", request)] * 3


@pytest.mark.parametrize(
    ("answers", "error", "named"),
    [
        ([(401, "bad key hunter2")], Forbidden, "api_key"),
        ([(400, "context too long")], Invalid, "context too long"),
        ([(200, "<html>")], Invalid, "check the URL"),
        ([(200, '{"choices": []}')], Invalid, "chat completion"),
        ([(503, "loading")] * 3, Unavailable, "loading"),
        ([(None, "hang up")] * 3, Unavailable, "did not answer"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(server, answers, error, named):
    server.answers = list(answers)
    endpoint = ChatEndpoint(server.url + "?key=hunter2", "small", api_key="hunter2")
    with endpoint, pytest.raises(error, match=named) as caught:
        endpoint(HELLO)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["", "127.0.0.1/v1", "http://", None])
def test_a_malformed_url_is_refused_at_once(url):
    with pytest.raises(Invalid, match="URL"):
        ChatEndpoint(url, "small")
