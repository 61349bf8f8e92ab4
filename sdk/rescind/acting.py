"""Running a tool between the gate's yes and the record of what happened."""

import inspect
import reprlib
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import msgpack, to_builtins

from rescind.channel import Channel
from rescind_schema import commands, limits, messages
from rescind_schema.errors import ActionFailed, InDoubt, Invalid
from rescind_schema.evidence import render
from rescind_schema.records import Record
from rescind_schema.values import check_json
from rescind_schema.words import Effect, Outcome

Tool = Callable[..., Any]

#: A result is cut to this, leaving room for the message around it: the outcome must be recorded.
_RESULT_BYTES = limits.RECORD_BYTES - 16 * limits.KIB


def ask(channel: Channel, **request: Any) -> commands.Decision:
    """Ask the gate. Raises unless the caller may run the action or it is already settled."""
    decision = channel.send(commands.Act, attempt=secrets.token_hex(16), **request)
    action = decision.action
    if not decision.run and not decision.turn and action.outcome is Outcome.IN_DOUBT:
        raise InDoubt(
            f"action {action.id} was authorised and is not settled, so it was not run again; "
            "find out whether it happened, then call space.settle",
            action.id,
        )
    return decision


def check_tool(run: Tool, arguments: Any) -> None:
    """Catch before the gate what would otherwise leave an action in doubt for nothing."""
    if not callable(run):
        raise Invalid(f"`run` must be a function, not {type(run).__name__}")
    if inspect.iscoroutinefunction(run):
        raise Invalid("`run` is a coroutine function, which only rescind.aio can await")
    try:
        signature = inspect.signature(run)
    except (TypeError, ValueError):
        return
    try:
        if isinstance(arguments, Mapping):
            signature.bind(**arguments)
    except TypeError as error:
        raise Invalid(f"`run` does not take the action's arguments: {error}") from None


def had_no_effect(action: Record, error: Exception) -> bool:
    return isinstance(error, ActionFailed) or action.effect is Effect.READ


def storable(result: Any) -> Any:
    """A tool's result as JSON. What is not JSON is described, since the deed is done by now."""
    try:
        value = to_builtins(result, enc_hook=repr, str_keys=True)
        check_json(value, "the result")
        return value if len(msgpack.encode(value)) <= _RESULT_BYTES else _cut(messages.plain(value))
    except (TypeError, ValueError, RecursionError):
        return _cut(result if isinstance(result, str) else reprlib.repr(result))


def as_content(result: Any) -> str:
    """A tool's result as the text of a message."""
    found = [result] if isinstance(result, Record) else result
    if isinstance(found, list) and found and all(isinstance(item, Record) for item in found):
        return _cut(render(found))
    return _cut(messages.plain(storable(result)))


def _cut(text: str) -> str:
    data = text.encode(errors="replace")
    if len(data) <= _RESULT_BYTES:
        return data.decode()
    return data[: _RESULT_BYTES - 64].decode(errors="ignore") + f"… [cut from {len(data):,} bytes]"
