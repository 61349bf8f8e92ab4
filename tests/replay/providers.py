"""A loopback server that answers as the providers' documentation says that they do."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Asked(NamedTuple):
    path: str
    headers: dict
    body: dict | None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(asked := Asked(self.path, headers, json.loads(sent or "null")))
        answer = self.server.answer(asked)
        status, body, *more = answer if isinstance(answer, tuple) else (200, answer)
        self.send_response(status)
        for name, value in [("Content-Type", "application/json"), *more]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def provider(answer):
    """`answer(asked)` gives a body, or a tuple of a status, a body and headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.seen = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def listing(*names, **more):
    return {"object": "list", "data": [{"id": name, "object": "model", **more} for name in names]}


def completion(content, ended="stop", usage=None, **message):
    message = {"role": "assistant", "content": content, **message}
    return {"choices": [{"index": 0, "message": message, "finish_reason": ended}], "usage": usage}


def response(*output, status="completed", reason=None):
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "m",
        "status": status,
        "incomplete_details": reason and {"reason": reason},
        "output": output,
    }


def output_text(text, id="msg_1"):
    said = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": id,
        "role": "assistant",
        "status": "completed",
        "content": said,
    }


def claude(*content, ended="end_turn"):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content,
        "stop_reason": ended,
        "usage": {"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 3},
    }


def refusal(status, message, *headers):
    return status, {"error": {"message": message, "type": "invalid_request_error"}}, *headers
