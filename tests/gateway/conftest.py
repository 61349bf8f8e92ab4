import json
import time

import httpx
import pytest
from click.testing import CliRunner

from rescind_services.cli import main
from rescind_services.gateway import tokens


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def http(served):
    with httpx.Client(base_url=served.url, trust_env=False, verify=False, timeout=30) as client:
        yield client


@pytest.fixture
def quick_withdrawal(monkeypatch):
    monkeypatch.setattr(tokens, "TRUSTED_SECONDS", 0.1)


@pytest.fixture
def run():
    """Runs the command and checks its exit code. Gives parsed JSON, or what it printed."""

    def invoke(*arguments, code=0, **environment):
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env=environment, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        if code:
            return result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout.strip()

    return invoke


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "it never came true"
            time.sleep(0.01)

    return wait
