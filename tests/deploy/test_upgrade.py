"""The runbook's upgrade, on a cluster that the release set up, while its clients go on writing."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

import rescind
from rescind_services.local import free_port
from rescind_services.local.whole import service
from tests.cluster.fixtures import eventually
from tests.release.checkout import release

pytestmark = pytest.mark.cluster

#: It writes, revokes and follows its revocations until told to stop, and then says what it did.
CLIENT = """
import json, signal, sys, time
import rescind
from rescind_schema import codec

stop = []
signal.signal(signal.SIGTERM, lambda *_: stop.append(True))
ledger = rescind.open(sys.argv[1], timeout=300)
did = {"format": codec.FORMAT, "kept": {}, "revoked": [], "repairs": [], "heard": []}
feed = ledger.subscribe("revocations", group="old", timeout=0)
while not stop:
    for name in ("north", "south"):
        space = ledger.space(name)
        agent, text = space.agent("clerk"), f"fact {len(did['kept'])}"
        did["kept"][agent.remember(text).id] = text
        wrong = agent.remember("wrong")
        did["revoked"].append(agent.remember("follows", parents=[wrong]).id)
        did["repairs"].append(space.revoke(wrong).id)
    did["heard"] += [revocation.id for revocation in feed]
    print(flush=True)
    time.sleep(0.5)
print(json.dumps(did))
"""


def test_the_releases_cluster_is_upgraded_under_its_own_clients(new_namespace, tmp_path):
    today = new_namespace(ready=False)
    old_code, port = release(), free_port()
    url = f"http://127.0.0.1:{port}"
    old_code.python(
        "-m", "rescind_services.cli", "cluster", "setup", cwd=tmp_path, **today.variables
    )
    with ExitStack() as stack:

        def start(name, *arguments, old, port=0):
            env = today.env | (old_code.variables if old else {})
            process = service(name, arguments, tmp_path, env, port)
            stack.callback(process.kill)
            process.start()
            ready = f"http://127.0.0.1:{process.port}/readyz"
            if arguments[0] == "serve":
                eventually(
                    lambda: httpx.get(ready, timeout=30, trust_env=False).is_success, process
                )
            return process

        def rounds(count):
            for _ in range(count):
                assert client.stdout.readline() == "\n"

        processor = start("old-processor", "process", old=True)
        gateway = start("old-gateway", "serve", "--cluster", old=True, port=port)
        forgotten = start("forgotten-gateway", "serve", "--cluster", old=True)
        client = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", CLIENT, url],
                env=today.env | old_code.variables,
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        stack.callback(client.kill)
        rounds(3)
        eventually(lambda: "working on partitions [0, 1]" in processor.log.read_text(), processor)

        # Today's code does not start before the migration, nor migrate under an old processor.
        assert "rescind cluster setup" in today.cli("cluster", "check", code=2)
        assert "stop them" in today.cli("cluster", "setup", code=2)
        processor.stop()
        today.cli("cluster", "setup")
        rounds(2)
        gateway.stop()
        start("gateway", "serve", "--cluster", old=False, port=port)
        rounds(2)
        processor = start("processor", "process", old=False)
        rounds(2)
        client.send_signal(signal.SIGTERM)
        did = json.loads(client.stdout.read())
        assert did["format"] == 1 and sorted(set(did["heard"])) == sorted(did["repairs"])

        with today.connect() as cluster:
            ends = cluster.topic.ends(range(cluster.partitions)).items()
            generation, progress = cluster.views.generation(), cluster.views.progress
            eventually(lambda: all(progress(generation, n) == end for n, end in ends), processor)
        # A new gateway starts from the views that the new processor filled.
        fresh = start("fresh-gateway", "serve", "--cluster", old=False)
        ledger = stack.enter_context(rescind.open(f"http://127.0.0.1:{fresh.port}"))
        records = [record for name in ledger.spaces() for record in ledger.space(name).records()]
        assert {r.id: r.text for r in records if r.state == "committed"} == did["kept"]
        assert len(records) == 3 * len(did["kept"])
        assert all(not ledger.space(name).audit().violations for name in ledger.spaces())
        changes = ledger.subscribe("changes", timeout=0)
        assert set(did["revoked"]) < {i for c in changes if c.type == "withheld" for i in c.ids}

        with (
            rescind.open(f"http://127.0.0.1:{forgotten.port}") as old,
            pytest.raises(rescind.Corrupt, match=r"is in format 2 .* upgrade Rescind"),
        ):
            old.space("north").agent("clerk").remember("too late")
        processor.stop()
        ledger.space("north").agent("clerk").remember("for the old processor")
        processor = start("late-processor", "process", old=True)
        eventually(lambda: "upgrade Rescind" in processor.log.read_text(), processor)
