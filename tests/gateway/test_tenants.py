"""What keeps tenants apart on one gateway, and what its operator can see of them."""

import json
import logging
import shutil
import threading
from base64 import b64encode
from contextlib import closing
from hashlib import sha256

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import rescind
from rescind_services.gateway import admission, openapi
from rescind_services.gateway.capacity import Capacity
from rescind_services.gateway.gateway import Gateway
from rescind_services.gateway.server import Server, in_thread
from rescind_services.local.whole import operator_token
from rescind_services.telemetry.gateway import GatewayMetrics
from rescind_services.telemetry.logs import JsonFormatter
from rescind_streams.embedded import Folder
from rescind_streams.engine.loop import Engine


def ask(served, token, space="shop"):
    url = f"{served.url}/v1/spaces/{space}/list_records"
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.post(url, json={}, headers=headers, trust_env=False, verify=False, timeout=60)


def test_a_subscribers_token_follows_the_topics_and_does_nothing_else(served, http, run):
    operator = served.token()
    record = served.open(operator).space("shop").agent("a").remember("secret")
    served.open(operator).space("other").agent("a").remember("secret")
    where = ("--ledger", served.url, "--space", "shop")
    token = run("token", "create", "--subscriber", *where, RESCIND_TOKEN=operator)
    with served.open(token).subscribe("changes", group="g", timeout=0.1) as feed:
        assert [change.ids for change in feed] == [[record.id]]
    allowed, headers = set(), {"Authorization": f"Bearer {token}"}
    for operation in openapi.catalogue():
        method = "HEAD" if operation.name.startswith("stream_") else operation.method
        path = operation.path.format(space="shop", token="0" * 16, webhook="0")
        if http.request(method, path, json={}, headers=headers).status_code != 403:
            allowed.add(operation.name)
    topics = ("events", "revocations", "changes")
    assert allowed == {
        *(f"{verb}_{topic}" for verb in ("list", "stream") for topic in topics),
        *("bookmark", "claim", "wait", "list_spaces", "list_deleted_spaces", "live", "ready"),
    }
    assert http.get("/console/heads/shop", headers=headers).status_code == 403


def test_a_gateway_that_knows_no_subscribers_cannot_verify_their_tokens(served):
    for subscriber in (False, True):
        issued = served.gateway.tokens.issue(spaces=None, subscriber=subscriber)
        stored = served.gateway.site.registry.get("tokens", issued.token.id)
        assert (b64encode(sha256(issued.secret.encode()).digest()) in stored) is not subscriber


