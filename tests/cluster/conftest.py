import os
import uuid
from importlib.util import find_spec

import pytest

# These modules import the drivers. In CI their absence is an error.
if not find_spec("cassandra") and os.environ.get("CI") != "true":
    pytest.skip("the 'cluster' extra is not installed", allow_module_level=True)


@pytest.fixture(scope="session")
def quiet_namespace(new_namespace):
    """No processor runs here: a test moves the views when it chooses, with `catch_up`."""
    return new_namespace()


@pytest.fixture(scope="session")
def quiet(quiet_namespace):
    with quiet_namespace.connect() as connected:
        yield connected


@pytest.fixture(scope="session")
def elsewhere(quiet_namespace):
    """The same cluster as `quiet`, as another process would see it."""
    with quiet_namespace.connect() as connected:
        yield connected


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:12]}"
