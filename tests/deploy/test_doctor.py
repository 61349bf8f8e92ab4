"""The doctor finds what is planted, and says what to do."""

import json
import os
import re
from datetime import timedelta

from click.testing import CliRunner

from rescind_schema.hosts import is_loopback
from rescind_services.cli import main
from rescind_services.doctor import environment
from rescind_services.doctor.findings import of_clock
from rescind_services.local import free_port
from tests.cluster.fixtures import new_master_key
from tests.deploy.programs import ROOT


def troubles(*arguments, code, **variables):
    """The message of each finding that is not ok, by its subject."""
    words = ["doctor", "--json", *map(str, arguments)]
    inherited = {name: None for name in os.environ if name.startswith("RESCIND_")}
    done = CliRunner().invoke(main, words, env=inherited | variables, catch_exceptions=False)
    assert done.exit_code == code, done.output
    found = json.loads(done.stdout)
    return {f["subject"]: f["message"] for f in found if f["level"] != "ok"}


def test_a_folder(space, tmp_path):
    where = ("--ledger", tmp_path / "ledger")
    assert troubles(*where, "--strict", code=0) == {}
    (tmp_path / "ledger").chmod(0o755)
    assert "chmod 700" in troubles(*where, code=0)["folder"]
    assert troubles(*where, "--strict", code=1)
    assert "no ledger" in troubles("--ledger", tmp_path / "typo", code=1)["ledger"]
    assert not (tmp_path / "typo").exists()


def test_a_gateway_and_its_tokens(serve, tmp_path):
    served = serve(authenticate=True)
    token = served.token(lifetime=timedelta(days=1))
    assert troubles("--ledger", served.url, code=0, RESCIND_TOKEN=token) == {}
    assert "RESCIND_TOKEN" in troubles("--ledger", served.url, code=1)["access"]
    assert "expires on" in troubles("--ledger", tmp_path / "ledger", code=0)["tokens"]
    nobody = f"http://127.0.0.1:{free_port()}"
    assert "no answer" in troubles("--ledger", nobody, code=1)["ledger"]


def test_a_misspelt_variable_and_a_wrong_clock():
    [finding] = environment.examine(["RESCIND_REPLICA", "RESCIND_KAFKA_CA_FILE", "PATH"])
    assert finding.message.endswith("did you mean RESCIND_REPLICAS?")
    assert [of_clock("it", t, 100, 101).level for t in (90, 100.5, 110)] == ["warn", "ok", "warn"]


def test_a_name_that_only_looks_like_loopback_is_not_local():
    assert all(map(is_loopback, ("localhost", "127.0.0.2", "::1")))
    assert not is_loopback("127.kafka.example")


def test_every_variable_that_the_product_names_is_known():
    sources = (p for top in ("sdk", "streams", "services") for p in (ROOT / top).rglob("*.py"))
    named = {v for path in sources for v in re.findall(r"RESCIND_[A-Z_]+\b", path.read_text())}
    named.discard("RESCIND_MASTER")  # A prefix.
    assert [finding.message for finding in environment.examine(named)] == []


def test_a_sound_cluster(new_namespace):
    found = troubles("--cluster", code=0, **new_namespace().variables)
    assert found.keys() <= {"replicas", "tokens"} and "RESCIND_REPLICAS is 1" in found["replicas"]


def test_a_cluster_with_something_wrong(new_namespace, serve, monkeypatch):
    monkeypatch.setattr("rescind_services.doctor.cluster.PROGRESS_SECONDS", 1)
    made = new_namespace(ready=False)

    def examined(**changes):
        return troubles("--cluster", code=1, **made.but(**changes).variables)

    assert "openssl rand" in examined(MASTER_KEY="short")["ledger"]
    assert "cluster setup" in examined()["servers"]
    made.cli("cluster", "setup")
    assert "lacks a key" in examined(MASTER_KEY=new_master_key())["servers"]
    with made.connect() as cluster:
        serve(cluster).open().space("s").trust("a", 1.0)
    found = examined(MASTER_KEY=f"{new_master_key()},{made.variables['RESCIND_MASTER_KEY']}")
    assert "rescind process" in found["processors"]
    assert "cluster rotate" in found["master key"] and "token create" in found["tokens"]
