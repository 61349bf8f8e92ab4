"""Killing, pausing, cutting off and restarting one process at a time."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from benchmarks.chaos.history import Fault, History
from benchmarks.chaos.rig import Rig, wait_until
from rescind_services.local import Process

#: How long each is left dead, paused or cut off: past the timeout after which others give up on it.
AWAY_SECONDS = {
    "leader": 12.0,  # A broker's session, and a request to it.
    "follower": 12.0,
    "cassandra": 17.0,  # A request to it.
    "gateway": 7.0,  # A client's patience, and its own requests to Kafka.
    "processor": 14.0,  # Its session in the consumer group.
}
#: A restart is SIGTERM, and then a start as soon as the process has ended.
WAYS = ("kill", "pause", "cut", "restart")
SHORT = [("leader", "kill"), ("gateway", "pause"), ("processor", "kill"), ("gateway", "kill")]
#: Clients have this long with nothing wrong before each fault.
_CALM_SECONDS = 2.0
#: A broker stays away until writes are back without it, or it is plain that they will not be.
_FAILOVER_SECONDS = 45.0


def schedule(seed: int) -> Iterator[tuple[str, str]]:
    """Rounds of every fault, shuffled. The death of a leader matters most, so it comes twice."""
    draw = random.Random(seed)
    while True:
        deck = [*product(AWAY_SECONDS, WAYS), ("leader", "kill"), ("gateway", "pause")]
        yield from draw.sample(deck, len(deck))


def inflict(rig: Rig, history: History, target: str, way: str, draw: random.Random) -> Fault:
    time.sleep(_CALM_SECONDS)
    victim = draw.choice(_candidates(rig, target))
    start = time.monotonic()
    strike, lift = _moves(rig, victim, way)
    strike()
    struck = time.monotonic()
    # Nothing takes a lone Cassandra's place, so there is nothing to wait for after its death.
    alone = target == "cassandra" and len(rig.cassandra) == 1
    if way in ("pause", "cut") or (way == "kill" and not alone):
        time.sleep(AWAY_SECONDS[target])
        if target == "cassandra" and not alone:
            wait_until(lambda: _erased_since(history, struck), "an erasure without that node")
        while target in ("leader", "follower") and time.monotonic() < start + _FAILOVER_SECONDS:
            if _writing_since(history, struck):
                break
            time.sleep(0.25)
    lifted = time.monotonic()
    lift()
    wait_until(rig.whole, f"the cluster to recover from {target} {way}", pause=1.0)
    wait_until(lambda: _writing_since(history, lifted), f"writes after {target} {way}")
    return Fault(target, way, start, lifted, time.monotonic())


def _moves(
    rig: Rig, victim: Process, way: str
) -> tuple[Callable[[], object], Callable[[], object]]:
    """What begins the fault, and what ends it."""
    if way == "cut":
        assert rig.network, "this rig has no network of its own"
        return partial(rig.network.cut, victim), rig.network.mend
    if way == "pause":
        return victim.pause, victim.resume
    return victim.kill if way == "kill" else victim.stop, victim.start


def _candidates(rig: Rig, target: str) -> list[Process]:
    match target:
        case "leader":
            return rig.leaders()
        case "follower":
            leaders = rig.leaders()
            return [node for node in rig.kafka.nodes if node not in leaders]
        case "cassandra":
            return rig.cassandra
    return rig.gateways if target == "gateway" else rig.processors


def _erased_since(history: History, when: float) -> bool:
    """An erasure that was first asked for after `when` has been acknowledged."""
    erasures = [op for op in history.operations if op.kind == "erase"]
    earlier = {op.key for op in erasures if op.start <= when}
    return any(op.outcome == "ok" and op.ids and op.key not in earlier for op in erasures)


def _writing_since(history: History, when: float) -> bool:
    """Every space has acknowledged a new record that was asked for after `when`."""
    spaces = {op.space for op in history.operations}
    return spaces == {op.space for op in history.new_writes() if op.start > when}
