"""Each workload's own command, arguments and environment, run as a local process."""

import json
import os
import re
import signal
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from importlib.util import find_spec
from types import SimpleNamespace

import certifi
import httpx
import pytest

import rescind
from rescind_services.cli import main
from rescind_services.doctor import environment
from rescind_services.local import free_port, jars
from tests.cluster.fixtures import Namespace, eventually, lacking, new_master_key
from tests.deploy import images
from tests.deploy.pods import Pod, new_address
from tests.deploy.programs import DEPLOY, OVERLAYS, manifests, pod_templates, run

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(sys.platform != "linux", reason="needs many loopback addresses"),
]

CANARY = "canary7Hq"
ARCHIVE_KEY = "5e" * 32


def secrets_of_production():
    access = {"username": "u", "password": "p", "ca.pem": open(certifi.where()).read()}  # noqa: SIM115
    return {
        "rescind": {"master-key": new_master_key()}
        | {f"cassandra-{name}": text for name, text in access.items()},
        "rescind-kafka": access,
        "rescind-worker": {"token": "t"},
        "rescind-backup": {"archive-key": ARCHIVE_KEY},
    }


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """The whole of the small overlay."""
    if not (find_spec("torch") and find_spec("kafka")):
        lacking("the 'replay' and 'cluster' extras are not both installed")
    if reason := jars.missing():
        lacking(reason)
    from tests.replay import tiny

    folder, objects = tmp_path_factory.mktemp("pods"), manifests("overlays/small")
    secrets, site = {"rescind": {"master-key": new_master_key()}}, {}
    with ExitStack() as stack:

        def pod(name, more=None, **options):
            made = Pod(objects, name, folder, secrets=secrets, site=site | (more or {}), **options)
            stack.callback(made.kill)
            return made

        scripts = images.launchers(folder)
        servers = {n: pod(n, paths=scripts).settle_in("/config").start() for n in images.VERSIONS}
        for name, server in servers.items():
            assert server.container["image"].endswith(f"{name}:{images.VERSIONS[name]}")
            server.await_probes()
            site[f"RESCIND_{name.upper()}"] = f"{server.address}:{server.port('client')}"
        setup = pod("setup").start()
        setup.finish()
        create = ("token", "create", "--cluster", "--operator", "--all-spaces", "--json")
        token = json.loads(Namespace(setup.env, folder).cli(*create))
        secrets["rescind-worker"] = {"token": token["secret"]}
        gateways, processor = [pod("gateway").start() for _ in range(2)], pod("processor").start()
        router = pod("router")
        router.env["BIND"] = router.address
        _stand_in_for_dns(router.folder / "config/haproxy.cfg", gateways)
        model = {"/model": tiny.save("llama", folder / "model")}
        worker = pod("replay", {"RESCIND_LEDGER": router.url("http")}, paths=model)
        pods = [*gateways, processor, router.start(), worker.start()]
        for each in pods:
            each.await_probes()
        ledger = stack.enter_context(rescind.open(router.url("http"), token=token["secret"]))
        yield SimpleNamespace(**locals())


def _stand_in_for_dns(config, gateways):
    def address(match):
        number = int(match[1])
        return gateways[number].address if number < len(gateways) else new_address()

    text = re.sub(r"gateway-(\d+)\.\$\{GATEWAYS\}", address, config.read_text())
    config.write_text(text.replace("parse-resolv-conf", f"nameserver none 127.0.0.1:{free_port()}"))


def sample(pod, series):
    found = re.search(rf"^{re.escape(series)} (\S+)", pod.get("metrics", "/metrics").text, re.M)
    return float(found[1]) if found else 0.0


def test_each_space_goes_to_one_gateway(deployed):
    active = 'haproxy_backend_active_servers{proxy="gateways"}'
    eventually(lambda: sample(deployed.router, active) == 2)
    series, homes = 'rescind_requests_total{operation="observe",outcome="ok"}', set()
    for number in range(8):
        before = [sample(gateway, series) for gateway in deployed.gateways]
        agent = deployed.ledger.space(f"routed-{number}").agent("a")
        for _ in range(3):
            agent.observe("something")
        served = [sample(g, series) - b for g, b in zip(deployed.gateways, before, strict=True)]
        assert sorted(served) == [0, 3]
        homes.add(served.index(3))
    assert homes == {0, 1}


