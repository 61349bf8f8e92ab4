"""Ctrl-C at every point of a call where Python could raise it. The next call works."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import rescind
from rescind_schema import limits

#: The code that takes locks and holds connections, and the context managers that it uses.
WATCHED = ("loop.py", "scheduler.py", "connections.py", "contextlib.py", "_synchronization.py")


def interrupted(call, point):
    """Signals are handled when a function is entered, and when one written in C returns."""
    points = count()

    def watch(frame, event, _):
        file = frame.f_code.co_filename
        ours = file.endswith(WATCHED) or "embedded" in file
        if ours and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        call()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return None


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("verb", ["write", "read"])
@pytest.mark.parametrize("through", ["folder", "gateway"])
def test_the_next_call_works_in_any_thread(request, tmp_path, monkeypatch, through, verb):
    address = {"where": tmp_path}
    if through == "gateway":
        address = request.getfixturevalue("gateway_address")
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", 5)
    with rescind.open(**address) as ledger, ThreadPoolExecutor(1) as other:
        space = ledger.space("s")
        agent = space.agent("a")
        first = agent.remember("first")
        call = {"write": lambda: agent.remember("x"), "read": lambda: agent.get(first)}[verb]
        # A notebook keeps the last error, and with it every frame that the error passed through.
        kept = []
        while error := interrupted(call, len(kept)):
            kept.append(error)
            text = f"after {len(kept)}"
            assert agent.get(other.submit(agent.remember, text).result(30)).text == text
        assert len(kept) > 20
        assert space.audit().ok
