"""Logs and metrics say what happened, and never what a user typed."""

import json
import subprocess
import sys
import textwrap
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest

import rescind
from rescind_services.gateway.gateway import Gateway
from rescind_services.gateway.server import Server, in_thread
from rescind_services.replay.worker import Outcome
from rescind_services.telemetry import worker
from rescind_services.telemetry.exposition import exposing, new_registry
from rescind_services.telemetry.gateway import GatewayMetrics
from rescind_streams.embedded import Folder

CANARY = "canary7Hq"


def logged(body):
    """What a program prints once JSON logs are on. `secret` is in none of its source lines."""
    start = (
        "import logging, sys, threading, warnings, asyncio, rescind\n"
        "from rescind_services.telemetry import logs\n"
        "logs.configure(); secret = sys.argv[1]\n"
        "ours = logging.getLogger('rescind_services.replay.worker')\n"
    )
    command = [sys.executable, "-c", start + textwrap.dedent(body), CANARY]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert CANARY not in done.stdout + done.stderr
    return [json.loads(line) for line in done.stderr.splitlines()]


def test_no_way_in_puts_content_in_the_log():
    lines = logged("""
        def fail():
            try:
                {}[secret]
            except KeyError as error:
                raise ValueError(secret) from error
        async def fail_unwatched():
            async def task(): fail()
            asyncio.create_task(task())
            await asyncio.sleep(0)
        class Doomed:
            def __del__(self): fail()

        ours.warning("waiting: %s", rescind.Unavailable(f"the model said {secret}"))
        ours.warning(ValueError(secret))
        logging.getLogger("rescind_streams.engine.loop").error("%s", rescind.NotFound(secret))
        logging.getLogger("transformers").warning(f"odd prompt {secret}")
        warnings.warn(secret)
        asyncio.run(fail_unwatched())
        thread = threading.Thread(target=fail); thread.start(); thread.join()
        Doomed()
        fail()
    """)
    assert len(lines) == 9
    assert lines[0]["message"] == "waiting: Unavailable"
    assert lines[3]["logger"] == "transformers" and lines[3]["at"]
    assert [each["type"] for each in lines[-1]["exceptions"]] == ["ValueError", "KeyError"]
    assert lines[-1]["exceptions"][0]["frames"][-1].endswith(" fail")


def test_an_outage_is_logged_with_its_cause():
    ours, drivers = logged("""
        error = rescind.Unavailable("Cassandra is down")
        logging.getLogger("rescind_streams.processors").error("lane %d waits: %s", 3, error)
        logging.getLogger("kafka.conn").warning("broker %s is gone", 2)
    """)
    assert (ours["level"], ours["message"]) == ("error", "lane 3 waits: Cassandra is down")
    assert drivers["message"] == "broker 2 is gone"


def test_a_gateway_that_crashes_on_content_logs_where_and_not_what(tmp_path):
    lines = logged(f"""
        from pathlib import Path
        from rescind_services.gateway.server import running
        from rescind_streams import embedded, service
        def crash(draft, command): raise RuntimeError(repr(command))
        service.decide = crash
        with running(embedded.Folder(Path({str(tmp_path)!r}))) as url:
            try:
                rescind.open(url, timeout=0).space().agent("a").remember(secret)
            except rescind.Unavailable:
                pass
    """)
    assert lines[0]["exceptions"][0]["frames"][-1].endswith(" crash")


@pytest.fixture
def metered(tmp_path):
    metrics = GatewayMetrics()
    with ExitStack() as stack:
        site = stack.enter_context(closing(Folder(tmp_path)))
        gateway = Gateway(site, engine=metrics.engine)
        server = stack.enter_context(in_thread(Server(gateway, around=metrics.middleware)))
        stack.enter_context(metrics.watching(gateway))
        port = stack.enter_context(exposing("0", metrics.registry))
        yield SimpleNamespace(
            space=stack.enter_context(rescind.open(server.url)).space("s"),
            url=server.url,
            gateway=gateway,
            survey=metrics.survey,
            value=lambda name, **labels: metrics.registry.get_sample_value(
                f"rescind_{name}", labels
            ),
            text=lambda: httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text,
        )


