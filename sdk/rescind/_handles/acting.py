"""Running a tool between the gate's yes and the record of what happened."""

import inspect
import reprlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from msgspec import json, to_builtins
from msgspec.structs import replace

from rescind._client import calls, leases
from rescind._client.channel import Channel
from rescind_schema import limits, messages
from rescind_schema.api import commands
from rescind_schema.api.evidence import render
from rescind_schema.api.records import Record
from rescind_schema.backoff import pauses
from rescind_schema.errors import ActionFailed, Blocked, Error, InDoubt, Invalid
from rescind_schema.stored.vocabulary import Effect, Outcome, Reason
from rescind_schema.values import REQUEST_VALUES, check_json, count_values, native

Tool = Callable[..., Any]
"""A function that is called with an action's arguments as keywords."""

#: A result is cut to this, leaving room for the message around it: the outcome must be recorded.
_RESULT_BYTES = limits.CONTENT_BYTES - 16 * limits.KIB
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0


class Attempt:
    """An action that the gate has let through, or that was made before. `attempt` returns one.

    If it is `fresh`, run the tool inside `running` and then call `returned` or `raised`, or let
    `run` do all that. Otherwise call `earlier`.
    """

    def __init__(self, channel: Channel, request: Mapping[str, Any], wait: float | None) -> None:
        self._decision = _ask(channel, wait, request)
        # What the tool did is recorded however the session stands by then.
        self._channel = channel.within(reading=None)
        self._answers = request.get("call") is not None
        self._call_id = call.id if (call := messages.as_call(request.get("call"))) else None
        if not self.fresh and not self.turn and self.action.outcome is Outcome.RUNNING:
            raise InDoubt(f"action {self.action.id} is still running; wait for it", self.action.id)
        if not self.fresh and not self.turn and self.action.outcome is Outcome.IN_DOUBT:
            raise InDoubt(
                f"action {self.action.id} was authorised and is not settled, so it was not run "
                "again; find out whether it happened, then call space.settle",
                self.action.id,
            )

    @property
    def action(self) -> Record:
        """The action as the gate recorded it."""
        return self._decision.action

    @property
    def fresh(self) -> bool:
        """Whether it has not been run before, so that the caller is to run it."""
        return self._decision.run

    @property
    def turn(self) -> Record | None:
        """For a model's call: the turn that already answers it, if there is one."""
        return self._decision.turn

    @contextmanager
    def running(self) -> Iterator[None]:
        """The block in which the tool runs. It makes no request, so it also serves async code.

        The action counts as running for as long as the block lasts. Any other session that takes
        turns inside it is linked to this one both ways, also from another task or thread.
        """
        session, stamp = self._channel.session, self._decision.stamp
        call = session and stamp and calls.Call(session, self.action, self._call_id, stamp)
        stop = leases.keep(self._channel, self.action.id)
        try:
            with calls.running(call) if call else nullcontext():
                yield
        finally:
            stop()

    def paused(self) -> None:
        """Record that the tool was interrupted, and that the same call will enter it again."""
        self._channel.send(commands.Renew, action=self.action.id, state="paused")

    def run(self, tool: Callable[[], Any]) -> Record:
        """Run the tool and record the outcome, as `returned` or `raised` does.

        Its exception is raised again, unless that became the answer to a model's call.

        Args:
            tool: A function with no arguments.
        """
        try:
            with self.running():
                result = tool()
        except BaseException as error:
            if turn := self.raised(error):
                return turn
            raise
        return self.returned(result)

    def returned(self, result: Any = None) -> Record:
        """Record that the tool ran.

        Args:
            result: What it returned.

        Returns:
            The action or, for a model's call, the turn that answers it.
        """
        try:
            check_finished(result)
        except NeverStarted:
            self._channel.send(commands.Settle, action=self.action.id, outcome=Outcome.FAILED)
            raise
        except Invalid:
            self._lose()
            raise
        return self._settle(Outcome.DONE, result)

    def raised(self, error: BaseException) -> Record | None:
        """Record that the tool raised. The action stays in doubt unless that rules out an effect.

        Args:
            error: What it raised.

        Returns:
            For a model's call and an `ActionFailed`, the turn that tells the model. Otherwise None.
        """
        if self._answers and isinstance(error, ActionFailed):
            return self._settle(Outcome.FAILED, f"Error: {error}")
        if self.rules_out_effect(error):
            said = None if self._answers else storable(str(error))
            self._channel.send(
                commands.Settle, action=self.action.id, outcome=Outcome.FAILED, result=said
            )
        else:
            self._lose()
        return None

    def rules_out_effect(self, error: BaseException) -> bool:
        """Whether the tool has certainly changed nothing: it only reads, or raised `ActionFailed`.

        Args:
            error: What it raised.
        """
        return isinstance(error, ActionFailed) or self.action.effect is Effect.READ

    def earlier(self) -> Record:
        """For an attempt that is not `fresh`: the action, or for a model's call its answer.

        Raises:
            ActionFailed: It failed the first time, and is not a model's call.
        """
        if self._answers:
            return self.turn or self._settle(self.action.outcome, self.action.result)
        if self.action.outcome is Outcome.FAILED:
            raise ActionFailed(
                f"action {self.action.id} ran under this key and failed; use a new key"
            )
        return self.action

    def _lose(self) -> None:
        """The tool's own error matters more than this one, and the lease will lapse anyway."""
        with suppress(Error):
            self._channel.send(commands.Renew, action=self.action.id, state="lost")

    def _settle(self, outcome: Outcome | None, result: Any) -> Record:
        said = {"reply": as_content(result)} if self._answers else {"result": storable(result)}
        record = self._channel.send(commands.Settle, action=self.action.id, outcome=outcome, **said)
        return replace(record, result=result)


