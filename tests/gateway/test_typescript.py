"""The TypeScript example, with a client that a generator makes on its default settings."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rescind_services.gateway import openapi
from tests.cluster.fixtures import lacking

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/typescript"


def test_it_compiles_and_runs_and_a_wrong_field_does_not_compile(served, http, tmp_path):
    if not shutil.which("npm"):
        lacking("npm is not installed")
    folder = shutil.copytree(EXAMPLE, tmp_path / "examples/typescript")
    (tmp_path / "schema").mkdir()
    (tmp_path / "schema/openapi.json").write_text(json.dumps(http.get("/v1/openapi.json").json()))
    env = os.environ | {"RESCIND_LEDGER": served.url, "RESCIND_TOKEN": served.token()}

    def run(*command):
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    quietly = ("--no-audit", "--no-fund", "--no-update-notifier")
    if (installed := run("npm", "install", "--ignore-scripts", *quietly)).returncode:
        pytest.skip(f"npm could not fetch the packages: {installed.stderr[-200:]}")
    source = (folder / "client.ts").read_text()
    (folder / "wrong.ts").write_text(source.replace("records: [seen.id]", "records: 17"))
    built = run("npm", "run", "build", *quietly, "--", "wrong.ts")
    errors = [line.partition("(")[0] for line in built.stdout.splitlines() if "error TS" in line]
    assert errors == ["wrong.ts"], built.stdout + built.stderr
    printed = run("node", "client.js").stdout
    assert printed == "Remembered: Order 17 is owed 40 USD\nIt was committed\nIt was withheld\n"


def test_no_field_of_a_request_looks_required_for_having_a_default():
    schemas = openapi.document()["components"]["schemas"]
    kind = schemas["Memory"]["properties"]["kind"]
    assert "default" not in kind and '"belief"' in kind["description"]
    assert "default" in schemas["Record"]["properties"]["text"]
