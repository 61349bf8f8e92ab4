"""Every test in this folder runs on every back end."""

import pytest

BACK_ENDS = ["embedded", "gateway", "cluster"]


@pytest.fixture
def embedded_address(tmp_path):
    return {"where": str(tmp_path / "ledger")}


@pytest.fixture(params=BACK_ENDS)
def address(request):
    return request.getfixturevalue(f"{request.param}_address")
