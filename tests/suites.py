"""Which tests `make test` leaves to `make test-slow`, and which run in one worker."""

import pytest

#: A test that needs one of these fixtures gets the marker.
MARKERS = {
    "servers": "cluster",
    "smol": "model",
    "tiny_folder": "slow",
    "browser": "slow",
    "kubectl": "slow",
}
SLOW_FILES = {"test_alerts", "test_planted_faults", "test_typescript"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, one worker starts the servers, and each other file stays whole."""
    for item in items:
        for fixture in MARKERS.keys() & set(getattr(item, "fixturenames", ())):
            item.add_marker(MARKERS[fixture])
        if "cluster" in getattr(getattr(item, "callspec", None), "params", {}).values():
            item.add_marker("cluster")
        if item.path.stem in SLOW_FILES:
            item.add_marker("slow")
        group = "cluster" if item.get_closest_marker("cluster") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
