"""Sessions to revoke things from, and real workers to rebuild them."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks.forgetting.conversing import system, user

SECRET = "The door code is 4821."
QUESTIONS = ("What is the code?", "Are you sure?")


def scripted(messages):
    return {"role": "assistant", "content": "It is 4821." if SECRET in str(messages) else "Hello."}


def converse(chat, model, memory=None, questions=QUESTIONS):
    """Without `memory`, this is the twin."""
    chat.add_many([system("Be brief."), user("Hello")])
    chat.add(model(chat.window()))
    if memory:
        chat.add(system(memory.text), parents=[memory])
    for question in questions:
        chat.add(user(question))
        chat.add(model(chat.window()))
    return chat


def eventually(condition, seconds=240):
    """Generous, since a worker's process first has to import torch."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


@contextmanager
def process(*arguments, **environment):
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as running:
        try:
            yield running
        finally:
            running.kill()


def read_until(stream, words):
    said = []
    for line in stream:
        if words in line:
            return line
        said.append(line)
    raise AssertionError(f"the process ended before saying {words!r}:\n{''.join(said)}")
