"""Values as programs really hold them, and requests that are far too large."""

import enum
import itertools
import subprocess
import sys
import tracemalloc
from collections import OrderedDict

import numpy
import pytest

import rescind
from rescind_streams.engine.loop import Engine


class Text(str):
    def __str__(self):
        return "not the text"


class Level(enum.IntEnum):
    HIGH = 3


@pytest.fixture(params=["folder", "gateway"])
def address(request, tmp_path):
    if request.param == "folder":
        return {"where": str(tmp_path / "ledger")}
    return request.getfixturevalue("gateway_address")


def test_a_value_is_stored_as_what_it_stands_for(ledger):
    pydantic = pytest.importorskip("pydantic")
    order = pydantic.create_model("Order", usd=(int, ...))(usd=40)
    given = [numpy.float64(1.5), numpy.float32(0.5), numpy.int8(3), numpy.bool_(True), Text("t")]
    given += [numpy.arange(2), Level.HIGH, OrderedDict({Text("k"): numpy.longdouble(2)}), order]
    agent = ledger.space(Text("s")).agent(numpy.str_("a"))
    record = agent.remember(Text("mean price"), value=given, confidence=numpy.float32(0.75))
    (found,) = agent.recall(numpy.str_("price"))
    assert found.id == record.id and (found.text, found.confidence) == ("mean price", 0.75)
    assert repr(found.value) == repr([1.5, 0.5, 3, True, "t", [0, 1], 3, {"k": 2.0}, {"usd": 40}])


@pytest.mark.parametrize("value", [numpy.float64("nan"), numpy.complex64(1), object()])
def test_what_json_cannot_hold_is_refused(space, value):
    with pytest.raises(rescind.Invalid):
        space.agent("a").remember("x", value=value)


def test_a_huge_request_is_refused_before_it_is_copied(space):
    agent, circle = space.agent("a"), []
    circle += [circle, circle]
    calls = [
        lambda: agent.remember_many([{"text": "x" * 10**6}] * 3000),
        lambda: agent.remember_many({"text": f"{n}" + "x" * 10**6} for n in itertools.count()),
        lambda: agent.remember("x", value=[["x" * 10**6] * 100] * 100),
        lambda: agent.remember("x", value=numpy.broadcast_to(0.0, (10**9,))),
        lambda: agent.remember("x", value=circle),
    ]
    tracemalloc.start()
    try:
        for call in calls:
            with pytest.raises(rescind.Invalid, match=r"split it|nested"):
                call()
        assert tracemalloc.get_traced_memory()[1] < 200_000_000
    finally:
        tracemalloc.stop()
    assert list(space.records()) == []


def test_an_unknown_outcome_in_a_folder_names_its_key(tmp_path, monkeypatch):
    def busy(*_):
        raise rescind.Unavailable("busy")

    monkeypatch.setattr(Engine, "write", busy)
    with rescind.open(tmp_path) as ledger, pytest.raises(rescind.Unavailable) as unknown:
        ledger.space("s").agent("a").remember("x", key="mine")
    assert unknown.value.key == "mine"


def test_help_needs_nothing_that_windows_lacks():
    code = (
        "import signal, sys; sys.modules['fcntl'] = sys.modules['resource'] = None\n"
        "del signal.SIGHUP\n"
        "from rescind_services.cli import main; main(['--help'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "backup" in done.stdout, done.stderr
