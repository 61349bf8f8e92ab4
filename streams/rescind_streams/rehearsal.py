"""A dry run: the real rules on a draft that is thrown away.

It takes the same bounded steps as the real command, and lets the space's writers in between them.
Their ids cannot collide with the draft's, which start far above. If one of them begins a repair or
erases something, the draft no longer fits the tables, and the dry run starts again.
"""

import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rescind_schema.api import commands
from rescind_schema.api.requests import Command
from rescind_schema.stored import rows
from rescind_streams.dispatch.decide import decide
from rescind_streams.engine.loop import check_size
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided, Handler
from rescind_streams.rules.repair.healing import steps
from rescind_streams.rules.sweep import advance_repairs
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

_SPARE_IDS = 2**40
#: After so many starts it keeps the space to itself, so that it is sure to end.
_STARTS = 3
#: Time for a waiting thread to wake and take its turn.
_PAUSE_SECONDS = 0.001
_Step = Callable[[Draft], bool]


def rehearse(read: Callable[[_Step], bool], handler: Handler[Any], command: Command[Any]) -> Any:
    """`read` runs some work on a fresh draft, as `Engine.read` does."""
    rehearsal = _Rehearsal(handler, command)
    in_steps(read, rehearsal.go_on)
    return rehearsal.reply


def in_steps(read: Callable[[_Step], bool], step: _Step) -> None:
    """Take steps until one returns True, and let others at the space in between."""
    while not read(step):
        time.sleep(_PAUSE_SECONDS)


class _Rehearsal:
    def __init__(self, handler: Handler[Any], command: Command[Any]) -> None:
        self._handler, self._command = handler, command
        self._starts = 0
        #: None before the first step, and after one that was interrupted.
        self._so_far: tuple[Draft, Decided, int] | None = None
        self.reply: Any = None

    def go_on(self, fresh: Draft) -> bool:
        """Take a step. True once `reply` is set."""
        so_far, self._so_far, latest = self._so_far, None, _latest_repair(fresh)
        if so_far and so_far[2] == latest:
            draft, decided, _ = so_far
            draft.store = fresh.store
            more = self._step(draft, decided)
        else:
            draft, decided, more = fresh, self._start(fresh), True
        while more and self._starts > _STARTS:
            more = self._step(draft, decided)
        if more := more and self._is_open(draft, decided):
            self._so_far = draft, decided, latest
        else:
            self.reply = self._handler.reply(draft, self._command, decided)
        return not more

    def _start(self, draft: Draft) -> Decided:
        self._starts += 1
        draft.skipped_ids = _SPARE_IDS if self._handler.reports else 0
        start = draft.mark()
        decided = decide(draft, self._command)
        check_size(draft.size_since(start))
        return decided

    def _step(self, draft: Draft, decided: Decided) -> bool:
        if not self._is_open(draft, decided):
            return False
        if isinstance(command := self._command, commands.Heal) and not draft.open_cascade():
            again = replace(command, resume=draft.public(only(decided.answer)))
            self._handler.rule(draft, Actor(None), again)
        else:
            advance_repairs(draft)
        return True

    def _is_open(self, draft: Draft, decided: Decided) -> bool:
        if isinstance(self._command, commands.Heal):
            return not draft.need(rows.Healing, only(decided.answer)).done
        return bool(draft.open_cascade() or steps.due(draft))


def _latest_repair(tables: Tables) -> int:
    """It changes with each step of a repair or an erasure."""
    return next(tables.members(Index.REPAIRS, reverse=True), 0)
