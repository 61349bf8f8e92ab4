"""Just enough of a kubelet to run a manifest's container as a local process.

Each pod has a loopback address of its own, so every port is as the manifest gives it. Its volumes
are folders, and a path under a mount is rewritten to its folder.
"""

import os
import random
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx

from tests.cluster.fixtures import eventually
from tests.deploy.programs import named, pod_templates, program


def new_address():
    return "127." + ".".join(str(random.SystemRandom().randrange(1, 255)) for _ in range(3))


class Pod:
    """`site` replaces variables that name other hosts. `paths` stands in for an image's files."""

    def __init__(self, objects, name, folder, *, secrets, site, paths=None):
        spec = pod_templates(objects)[name]["spec"]
        self.spec = spec
        [self.container] = spec["containers"]
        self.address, self.grace = new_address(), spec.get("terminationGracePeriodSeconds", 30)
        self.folder = folder / f"{name}-{self.address}"
        self.folder.mkdir()
        self._objects, self._secrets, self._paths = objects, secrets, dict(paths or {})
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            name = mount["name"]  # If the pod does not list it, it is a StatefulSet's claim.
            self._paths.setdefault(
                mount["mountPath"], self._make(volumes.get(name, {"name": name}))
            )
        self.env = self._environment(site)
        words = self.container["command"] + self.container.get("args", [])
        self.command = [self._local(_expand(word, self.env)) for word in words]
        self.process = None

    def start(self):
        with (self.folder / "out").open("ab") as out, (self.folder / "err").open("ab") as err:
            self.process = subprocess.Popen(
                **self._launch(), stdout=out, stderr=err, start_new_session=True
            )
        return self

    def _launch(self):
        name, *arguments = self.command
        ours = {"rescind": Path(sys.executable).with_name("rescind"), **self._paths}
        scratch = str(self._paths.get("/tmp", self.folder))
        image = {"PATH": os.environ["PATH"], "HOME": scratch, "TMPDIR": scratch}
        return {
            "args": [ours.get(name) or program(name), *arguments],
            "env": image | {"HF_HUB_OFFLINE": "1"} | self.env,
            "cwd": scratch,
        }

    def settle_in(self, mount):
        """Put this pod's own folders and address in the files of a server's configuration."""
        for file in self._paths[mount].iterdir():
            text = file.read_text().replace("rpc_interface: eth0", "rpc_address: 127.0.0.1")
            text = re.sub(r"127\.0\.0\.1|0\.0\.0\.0|(?<=//)kafka", self.address, text)
            file.write_text(self._local(text))
        return self

    def port(self, name):
        [number] = [p["containerPort"] for p in self.container["ports"] if p["name"] == name]
        return number

    def url(self, port):
        return f"http://{self.address}:{self.port(port)}"

    def get(self, port, path):
        return httpx.get(self.url(port) + path, timeout=30, trust_env=False)

    def probe(self, which):
        assert self.process.poll() is None, self.last_words()
        probe = self.container[f"{which}Probe"]
        if "tcpSocket" in probe:
            with socket.socket() as knock:
                return not knock.connect_ex((self.address, self.port(probe["tcpSocket"]["port"])))
        try:
            return self.get(probe["httpGet"]["port"], probe["httpGet"]["path"]).is_success
        except httpx.TransportError:
            return False

    def await_probes(self):
        for which in ("startup", "liveness", "readiness"):
            if f"{which}Probe" in self.container:
                eventually(lambda which=which: self.probe(which), self, seconds=240)

    def finish(self):
        assert self.process.wait(240) == 0, self.last_words()

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, 9)
            self.process.wait()

    def output(self, stream):
        return (self.folder / stream).read_text()

    def last_words(self):
        return self.output("out")[-1000:] + self.output("err")[-3000:]

    def _make(self, volume):
        folder, files = self.folder / volume["name"], {}
        folder.mkdir()
        if secret := volume.get("secret"):
            given = {secret["secretName"]: {}} if secret.get("optional") else {}
            files = (given | self._secrets)[secret["secretName"]]
        elif "configMap" in volume:
            files = named(self._objects, "ConfigMap", volume["configMap"]["name"])["data"]
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    def _environment(self, site):
        env = {}
        for source in self.container.get("envFrom", []):
            env |= named(self._objects, "ConfigMap", source["configMapRef"]["name"])["data"]
        fields = {"status.podIP": self.address, "metadata.namespace": "rescind"}
        for variable in self.container.get("env", []):
            match variable.get("valueFrom"):
                case None:
                    value = _expand(variable["value"], env)
                case {"fieldRef": {"fieldPath": path}}:
                    value = fields[path]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    value = self._secrets[name][key]
            env[variable["name"]] = value
        return {name: self._local(value) for name, value in env.items()} | site

    def _local(self, text):
        mounts = "|".join(re.escape(path) for path in self._paths if path.startswith("/"))
        whole = rf"(?<![\w.-])(?:{mounts})(?![\w.-])"
        return re.sub(whole, lambda found: str(self._paths[found[0]]), text)


def _expand(text, env):
    return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)
