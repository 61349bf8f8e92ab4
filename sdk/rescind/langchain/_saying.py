"""Writing the model's answer to the session, with the key for the checkpoint that holds it.

An answer that calls tools is kept back if they run next, and goes with the first question to the
gate. That saves a request for each step.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from rescind._handles.acting import Attempt
from rescind.langchain._history import History
from rescind.langgraph._marks import as_turn, mark
from rescind.langgraph._runs import Due, Rider
from rescind_schema.errors import Blocked, SessionTainted


def say(history: History, said: Sequence[BaseMessage], **fields: Any) -> None:
    """`fields` are those of `AddTurns`."""
    turns, run = list(map(as_turn, said)), history.thread.run
    with history.thread.lock:
        history.shared.spoken = True
        if _tools_run_next(history, said):
            history.hold().said(turns, hold=True, **fields)
            history.shared.unsaid = [mark(message, late=True) for message in said]
            if run:
                run.due = Due(lambda: flush(history))
            return
        with riding(history) as rider:
            rider.last = history.hold().said(turns, seal=rider.seal, **fields)[-1].id
            history.added(said)


def attempt(history: History, call: Mapping[str, Any], arguments: Any) -> Attempt:
    """Ask the gate about a call of the model."""
    if history.shared.unsaid:
        with _writing(history) as (said, rider):
            if said:
                try:
                    made = history.hold().attempt(call, arguments, seal=rider.seal)
                except Blocked as refusal:
                    history.added(() if isinstance(refusal, SessionTainted) else said)
                    raise
                rider.last = made.action.parents[0]
                history.added(said)
                return made
    return history.hold().attempt(call, arguments)


def flush(history: History) -> None:
    """Write an answer that is kept back. One that a revocation has overtaken is dropped."""
    if history.shared.unsaid:
        with _writing(history) as (said, rider), suppress(SessionTainted):
            for turn in history.hold().flush(seal=rider.seal):
                rider.last = turn.id
                history.added(said)


@contextmanager
def riding(history: History) -> Iterator[Rider]:
    """A block that adds turns, and has the run's next key issued with them."""
    run = history.thread.run
    with history.thread.lock, run.riding() if run else nullcontext(Rider()) as rider:
        yield rider


@contextmanager
def _writing(history: History) -> Iterator[tuple[Sequence[BaseMessage], Rider]]:
    """Whoever comes first gets the answer that is kept back, and the others wait for that."""
    shared, run = history.shared, history.thread.run
    with history.thread.lock:
        try:
            with riding(history) as rider:
                yield shared.unsaid, rider
        finally:
            if not history.hold().is_holding:
                shared.unsaid = ()
                if run and run.due:
                    due, run.due = run.due, None
                    due.written.set_result(None)


def _tools_run_next(history: History, said: Sequence[BaseMessage]) -> bool:
    """Nothing may come between: no hook, no interrupt, and no checkpoint that is waited for."""
    loop, (first, *others) = history.loop, said
    hooks = any(name.endswith(".after_model") for name in loop.nodes)
    stops = loop.interrupt_before or loop.interrupt_after
    waits = history.thread.run and loop.durability == "sync"
    calls = isinstance(first, AIMessage) and first.tool_calls and not first.invalid_tool_calls
    return bool(calls and not (others or hooks or stops or waits or history.is_node))
