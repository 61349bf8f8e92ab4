"""The runbook's upgrade, on a cluster that a release set up, with writes between the steps."""

from contextlib import ExitStack
from itertools import count

import httpx

import rescind
from rescind_schema.stored.codec import FORMAT
from rescind_services.local.whole import service
from tests.cluster.fixtures import eventually
from tests.release.checkout import RELEASES, release


def test_the_last_releases_cluster_is_upgraded_while_it_serves(new_namespace, tmp_path):
    today, old_code = new_namespace(ready=False), release(RELEASES[max(RELEASES)])
    old_code.python(
        "-m", "rescind_services.cli", "cluster", "setup", cwd=tmp_path, **today.variables
    )
    written, numbers = {}, count()
    with ExitStack() as stack:
        http = stack.enter_context(httpx.Client(timeout=60, trust_env=False))

        def start(name, *arguments, old):
            process = service(
                name, arguments, tmp_path, today.env | (old_code.variables if old else {})
            )
            stack.callback(process.kill)
            process.start()
            process.url = f"http://127.0.0.1:{process.port}"
            eventually(lambda: http.get(f"{process.url}/readyz").is_success, process)
            return process

        def remember(gateway, space):
            body = {"agent": "clerk", "memories": [{"text": f"fact {next(numbers)}"}]}
            return http.post(f"{gateway.url}/v1/spaces/{space}/remember", json=body)

        def write(gateway):
            for space in ("north", "south"):
                (record,) = remember(gateway, space).raise_for_status().json()
                written[record["id"]] = record["text"]

        processor = start("old-processor", "process", old=True)
        old_gateway = start("old-gateway", "serve", "--cluster", old=True)
        write(old_gateway)
        eventually(lambda: "working on partitions [0, 1]" in processor.log.read_text(), processor)

        # Today's code does not start before the migration, nor migrate under an old processor.
        assert "rescind cluster setup" in today.cli("cluster", "check", code=2)
        assert "stop them" in today.cli("cluster", "setup", code=2)
        processor.stop()
        today.cli("cluster", "setup")
        write(old_gateway)
        gateway = start("gateway", "serve", "--cluster", old=False)
        write(gateway)
        processor = start("processor", "process", old=False)
        write(gateway)

        with today.connect() as cluster:
            ends = cluster.topic.ends(range(cluster.partitions)).items()
            generation, progress = cluster.views.generation(), cluster.views.progress
            eventually(lambda: all(progress(generation, n) == end for n, end in ends), processor)
        # A new gateway starts from the views that the new processor filled.
        fresh = start("fresh-gateway", "serve", "--cluster", old=False)
        ledger = stack.enter_context(rescind.open(fresh.url))
        spaces = [ledger.space(name) for name in ledger.spaces()]
        assert {r.id: r.text for space in spaces for r in space.records()} == written
        assert all(space.audit().ok for space in spaces)

        refusal = remember(old_gateway, "north").json()["detail"]
        assert f"is in format {FORMAT}" in refusal and "upgrade Rescind" in refusal