def test_commits_and_refusals_are_counted(metered):
    agent = metered.space.agent("a")
    fact = agent.remember(CANARY, subject=CANARY, attribute=CANARY, value=1)
    with pytest.raises(rescind.Rejected):
        agent.remember(CANARY, confidence=0.1)
    with pytest.raises(rescind.Blocked):
        agent.act(CANARY, basis=[fact])
    httpx.get(f"{metered.url}/{CANARY}", trust_env=False)
    assert metered.value("commit_seconds_count") == 3
    assert metered.value("refusals_total", reason="weak_evidence") == 1
    assert metered.value("refusals_total", reason="immature") == 1
    assert metered.value("requests_total", operation="remember", outcome="ok") == 1
    assert metered.value("requests_total", operation="unknown", outcome="not-found") == 1
    assert metered.value("spaces_open") == 1
    assert "rescind_commit_seconds" in metered.text() and CANARY not in metered.text()


def test_what_waits_is_gauged_until_anyone_deals_with_it(metered, tmp_path):
    space = metered.space
    space.trust("a", 1.0)
    chat = space.agent("a").session("chat")
    fact = space.agent("a").remember("a fact")
    chat.get(fact)
    chat.add({"role": "assistant", "content": "it is so"})
    action = space.agent("a").act("pay", basis=[fact])
    space.revoke(fact)
    metered.survey()
    for kind in ("in_doubt", "irreversible", "session"):
        assert metered.value("pending", space="s", kind=kind) == 1
        assert 0 < metered.value("pending_oldest_seconds", space="s", kind=kind) < 300
    chat.rebuild()
    assert metered.value("rebuild_seconds_count") == 1 and metered.value("rebuild_seconds_sum") > 0
    with rescind.open(tmp_path) as elsewhere:
        elsewhere.space("s").settle(action, "done")
    metered.survey()
    assert metered.value("pending", space="s", kind="in_doubt") is None
    assert metered.value("pending", space="s", kind="irreversible") == 1
    metered.gateway.spaces.close_idle(0)
    metered.survey()
    assert metered.value("pending", space="s", kind="irreversible") is None


def test_a_lost_race_is_counted(cluster):
    from rescind_schema.api import commands
    from rescind_streams.service import Service

    metrics = GatewayMetrics()
    with type(cluster)(cluster.settings) as other:
        rivals = [Service(metrics.engine("raced", c.storage("raced"))) for c in (cluster, other)]
        for turn in range(3):
            rivals[turn % 2].execute(commands.SetTrust(source="a", authority=turn / 10))
    lost = sum(rival.engine.lost_appends for rival in rivals)
    assert metrics.registry.get_sample_value("rescind_lost_appends_total") == lost > 0


def test_a_worker_is_ready_while_the_ledger_answers_and_live_while_it_turns(monkeypatch):
    answers = iter([None, rescind.Unavailable("down")])

    def poll(timeout):
        if error := next(answers):
            raise error

    watch = worker.WorkerWatch(SimpleNamespace(poll=poll))
    live, ready = watch.probes["/healthz"], watch.probes["/readyz"]
    assert live() and not ready()
    watch.poll()
    assert ready()
    with pytest.raises(rescind.Unavailable):
        watch.poll()
    assert live() and not ready()
    watch.note(Outcome(space="s", id="x", failure="no"))
    assert watch.registry.get_sample_value("rescind_rebuilds_total", {"outcome": "failed"}) == 1
    monkeypatch.setattr(worker, "STUCK_SECONDS", 0)
    assert not live()


@pytest.mark.parametrize("address", ["", "nine", "127.0.0.1:70000"])
def test_a_bad_address_for_metrics_is_named(address):
    with (
        pytest.raises(rescind.Invalid, match="cannot serve metrics"),
        exposing(address, new_registry()),
    ):
        pass
