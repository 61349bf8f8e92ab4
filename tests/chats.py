"""Messages for tests."""

import json


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def model(text):
    return {"role": "assistant", "content": text}


def call(tool, id="c1", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": id, "type": "function", "function": function}


def asks(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(content, id="c1"):
    return {"role": "tool", "tool_call_id": id, "content": content}
