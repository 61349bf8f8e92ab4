"""`rescind cluster local`, which is what `make cluster` runs."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rescind
from rescind_services.local import jars
from rescind_services.local.process import listening
from tests.cluster.fixtures import eventually, lacking

pytestmark = pytest.mark.cluster


def test_it_serves_with_a_token_and_ctrl_c_stops_everything(tmp_path):
    if reason := jars.missing():
        lacking(reason)
    command = [sys.executable, "-m", "rescind_services.cli", "cluster", "local"]
    command += ["--folder", tmp_path, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as local:
        try:
            printed = json.loads(local.stdout.readline())
            with rescind.open(printed["url"], token=printed["token"]) as ledger:
                space = ledger.space("support")
                record = space.agent("a").remember("on the cluster")
                assert space.revoke(record).revoked == [record.id]
            with pytest.raises(rescind.Forbidden), rescind.open(printed["url"]) as ledger:
                ledger.spaces()
            second = subprocess.run(command, capture_output=True, text=True)
            assert (second.returncode, "already running" in second.stderr) == (2, True)
            addresses = printed["url"] + " " + Path(printed["environment"]).read_text()
            ports = [int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", addresses)]
            assert [listening(port) for port in ports] == [True] * 3
            eventually(lambda: "Processing" in (tmp_path / "processor.log").read_text())
        finally:
            local.send_signal(signal.SIGINT)
    assert local.returncode == 0
    assert [port for port in ports if listening(port)] == []


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_without_servers_a_test_skips_except_in_ci(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome.Exception, match="no Java"):
        lacking("no Java")