def test_a_token_over_its_rate_waits_and_others_do_not(serve, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(admission, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    served = serve(capacity=Capacity(token_rate=2))
    noisy, quiet, large = served.token(), served.token(), served.token(rate=4)
    assert [ask(served, noisy).status_code for _ in range(3)] == [200, 200, 429]
    assert ask(served, noisy).json()["type"].endswith("token-busy")
    assert ask(served, quiet).status_code == 200
    assert [ask(served, large).status_code for _ in range(5)] == [200] * 4 + [429]
    now[0] += 0.5
    assert [ask(served, noisy).status_code for _ in range(2)] == [200, 429]


def test_one_token_cannot_fill_the_gateway_from_many_spaces(serve, until):
    go = threading.Event()

    class Stuck(Engine):
        def read(self, work):
            assert not self.space.startswith("stuck") or go.wait(60)
            return super().read(work)

    served = serve(capacity=Capacity(requests=4), engine=Stuck)
    noisy, quiet = served.token(), served.token()
    threads = [threading.Thread(target=ask, args=(served, noisy, f"stuck{n}")) for n in range(3)]
    for thread in threads:
        thread.start()
    try:
        until(lambda: len(served.gateway.spaces) == 3)
        assert ask(served, noisy, "stuck3").status_code == 429
        assert ask(served, quiet).status_code == 200
    finally:
        go.set()
    for thread in threads:
        thread.join()
    assert ask(served, noisy).status_code == 200


def test_a_token_cannot_issue_its_way_past_its_limits(served, run):
    operator = served.token(["shop"], rate=50, max_requests=2)
    where = ("--ledger", served.url, "--space", "shop", "--json")
    token = run("token", "create", "--agent", "a", *where, RESCIND_TOKEN=operator)["token"]
    assert (token["rate"], token["max_requests"]) == (50, 2)


def test_a_deleted_space_leaves_no_file_and_no_token(served, run, tmp_path):
    operator = served.token(["shop", "kept"])
    agent = served.open(served.token(["shop"], agent="a")).space("shop").agent("a")
    record = agent.remember("secret")
    with served.gateway.spaces.using("shop") as service:
        key = service.engine.storage.vault.key(int(record.id.partition("-")[2]))
    with pytest.raises(rescind.Forbidden):
        served.open(served.token(["shop"], agent="a")).delete_space("shop")
    where = ("--ledger", served.url)
    assert "back-up" in run("delete-space", "shop", "--yes", *where, RESCIND_TOKEN=operator)
    assert len(served.gateway.spaces) == 0
    with pytest.raises(rescind.NotFound, match="was deleted"):
        agent.remember("again")
    files = [path for path in (tmp_path / "ledger").rglob("*") if path.is_file()]
    assert not [path for path in files if key in path.read_bytes() or path.name == "shop.rescind"]
    listed = run("token", "list", "--json", *where, RESCIND_TOKEN=operator)
    assert [token["spaces"] for token in listed] == [["kept"], [], []]


def test_a_deletion_reaches_a_stream_and_does_not_make_an_old_subscriber_spin(served, http):
    served.open().space("shop").trust("a", 1)
    with http.stream("GET", "/v1/spaces/shop/stream/changes") as stream:
        served.open().delete_space("shop")
        line = next(line for line in stream.iter_lines() if line.startswith("data: "))
    assert json.loads(line.removeprefix("data: "))["type"] == "space_deleted"
    # The release's subscriber goes on naming a space that is no longer listed.
    waited = http.post("/v1/wait", json={"after": {"shop": 1}, "others": True, "seconds": 0.3})
    assert waited.json() == ["shop"] and waited.elapsed.total_seconds() >= 0.3


def test_no_restore_brings_a_deleted_space_back(run, tmp_path):
    def command(*arguments, ledger):
        return run(*arguments, "--ledger", tmp_path / ledger, RESCIND_ARCHIVE_KEY="5e" * 32)

    latest, older = tmp_path / "latest", tmp_path / "older"
    with rescind.open(tmp_path / "live") as ledger:
        for name in ("shop", "kept"):
            ledger.space(name).agent("a").remember("secret")
        command("backup", latest, ledger="live")
        shutil.copytree(latest, older)
        ledger.delete_space("shop")
    command("backup", latest, ledger="live")
    assert not list(latest.glob("shop*"))
    command("restore", older, ledger="live")
    command("restore", latest, ledger="new")
    command("restore", older, "--erasures", latest / "erasures.jsonl", ledger="from-older")
    for name in ("live", "new", "from-older"):
        with rescind.open(tmp_path / name) as ledger:
            assert ledger.spaces() == ["kept"]
            with pytest.raises(rescind.NotFound, match="was deleted"):
                ledger.space("shop").agent("a").remember("again")


def test_an_interrupted_deletion_serves_nothing_and_is_finished_by_asking_again(tmp_path):
    class Failing(Folder):
        def destroy(self, space, rows):
            raise rescind.Unavailable("the power went")

    with rescind.Ledger(Failing(tmp_path)) as ledger:
        record = ledger.space("shop").agent("a").remember("secret")
        with pytest.raises(rescind.Unavailable):
            ledger.delete_space("shop")
    with rescind.open(tmp_path) as ledger:
        assert (tmp_path / "shop.rescind").exists() and ledger.spaces() == []
        with pytest.raises(rescind.NotFound, match="was deleted"):
            ledger.space("shop").get(record)
        ledger.delete_space("shop")
    assert not (tmp_path / "shop.rescind").exists()


@pytest.mark.parametrize(
    ("error", "cause"),
    [(rescind.Unavailable("Kafka is down"), "Kafka is down"), (KeyError("canary"), "KeyError")],
)
def test_a_failed_requests_line_names_the_space_the_operation_and_the_cause(
    tmp_path, caplog, until, error, cause
):
    class Broken(Engine):
        def read(self, work):
            raise error

    with closing(Folder(tmp_path)) as site:
        gateway = Gateway(site, engine=Broken)
        issued = gateway.tokens.issue(spaces=None)
        with in_thread(Server(gateway, around=GatewayMetrics().middleware)) as server:
            ask(server, issued.secret)
    ours = (r for r in caplog.records if r.name.startswith("rescind_services"))
    (record,) = (r for r in ours if r.levelno == logging.WARNING)
    line = json.loads(JsonFormatter().format(record))
    assert line["message"] == f"list_records in space shop failed: {cause}"
    assert (line["space"], line["cause"], line["token"]) == ("shop", cause, issued.token.id)


def test_one_trace_runs_from_the_sdk_through_the_gateway_with_no_content(
    served, monkeypatch, until
):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)  # The frameworks' tests set it.
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    agent = served.open().space("shop").agent("a")
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    with provider.get_tracer("app").start_as_current_span("turn"):
        agent.remember("canary", subject="canary", attribute="canary")
        with pytest.raises(rescind.NotFound, match="canary"):
            agent.get("canary")
    # The gateway ends its span after it has answered, so they end in any order.
    until(lambda: len(exporter.get_finished_spans()) == 5)
    spans = sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)
    turn, client, server, *gets = spans
    (failed,) = (span for span in gets if span.kind is trace.SpanKind.SERVER)
    assert (server.name, server.kind) == ("rescind.remember", trace.SpanKind.SERVER)
    assert (client.name, client.kind) == ("rescind.remember", trace.SpanKind.CLIENT)
    assert server.parent.span_id == client.context.span_id
    assert client.parent.span_id == turn.context.span_id
    assert server.attributes["rescind.space"] == "shop"
    assert (failed.status.is_ok, failed.attributes["error.type"]) == (False, "NotFound")
    assert "canary" not in "".join(span.to_json() for span in spans)


def test_a_local_cluster_keeps_its_token_until_that_ends(served, tmp_path, quick_withdrawal):
    tokens, file = served.gateway.tokens, tmp_path / "token"
    first = operator_token(tokens, file)
    assert operator_token(tokens, file) == first and len(tokens.all()) == 1
    assert file.stat().st_mode & 0o777 == 0o600
    tokens.withdraw(tokens.all()[0].id)
    assert operator_token(tokens, file) != first
