import ast
import json
import shutil
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
IMPURE = {"os", "time", "random", "secrets", "threading", "sqlite3", "socket", "pathlib", "uuid"}


def imported_by(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.split(".")[0]
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)


def test_the_rules_are_pure():
    assert "rescind_schema" in (imported := set(imported_by("streams/rescind_streams/rules")))
    assert not IMPURE & imported
    assert IMPURE & set(imported_by("streams/rescind_streams/embedded"))


def test_the_lock_pins_every_requirement_within_its_range_and_names_no_registry():
    text = (ROOT / "constraints.txt").read_text(encoding="utf-8")
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = chain(project["dependencies"], *project["optional-dependencies"].values())
    for each in (each for each in map(Requirement, wanted) if each.name != "rescind"):
        versions = [spec.version for pin in pins if pin.name == each.name for spec in pin.specifier]
        assert versions and all(map(each.specifier.contains, versions)), f"{each}: run `make lock`"
    assert "://" not in text


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(what, folder):
    """Install into a new environment, and return its `rescind` command."""
    run(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    run(UV, "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", what, cwd=folder)
    return folder / "env/bin/rescind"


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    return install(next(folder.glob("*.whl")), folder)


@pytest.fixture
def from_git(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return install(f"git+{ROOT.as_uri()}", tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(source, request, tmp_path):
    command = request.getfixturevalue(f"from_{source}")
    facts = json.loads(run(command, "demo", "--json", cwd=tmp_path))
    assert (facts["refusal"], facts["refunds"]) == ("revoked", 1)
    assert "pip install '.[replay]'" in facts["skipped"]
    assert "import" in run(command, "--help", cwd=tmp_path)


def test_tau_bench_is_imported_and_a_result_revoked_from_the_wheel(from_wheel, data, tmp_path):
    def rescind(*arguments):
        return json.loads(run(from_wheel, *arguments, "--json", cwd=tmp_path))

    reads = "--read-tools=get_*,search_*,list_*,calculate,think"
    added = rescind("import", data("tau-bench/airline.jsonl"), reads, "--failed-prefix=Error")
    assert (added["sessions"], added["turns"], added["actions"]) == (100, 2526, 577)
    turns = rescind("show", "task0-trial0")["turns"]
    repair = rescind("revoke", next(t["id"] for t in turns if t["message"]["role"] == "tool"))
    assert repair["sessions"] == ["task0-trial0"]
    (booking,) = rescind("pending")["irreversible"]
    assert ([booking["id"]], booking["tool"]) == (repair["irreversible"], "book_reservation")
    assert not rescind("audit")["violations"]