def test_a_revocation_is_rebuilt_and_nobody_logs_or_exports_content(deployed):
    space = deployed.ledger.space("support")
    chat = space.agent("a").session(f"{CANARY}-chat", owner=f"{CANARY}-owner")
    told = chat.add({"role": "user", "content": f"the code is {CANARY}"})
    chat.add({"role": "user", "content": f"{CANARY} again"})
    chat.add({"role": "assistant", "content": f"it is {CANARY}"})
    with pytest.raises(rescind.NotFound, match=CANARY):
        space.get(CANARY)
    space.revoke(told, note=CANARY)
    eventually(lambda: not chat.tainted, deployed.worker, seconds=240)
    eventually(lambda: sample(deployed.worker, 'rescind_rebuilds_total{outcome="rebuilt"}') == 1)
    eventually(lambda: sample(deployed.processor, "rescind_repair_seconds_count") == 1)
    assert sum(sample(each, "rescind_rebuild_seconds_count") for each in deployed.gateways) == 1
    for pod in deployed.pods:
        said = pod.output("out") + pod.output("err") + pod.get("metrics", "/metrics").text
        assert CANARY not in said
    logged = f'"message": "rebuilt", "space": "support", "id": "{chat.id}"'
    eventually(lambda: logged in deployed.worker.output("err"), deployed.worker)
    for pod in (*deployed.gateways, deployed.processor):
        assert all(json.loads(line)["level"] for line in pod.output("err").splitlines())


def test_the_doctor_finds_nothing_to_fix(deployed):
    assert "ok" in Namespace(deployed.gateways[0].env, deployed.folder).cli("doctor", "--cluster")


def test_every_metric_in_a_rule_or_the_docs_is_exported(deployed):
    files = [DEPLOY / "prometheus/rules.yaml", DEPLOY.parent / "docs/deploy.md"]
    files.append(DEPLOY / "grafana/dashboard.json")
    wanted = set(re.findall(r"\b(?:rescind|haproxy)_\w+", "".join(f.read_text() for f in files)))
    exported = "".join(pod.get("metrics", "/metrics").text for pod in deployed.pods)
    assert wanted <= set(re.findall(r"\w+", exported))


def test_the_back_up_job(deployed):
    deployed.ledger.space("kept").agent("a").observe("something")
    secrets = secrets_of_production()
    secrets["rescind"] |= deployed.secrets["rescind"]
    objects = manifests("overlays/production")
    job = Pod(objects, "backup", deployed.folder, secrets=secrets, site=deployed.site)
    # These servers have one copy, and neither TLS nor passwords.
    guarded = re.compile("RESCIND_(KAFKA|CASSANDRA)_")
    job.env = {k: v for k, v in job.env.items() if not guarded.match(k)} | {"RESCIND_REPLICAS": "1"}
    job.start().finish()
    assert (job.folder / "backup/latest/kept.archive").exists()


def test_a_gateway_drains_and_no_request_fails(deployed):
    leaving, statuses, stop = deployed.gateways[1], [], threading.Event()
    headers = {"Authorization": f"Bearer {deployed.token['secret']}"}

    def ask_without_retrying():
        with httpx.Client(headers=headers, timeout=60, trust_env=False) as client:
            while not stop.wait(0.02):
                path = f"/v1/spaces/routed-{len(statuses) % 8}/list_grants"
                response = client.post(deployed.router.url("http") + path, json={})
                statuses.append(response.status_code)

    caller = threading.Thread(target=ask_without_retrying)
    caller.start()
    try:
        leaving.process.send_signal(signal.SIGTERM)
        eventually(lambda: not leaving.probe("readiness"))
        assert leaving.probe("liveness")
        assert leaving.process.wait(leaving.grace) == 0
        asked = len(statuses)
        eventually(lambda: len(statuses) > asked + 8)
    finally:
        stop.set()
        caller.join()
    assert set(statuses) == {200}


