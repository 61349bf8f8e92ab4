"""Asking the gate about a framework's tool call, and recording its answer."""

from collections.abc import Callable, Mapping
from typing import Any

from rescind._adapters.runners import is_current
from rescind._handles.acting import Attempt
from rescind._handles.agent import Session
from rescind_schema import messages
from rescind_schema.api.records import Record
from rescind_schema.errors import Blocked, InDoubt, Invalid
from rescind_schema.stored.vocabulary import Outcome

IN_DOUBT = "It is not known whether this took effect. Do not try again; an operator will check."


OUTDATED = "Not run: the conversation that led to this call has been taken back."


class Refusal(Exception):
    """A call is not to be run. The text is what the model is told.

    Attributes:
        request: The id of the approval that the call waits for, if it does.
    """

    def __init__(self, told: str, request: str | None = None) -> None:
        super().__init__(told)
        self.request = request


def admit(ask: Callable[[], Attempt]) -> Attempt:
    """Ask the gate, and turn each way in which it can say no into a `Refusal`."""
    try:
        return ask()
    except Blocked as blocked:
        waiting = blocked.reason == "needs_approval"
        raise Refusal(f"Not run: {blocked}", blocked.request if waiting else None) from blocked
    except Invalid as invalid:
        raise Refusal(f"Not run: {invalid}") from invalid
    except InDoubt as doubt:
        raise Refusal(IN_DOUBT) from doubt


def admit_call(chat: Session, made_in: str | None, call: Mapping[str, Any]) -> Attempt:
    """The same for a call that is one of the session's turns, given the version that made it."""
    # A rebuilt session no longer has the call, and would take it for a new and clean one.
    if not is_current(chat.info(), made_in):
        raise Refusal(OUTDATED)
    return admit(lambda: chat.attempt(call))


def answer(
    chat: Session, attempt: Attempt, message: Any, outcome: Outcome = Outcome.DONE
) -> Record:
    """Settle a model's call, and add the framework's own message as the turn that answers it."""
    # Settled within the session, the action would count as read by the tools that run beside it.
    chat.agent.settle(attempt.action, outcome)
    turn = messages.as_dict(message)
    (result,) = messages.results(turn)
    try:
        return chat.add_many([turn], gated={result.id: attempt.action})[0]
    except Invalid:
        if outcome is not Outcome.DONE:
            raise
        # The tool has run, so a message that is past a limit is cut and the run goes on.
        return attempt.returned(messages.content_text(result.content))
