import json

import pytest
from click.testing import CliRunner

from rescind_services.cli import main


@pytest.fixture
def cli(address, space):
    """Runs a subcommand on the test's space and checks its exit code. `--json` is parsed."""

    def run(*arguments, code=0):
        where = ["--ledger", address["where"], "--space", space.name]
        result = CliRunner().invoke(main, [*map(str, arguments), *where], catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in arguments and result.stdout:
            return json.loads(result.stdout)
        return result.stdout or result.stderr

    return run
