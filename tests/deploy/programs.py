"""Other people's programs, by which the deployment files are judged."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.cluster.fixtures import lacking

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
OVERLAYS = ["base", *sorted(f"overlays/{p.name}" for p in DEPLOY.glob("kubernetes/overlays/*"))]

#: Where .ci/run puts those from conda-forge.
_PREFIX = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rescind" / "programs"


def program(name):
    path = os.pathsep.join([str(_PREFIX / "bin"), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or lacking(f"{name} is absent; .ci/run installs it")


def run(name, *arguments, check=True, **options):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@cache
def rendered(overlay):
    return run("kubectl", "kustomize", DEPLOY / "kubernetes" / overlay).stdout


def manifests(overlay):
    return list(yaml.safe_load_all(rendered(overlay)))


def named(objects, kind, name):
    [found] = [o for o in objects if o["kind"] == kind and o["metadata"]["name"] == name]
    return found


def pod_templates(objects):
    """Each workload's, by name."""
    specs = {
        o["metadata"]["name"]: o["spec"].get("jobTemplate", o)["spec"]
        for o in objects
        if o["kind"] in ("Deployment", "StatefulSet", "Job", "CronJob")
    }
    return {name: spec["template"] for name, spec in specs.items()}