def test_the_others_stop_cleanly_within_their_grace(deployed):
    for pod, number in (
        (deployed.worker, signal.SIGTERM),
        (deployed.processor, signal.SIGTERM),
        (deployed.router, signal.SIGUSR1),  # Its image's stop signal.
    ):
        pod.process.send_signal(number)
        assert pod.process.wait(pod.grace) == 0, pod.last_words()


def parse(words):
    """Have the command line judge some arguments, and run nothing."""
    command = main
    while hasattr(command, "get_command"):
        command, words = command.get_command(None, words[0]), words[1:]
    return command.make_context(command.name, words).params


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_other_overlays_run_the_same_commands_with_settings_that_parse(overlay, tmp_path):
    if not find_spec("kafka"):
        lacking("the 'cluster' extra is not installed")
    from rescind_streams.cluster import Brokers, Settings

    objects, small = manifests(overlay), pod_templates(manifests("overlays/small"))
    for name in pod_templates(objects).keys() - {"router", "kafka", "cassandra", "vllm"}:
        pod = Pod(objects, name, tmp_path, secrets=secrets_of_production(), site={})
        if name in small and (overlay, name) != ("overlays/gpu", "replay"):
            assert pod.container.get("args") == small[name]["spec"]["containers"][0].get("args")
        options = parse(pod.command[1:])
        assert options.get("cluster", True)
        assert not list(environment.examine(pod.env))
        settings = (Brokers if name == "replay" else Settings).from_environment(pod.env)
        production = overlay in ("overlays/production", "overlays/gpu")
        assert isinstance(settings.kafka.tls, ssl.SSLContext) == production
        if name == "gateway":
            limit = pod.container["resources"]["limits"]["memory"]
            assert options["spaces_mib"] == int(limit.removesuffix("Gi")) * 1024 // 2
        if name == "replay":
            assert options["api"] == ("vllm" if overlay == "overlays/gpu" else "chat")


def test_compose_accepts_its_file_and_the_commands_and_settings_parse():
    from rescind_streams.cluster import Settings

    arguments = ["-f", DEPLOY / "compose.yaml", "--profile=replay", "config", "--format=json"]
    assert "RESCIND_MASTER_KEY" in run("docker-compose", *arguments, env={}, check=False).stderr
    done = run("docker-compose", *arguments, env={"RESCIND_MASTER_KEY": new_master_key()})
    services = json.loads(done.stdout)["services"]
    for name in ("setup", "gateway", "processor", "replay"):
        assert parse(services[name]["command"]).get("cluster", True) and services[name]["read_only"]
        assert not list(environment.examine(services[name]["environment"]))
    assert Settings.from_environment(services["gateway"]["environment"]).replicas == 1
    built = [service["image"] for service in services.values() if "build" in service]
    assert sorted(built) == sorted(
        {s["image"] for s in services.values() if "rescind" in s["image"]}
    )


@pytest.mark.model
def test_the_images_embedder_works_with_no_network(tmp_path):
    """The Dockerfile's own step fetches it, and its own variables find it."""
    dockerfile = (DEPLOY / "docker/service.Dockerfile").read_text().replace("\\\n", "")
    dockerfile = dockerfile.replace("/models", str(tmp_path / "models"))
    dockerfile = dockerfile.replace("/opt/rescind/bin/python", sys.executable)
    (step,) = re.findall(r"(?m)^RUN (mkdir .*)", dockerfile)
    env = os.environ | {"EMBEDDER": "default", "TMPDIR": str(tmp_path)}
    if (fetched := subprocess.run(["sh", "-c", step], env=env, capture_output=True)).returncode:
        assert b"could not fetch" in fetched.stderr, fetched.stderr
        pytest.skip("the default embedder cannot be fetched from here")
    offline = dict(re.findall(r"(HF_\w+)=(\S+)", dockerfile.rpartition("\nENV ")[2]))
    assert offline["HF_HUB_OFFLINE"] == "1"
    subprocess.run(["sh", "-c", step.partition("&&")[2]], env=env | offline, check=True)