def _ask(channel: Channel, wait: float | None, request: Mapping[str, Any]) -> commands.Decision:
    """Waiting is asking again, so a decision that was made in any process is seen."""
    if isinstance(wait, bool) or not isinstance(wait, int | float | None) or not (wait or 0) >= 0:
        raise Invalid(f"`wait` is a number of seconds, not {wait!r}")
    deadline = time.monotonic() + (wait or 0)
    waits = pauses(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
    while True:
        try:
            return channel.send(commands.Act, attempt=secrets.token_hex(16), **request)
        except Blocked as refusal:
            left = deadline - time.monotonic()
            if refusal.reason is not Reason.NEEDS_APPROVAL or left <= 0:
                raise
        channel.backend.sleep(min(next(waits), left))


def check_tool(run: Tool, arguments: Any) -> None:
    """Catch before the gate what would otherwise leave an action in doubt for nothing."""
    if not callable(run):
        raise Invalid(f"`run` must be a function, not {type(run).__name__}")
    if inspect.iscoroutinefunction(run):
        raise Invalid("`run` is a coroutine function, which only rescind.aio can await")
    if inspect.isgeneratorfunction(run) or inspect.isasyncgenfunction(run):
        raise Invalid("`run` is a generator function, so calling it would do nothing")
    try:
        signature = inspect.signature(run)
    except (TypeError, ValueError):
        return
    try:
        if isinstance(arguments, Mapping):
            signature.bind(**arguments)
    except TypeError as error:
        raise Invalid(f"`run` does not take the action's arguments: {error}") from None


class NeverStarted(Invalid):
    """A tool could not be called, or only returned a coroutine, and so has done nothing."""


def check_finished(result: Any) -> None:
    """Raise if a tool returned work that is yet to be done. A task or a future may be running."""
    if not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
        return
    said = f"`run` returned a {type(result).__name__}, which only rescind.aio can await"
    if inspect.iscoroutine(result) and inspect.getcoroutinestate(result) == inspect.CORO_CREATED:
        result.close()
        raise NeverStarted(f"{said}; nothing was done, and the attempt has failed")
    raise Invalid(f"{said}; the action is in doubt")


def storable(result: Any) -> Any:
    """A tool's result as JSON. The tool has run, so what is not JSON is described, not refused."""
    try:
        value = messages.as_json(to_builtins(result, enc_hook=_described, str_keys=True))
        check_json(value, "the result")
        data = json.encode(value)
        # Content blocks are sent twice, as the result and as the reply.
        fits = len(data) <= _RESULT_BYTES and 2 * count_values(data) < REQUEST_VALUES - 1000
        return value if fits else _cut(messages.plain(value))
    except (TypeError, ValueError, RecursionError):
        return _cut(result if isinstance(result, str) else reprlib.repr(result))


def as_content(result: Any) -> str | list[dict[str, Any]]:
    """A tool's result as the content of a message: text, unless it is a list of content blocks."""
    found = [result] if isinstance(result, Record) else result
    if isinstance(found, list) and found and all(isinstance(item, Record) for item in found):
        return _cut(render(found))
    value = storable(result)
    return value if messages.is_blocks(value) else _cut(messages.plain(value))


def _described(value: Any) -> Any:
    return repr(value) if (builtin := native(value)) is value else builtin


def _cut(text: str) -> str:
    """The text is measured as JSON, which is how it travels to a gateway."""
    kept = whole = text.encode(errors="replace").decode()
    while (size := len(json.encode(kept))) > _RESULT_BYTES:
        kept = kept[: len(kept) * (_RESULT_BYTES - 64) // size]
    return whole if kept is whole else f"{kept}… [cut from {len(whole.encode()):,} bytes]"
