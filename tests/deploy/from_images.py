"""Each workload's command, run from its built image. `make images` builds them and runs this.

buildah runs it in a chroot, as the manifest's user, on this machine's network. Only the manifest's
volumes can be written: the image's own files are root's, and its open folders are covered.
"""

import json
import os
import re
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import rescind
from tests.cluster.fixtures import eventually
from tests.deploy.pods import Pod
from tests.deploy.programs import manifests, program, run
from tests.deploy.test_workloads import secrets_of_production

pytestmark = pytest.mark.timeout(1800)

#: Folders that any user of a Debian image may write.
OPEN_FOLDERS = ("/tmp", "/var/tmp", "/run/lock")


class Container(Pod):
    name = None

    def _local(self, text):
        return text

    def _launch(self):
        self.name = run("buildah", "from", "--pull-never", self.container["image"]).stdout.strip()
        context = self.spec["securityContext"]
        (empty := self.folder / "empty").mkdir()
        mounts = dict.fromkeys(OPEN_FOLDERS, (empty, "ro"))
        for mount in self.container["volumeMounts"]:
            folder = self._paths[mount["mountPath"]]
            os.chown(folder, 0, context["fsGroup"])
            folder.chmod(0o2775)
            mounts[mount["mountPath"]] = folder, "ro" if mount.get("readOnly") else "rw"
        options = [
            f"--user={context['runAsUser']}:{context['runAsGroup']}",
            "--isolation=chroot",
            *(f"--volume={folder}:{path}:{mode}" for path, (folder, mode) in mounts.items()),
            *(f"--env={name}={value}" for name, value in self.env.items()),
        ]
        return {"args": [program("buildah"), "run", *options, self.name, "--", *self.command]}

    def workload(self):
        """The id of its process, which is the last of buildah's descendants."""
        pid = self.process.pid
        while children := run("ps", "-o", "pid=", "--ppid", str(pid), check=False).stdout.split():
            pid = int(children[0])
        return pid

    def kill(self):
        if self.process and self.process.poll() is None:
            os.kill(self.workload(), signal.SIGKILL)
            self.process.wait()
        if self.name:
            run("buildah", "rm", self.name)


@pytest.fixture(scope="module")
def deployed(servers, tmp_path_factory):
    """The production overlay, on local servers that have one copy and neither TLS nor passwords."""
    folder, objects = tmp_path_factory.mktemp("containers"), manifests("overlays/production")
    secrets = secrets_of_production()
    site = {"RESCIND_KAFKA": servers.kafka, "RESCIND_CASSANDRA": servers.cassandra}
    site |= {"RESCIND_REPLICAS": "1", "RESCIND_PARTITIONS": "2", "RESCIND_EMBEDDER": "default"}
    with ExitStack() as stack:

        def container(name, **more):
            made = Container(objects, name, folder, secrets=secrets, site=site | more)
            guarded = re.compile("RESCIND_(KAFKA|CASSANDRA)_")
            made.env = {k: v for k, v in made.env.items() if not guarded.match(k)}
            stack.callback(made.kill)
            return made

        container("setup").start().finish()
        issuing = container("gateway")
        issuing.command = ["rescind", "token", "create", "--cluster", "--operator", "--all-spaces"]
        issuing.command.append("--json")
        issuing.start().finish()
        token = secrets["rescind-worker"]["token"] = json.loads(issuing.output("out"))["secret"]
        gateway, processor = container("gateway").start(), container("processor").start()
        gateway.await_probes()
        worker = container("replay", RESCIND_LEDGER=gateway.url("http")).start()
        for each in (processor, worker):
            each.await_probes()
        ledger = stack.enter_context(rescind.open(gateway.url("http"), token=token, timeout=120))
        yield SimpleNamespace(**locals())


def test_they_run_as_the_manifests_user(deployed):
    for each in (deployed.gateway, deployed.processor, deployed.worker):
        assert os.stat(f"/proc/{each.workload()}").st_uid == 10001


def test_the_gateway_recalls_by_meaning_with_the_images_embedder(deployed):
    agent = deployed.ledger.space("meaning").agent("a")
    dog, _ = agent.remember("Has a spaniel"), agent.remember("Pays by bank transfer")
    assert agent.recall("dog breed", limit=1)[0].id == dog.id


def test_the_worker_rebuilds_with_the_images_model(deployed):
    space = deployed.ledger.space("support")
    chat = space.agent("a").session("chat")
    told = chat.add({"role": "user", "content": "The code is 4821."})
    chat.add({"role": "user", "content": "Say hello in one word."})
    chat.add({"role": "assistant", "content": "Hello 4821."})
    space.revoke(told)
    eventually(lambda: not chat.tainted, deployed.worker, seconds=600)
    last = chat.messages()[-1]
    assert last["role"] == "assistant" and last["content"] and "4821" not in last["content"]


def test_a_back_up_of_50_mb_needs_its_temporary_folder(deployed):
    agent = deployed.ledger.space("large").agent("a")
    for _ in range(10):
        agent.remember_many([{"text": "A file", "value": os.urandom(500_000).hex()}] * 5)
    job = deployed.container("backup").start()
    job.finish()
    assert (job.folder / "backup/latest/large.archive").stat().st_size > 50_000_000

    cramped = deployed.container("backup")
    mounts = [m for m in cramped.container["volumeMounts"] if m["mountPath"] != "/tmp"]
    cramped.container = cramped.container | {"volumeMounts": mounts}
    assert cramped.start().process.wait(240) != 0


def test_they_stop_cleanly_within_their_grace(deployed):
    for each in (deployed.worker, deployed.processor, deployed.gateway):
        os.kill(each.workload(), signal.SIGTERM)
        assert each.process.wait(each.grace) == 0, each.last_words()
