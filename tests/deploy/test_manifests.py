"""A real API server judges every overlay. What it cannot know is checked here."""

import json
import re
import secrets
import shlex
import tomllib

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescind_services.local import Process, free_port
from tests.cluster.fixtures import eventually
from tests.deploy.programs import (
    DEPLOY,
    OVERLAYS,
    ROOT,
    manifests,
    named,
    pod_templates,
    program,
    rendered,
    run,
)

STRICTLY = ["--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl against an API server of this test's own, and never the user's."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    client, peer, port = (free_port() for _ in range(3))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "signing.pem").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    etcd = [
        *(program("etcd"), "--data-dir=etcd", "--unsafe-no-fsync"),
        *(f"--{flag}-client-urls=http://127.0.0.1:{client}" for flag in ("listen", "advertise")),
        *(f"--{f}-peer-urls=http://127.0.0.1:{peer}" for f in ("listen", "initial-advertise")),
        f"--initial-cluster=default=http://127.0.0.1:{peer}",
    ]
    api = [
        *(program("kube-apiserver"), f"--etcd-servers=http://127.0.0.1:{client}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--cert-dir=certificates", "--token-auth-file=tokens.csv"),
        *(f"--service-account-{flag}-file=signing.pem" for flag in ("key", "signing-key")),
        "--service-account-issuer=https://127.0.0.1",
        # No controller runs here to make the default account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    servers = [Process("etcd", etcd, folder, client), Process("api", api, folder, port)]
    (folder / "config").touch()
    access = [f"--kubeconfig={folder / 'config'}", f"--cache-dir={folder / 'cache'}"]
    access += [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
    access += [f"--certificate-authority={folder / 'certificates' / 'apiserver.crt'}"]

    def call(*arguments, **options):
        return run("kubectl", *access, *arguments, **options)

    try:
        for server in servers:
            server.start()
        eventually(lambda: not call("get", "--raw=/readyz", check=False).returncode, servers[1])
        call("apply", "--server-side", "-f", DEPLOY / "kubernetes/base/namespace.yaml")
        yield call
    finally:
        for server in servers:
            server.kill()


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_api_server_accepts_it_and_would_admit_its_pods(kubectl, overlay):
    objects = manifests(overlay)
    # A Deployment only draws a warning. A pod is refused, and has checks of its own.
    for name, template in pod_templates(objects).items():
        if name in ("kafka", "cassandra"):
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
            template = json.loads(json.dumps(template))
            template["spec"]["volumes"].append(claim)
        metadata = template["metadata"] | {"name": name, "namespace": "rescind"}
        objects.append({"apiVersion": "v1", "kind": "Pod", **template, "metadata": metadata})
    done = kubectl("apply", *STRICTLY, "-f", "-", input=yaml.safe_dump_all(objects))
    assert len(done.stdout.splitlines()) == len(objects)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("readinessProbe:", "readynessProbe:", "readynessProbe"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "restricted"),
    ],
)
def test_the_api_server_catches_a_planted_fault(kubectl, right, wrong, complaint):
    spoiled = rendered("base").replace(right, wrong, 1)
    done = kubectl("apply", *STRICTLY, "-f", "-", input=spoiled, check=False)
    assert done.returncode and complaint in done.stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_container_is_confined_and_every_reference_resolves(overlay):
    objects = manifests(overlay)
    templates = pod_templates(objects)
    assert "Secret" not in {each["kind"] for each in objects}
    for template in templates.values():
        [container] = template["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["requests"] and container["resources"]["limits"]["memory"]
        assert ":" in container["image"]
        ports = {port["name"] for port in container.get("ports", [])}
        for probe in ("livenessProbe", "readinessProbe") if ports else ():
            check = container[probe].get("httpGet") or container[probe]["tcpSocket"]
            assert check["port"] in ports
        for source in container.get("envFrom", []):
            named(objects, "ConfigMap", source["configMapRef"]["name"])
    labels = [template["metadata"]["labels"] for template in templates.values()]
    for each in objects:
        if each["kind"] == "HorizontalPodAutoscaler":
            target = each["spec"]["scaleTargetRef"]
            named(objects, target["kind"], target["name"])
        for selector in _selectors(each):
            assert any(selector.items() <= pod.items() for pod in labels), each["metadata"]


def _selectors(node):
    if isinstance(node, dict):
        for key, value in node.items():
            if key in ("selector", "podSelector") and "matchExpressions" not in value:
                yield value.get("matchLabels", value)
            else:
                yield from _selectors(value)
    elif isinstance(node, list):
        for item in node:
            yield from _selectors(item)


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_routers_know_every_gateway_that_the_autoscaler_can_make(overlay):
    most = named(manifests(overlay), "HorizontalPodAutoscaler", "gateway")["spec"]["maxReplicas"]
    assert f'"gateway-{most - 1}.' in (DEPLOY / "kubernetes/base/haproxy.cfg").read_text()


def test_the_manuals_own_overlay_builds(tmp_path):
    (tmp_path / "deploy").symlink_to(DEPLOY)
    (tmp_path / "my-site").mkdir()
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/deploy.md").read_text())
    (tmp_path / "my-site/kustomization.yaml").write_text(example)
    built = run("kubectl", "kustomize", tmp_path / "my-site").stdout
    assert "RESCIND_KAFKA: kafka.data:9093" in built and "image: rescind" not in built
    objects = list(yaml.safe_load_all(built))
    for template in pod_templates(objects).values():
        for source in template["spec"]["containers"][0].get("envFrom", []):
            named(objects, "ConfigMap", source["configMapRef"]["name"])


def test_replay_workers_are_not_given_the_master_key():
    volumes = pod_templates(manifests("overlays/gpu"))["replay"]["spec"]["volumes"]
    assert {v["secret"]["secretName"] for v in volumes if "secret" in v} == {"rescind-kafka"}


def test_the_images_copy_all_that_the_wheel_needs_and_are_tagged_with_its_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "README.md", *(package.split("/")[0] for package in packages)}
    for dockerfile in DEPLOY.glob("docker/*.Dockerfile"):
        lines = re.findall(r"^COPY (?!--from)(.*)", dockerfile.read_text(), re.MULTILINE)
        copied = {source for line in lines for source in shlex.split(line)[:-1]}
        assert needed <= copied
        assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    everything = rendered("overlays/gpu") + (DEPLOY / "compose.yaml").read_text()
    tags = set(re.findall(r"image: rescind(?:-worker)?:(\S+)", everything))
    assert tags == {project["project"]["version"]}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_pod_of_our_images_can_write_its_temporary_files(overlay):
    for name, template in pod_templates(manifests(overlay)).items():
        for container in template["spec"]["containers"]:
            if container["image"].startswith("rescind"):
                writable = [
                    m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")
                ]
                assert "/tmp" in writable, name
