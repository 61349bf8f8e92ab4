"""Clients that write, read, act and revoke through two gateways, and note all that they see."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import rescind
from benchmarks.chaos.history import Effect, Fact, History, Operation
from rescind._client.remote import Remote
from rescind_schema import limits

#: A client gives up on a gateway after this long and tries the other, while the first may still
#: be at work on the same request. That overlap is what idempotency keys are for.
TIMEOUT_SECONDS = 4.0
CLIENTS_A_SPACE = 4
#: More than one step of a repair takes, so that a fault can fall between two steps.
WIDE_WRITE = limits.STEP_EDGES + 100

_MIX = {"remember": 44, "read": 25, "act": 18, "revoke": 5, "erase": 1, "repeat": 7}
#: Clients of a space share a few recent records, so that they race on the same ones.
_RECENT = 24
_WIDE_CHANCE, _ROOT_CHANCE, _STRAY_CHANCE, _GIVE_UP_CHANCE = 0.0003, 0.4, 0.15, 0.1
_RETRY_SECONDS = 0.2


def _impatient(url: str, token: str) -> rescind.Ledger:
    remote = Remote(url, token, timeout=0)
    remote.connections.timeouts = dict.fromkeys(remote.connections.timeouts, TIMEOUT_SECONDS)
    return rescind.Ledger(remote)


def prepare(space: rescind.Space) -> None:
    """The writer is trusted enough that whatever stands is a sound basis."""
    space.trust("writer", 0.95)


def facts(space: rescind.Space) -> Iterator[Fact]:
    listed = {action.id for action in space.pending().irreversible}
    for record in space.records():
        parent = next(iter(record.parents), None)
        if record.kind == "action":
            key = None if record.erased else record.arguments["key"]
            yield Fact(record.id, key, parent, action=True, listed=record.id in listed)
        else:
            live = record.state in ("committed", "action_safe")
            yield Fact(record.id, None if record.erased else record.text, parent, live)


class _Client:
    def __init__(
        self,
        name: str,
        gateways: Sequence[rescind.Space],
        shared: tuple[deque[str], deque[Operation]],
        history: History,
        seed: int,
    ) -> None:
        self._name, self._history = name, history
        #: The first is the one that the space is routed to.
        self._gateways = deque(gateways)
        self._records, self._sent = shared
        self._random = random.Random(f"{seed}/{name}")
        self._numbers = iter(range(2**62))

    def run(self, stop: threading.Event, pause: float) -> None:
        while not stop.wait(self._random.uniform(0, 2 * pause)):
            op = self._choose()
            self._try(op, self._gateways[self._random.random() < _STRAY_CHANCE])
            while op.outcome == "unknown" and self._random.random() > _GIVE_UP_CHANCE:
                if stop.wait(_RETRY_SECONDS):
                    return
                self._gateways.rotate()
                self._try(op := _again(op), self._gateways[0])

    def _choose(self) -> Operation:
        draw = self._random
        [kind] = draw.choices(list(_MIX), list(_MIX.values())) if self._records else ["remember"]
        if kind == "repeat" and self._sent:
            return _again(draw.choice(self._sent))
        target = draw.choice(self._records) if self._records else None
        key, space = f"{self._name}-{next(self._numbers)}", self._gateways[0].name
        op = Operation(kind=kind, space=space, key=key, target=target)
        if kind in ("remember", "repeat"):
            op.kind = "remember"
            if draw.random() < _ROOT_CHANCE:
                op.target = None
            elif target and draw.random() < _WIDE_CHANCE:
                op.count = WIDE_WRITE
        if kind != "read":
            # Before it is sent, so that another client may send it at the same moment.
            self._sent.append(op)
        return op

    def _try(self, op: Operation, space: rescind.Space) -> None:
        op.start = time.monotonic()
        try:
            op.ids, op.outcome = self._call(op, space), "ok"
        except (rescind.NotFound, rescind.Rejected, rescind.Blocked) as error:
            op.outcome, op.error = "refused", getattr(error, "reason", type(error).__name__)
        except (rescind.Unavailable, rescind.InDoubt) as error:
            op.outcome, op.error = "unknown", type(error).__name__
            if isinstance(error, rescind.InDoubt):
                # The ledger is saying that it will not run it again, so asking again is no use.
                op.outcome, op.ids = "ok", [error.action]
        except Exception as error:  # noqa: BLE001 - the checker reports it
            op.outcome, op.error = "error", repr(error)
        op.end = time.monotonic()
        self._history.operations.append(op)
        if op.kind == "remember" and op.outcome == "ok":
            self._records.append(op.ids[0] if op.count == 1 else op.target)

    def _call(self, op: Operation, space: rescind.Space) -> list[str]:
        writer, parents = space.agent("writer"), [op.target] if op.target else []
        match op.kind:
            case "remember":
                memories = [{"text": text, "parents": parents} for text in op.texts]
                return [record.id for record in writer.remember_many(memories, key=op.key)]
            case "read":
                return [writer.get(op.target).id]
            case "act":
                arguments = {"key": op.key}
                return [writer.act("pay", arguments, basis=parents, key=op.key, run=self._pay).id]
            case "revoke":
                repair = space.revoke(op.target, key=op.key)
            case "erase":
                repair = space.erase(op.target, key=op.key).repair
        return [repair.id] if repair.id else []

    def _pay(self, key: str) -> None:
        self._history.effects.append(Effect(key, time.monotonic()))


def _again(op: Operation) -> Operation:
    return Operation(kind=op.kind, space=op.space, key=op.key, target=op.target, count=op.count)


@contextmanager
def working(
    history: History, urls: Sequence[str], token: str, spaces: Sequence[str], seed: int, rate: float
) -> Iterator[None]:
    """Clients run for as long as the block does, at up to `rate` operations a second in all."""
    stop = threading.Event()
    pause = len(spaces) * CLIENTS_A_SPACE / rate
    with ExitStack() as stack:
        ledgers = deque(stack.enter_context(_impatient(url, token)) for url in urls)
        for space in spaces:
            ledgers.rotate()
            shared = deque(maxlen=_RECENT), deque(maxlen=_RECENT)
            for number in range(CLIENTS_A_SPACE):
                gateways = [ledger.space(space) for ledger in ledgers]
                client = _Client(f"{space}.{number}", gateways, shared, history, seed)
                stack.callback(_started(client.run, stop, pause).join)
        stack.callback(stop.set)
        yield


def _started(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
