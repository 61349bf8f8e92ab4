import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    "schema/rescind_schema",
    "streams/rescind_streams",
    "sdk/rescind",
    "services/rescind_services",
]
IMPURE = {"os", "time", "random", "secrets", "threading", "sqlite3", "socket", "pathlib", "uuid"}


def imported_by(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.split(".")[0]
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)


@pytest.mark.parametrize("layer", range(1, len(LAYERS)))
def test_a_package_imports_only_those_above_it(layer):
    below = {Path(folder).name for folder in LAYERS[layer:]}
    assert not below & set(imported_by(LAYERS[layer - 1]))
    assert "rescind_schema" in set(imported_by(LAYERS[layer]))


def test_the_rules_are_pure():
    assert not IMPURE & set(imported_by("streams/rescind_streams/protocol"))
    assert IMPURE & set(imported_by("streams/rescind_streams/embedded"))


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(source, tmp_path):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
    what = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "env", what, cwd=tmp_path)

    facts = json.loads(run(tmp_path / "env/bin/rescind", "demo", "--json", cwd=tmp_path))
    assert (facts["refusal"], facts["refunds"]) == ("revoked", 1)
    assert "pip install '.[replay]'" in facts["skipped"]
    assert "import" in run(tmp_path / "env/bin/rescind", "--help", cwd=tmp_path)
