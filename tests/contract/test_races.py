import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import rescind

PRELUDE = """
import json, sys, rescind
ledger = rescind.open(**json.loads(sys.argv[1]))
space = ledger.space(sys.argv[2])
agent = space.agent("worker")
space.policy()
print("ready", flush=True)
sys.stdin.readline()
"""


@pytest.fixture
def race(address, space):
    """Runs some code in two processes that start together, and returns what each printed."""

    def run(code):
        command = [sys.executable, "-c", PRELUDE + code, json.dumps(address), space.name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as two:
            for process in (one, two):
                assert process.stdout.readline() == "ready\n"
            for process in (one, two):
                process.stdin.close()
            printed = [process.stdout.read().strip() for process in (one, two)]
        assert (one.returncode, two.returncode) == (0, 0)
        return sorted(printed)

    return run


def test_one_key_from_two_processes_makes_one_record(space, race):
    first, second = race("print(agent.remember('once', key='k').id)")
    assert first == second
    assert [record.id for record in space.records()] == [first]


def test_of_two_that_replace_one_holder_one_is_stale(space, race):
    holder = space.agent("worker").remember("0", subject="s", attribute="a", value=0)
    code = f"""
import os
try:
    print(agent.remember("new", value=os.getpid(), replaces={holder.id!r}).state)
except rescind.Rejected as error:
    print(error.reason)
"""
    assert race(code) == ["committed", "stale"]


def test_two_processes_count_to_400(space, race):
    race("""
done = 0
while done < 200:
    try:
        with agent.transaction() as tx:
            now = tx.belief("counter", "value")
            value = now.value + 1 if now else 1
            tx.remember("n", subject="counter", attribute="value", value=value)
        done += 1
    except rescind.Rejected as error:
        assert error.reason == "stale", error
""")
    assert space.belief("counter", "value").value == 400


def test_one_key_from_two_processes_runs_one_action(space, race):
    ground = space.confirm(space.agent("worker").remember("owed"))
    code = f"""
try:
    agent.act("pay", {{}}, basis=[{ground.id!r}], key="k", run=lambda: print("paid"))
except rescind.InDoubt:
    pass
"""
    assert race(code) == ["", "paid"]


def test_a_revocation_from_another_process_is_seen_at_once(space, race):
    agent = space.agent("worker")
    root = agent.remember("root")
    agent.remember("a canary", parents=[root])
    assert len(agent.recall("canary")) == 1
    race(f"space.revoke({root.id!r})")
    assert agent.recall("canary") == []


def test_threads_share_a_handle_and_one_failure_harms_no_other(space):
    agent = space.agent("worker")

    def write(n):
        try:
            return agent.remember(f"note {n}", parents=["no-1"] if n % 5 == 0 else []).text
        except rescind.NotFound:
            return None

    with ThreadPoolExecutor(8) as threads:
        written = list(threads.map(write, range(100)))
    assert written == [f"note {n}" if n % 5 else None for n in range(100)]
    assert sorted(record.text for record in space.records()) == sorted(filter(None, written))
