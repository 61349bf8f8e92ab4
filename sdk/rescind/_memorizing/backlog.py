"""Working off an agent's queue of turns in the background.

The queue is in the ledger, so whatever a crash or a failing model leaves undone, any process can
do later. All that is kept here is which runs have been giving trouble.
"""

import logging
import time
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rescind._client import background
from rescind._client.channel import Backend, Channel
from rescind._memorizing.facts import commit_once, memorize_run
from rescind.models import Model
from rescind_schema.api import queries
from rescind_schema.errors import Invalid

#: How many seconds pass between looks for what other processes have left undone.
_SWEEP_SECONDS = 300.0
#: A run is given up once it has failed so often with others succeeding in between.
_STRIKES = 6

_log = logging.getLogger("rescind")


class _Trouble(NamedTuple):
    """How often a run has failed, how often that was its own fault, and when it last did."""

    failures: int
    strikes: int
    successes: int


class _Backlog:
    def __init__(self) -> None:
        self.next_sweep = 0.0
        self._troubles: dict[str, _Trouble] = {}
        self._successes = 0

    def submit(self, writer: Channel, model: Model, owner: str) -> None:
        """One owner's turns are read in order, so that a change finds what it changes."""
        work = partial(self._read, writer, model, owner)
        background.submit(writer.backend, (writer.space, writer.agent, owner), work)

    def sweep(self, writer: Channel, model: Model) -> None:
        for owner in {run.turns[0].owner for run in writer.send(queries.ListUnread)}:
            if owner is not None:
                self.submit(writer, model, owner)

    def _read(self, writer: Channel, model: Model, owner: str) -> None:
        """The queue is asked before each run, since a turn may be erased while another is read."""
        while runs := writer.send(queries.ListUnread, owner=owner):
            # One that fails twice lets the next have a go, since the fault may be its own.
            run = min(runs, key=lambda run: self._trouble(run).failures // 2)
            try:
                if memorize_run(writer, model, run).unreadable:
                    raise Invalid("the model's answer was not the JSON that it was asked for")
            except Exception:
                if not self._give_up(writer, run):
                    raise
            else:
                self._successes += 1
            self._troubles.pop(run.turns[0].id, None)

    def _trouble(self, run: queries.Unread) -> _Trouble:
        return self._troubles.get(run.turns[0].id, _Trouble(0, 0, self._successes))

    def _give_up(self, writer: Channel, run: queries.Unread) -> bool:
        """Count a failure. While the model fails on everything, no run is to blame."""
        failures, strikes, successes = self._trouble(run)
        strikes += successes < self._successes
        self._troubles[run.turns[0].id] = _Trouble(failures + 1, strikes, self._successes)
        for turn in run.turns if strikes >= _STRIKES else ():
            _log.warning("%s is not memorized: the model keeps failing on it alone", turn.id)
            commit_once(writer, [], queries.key_of("memorize", turn.id))
        return strikes >= _STRIKES


#: By space and agent. Some adapters are made anew for each conversation, and these outlive them.
_backlogs = WeakKeyDictionary[Backend, dict[tuple[str, str | None], _Backlog]]()


def work_off(writer: Channel, model: Model, owner: str) -> None:
    """Have an owner's queued turns memorized, and now and then everybody's. It returns at once."""
    name = writer.space, writer.agent
    backlog = _backlogs.setdefault(writer.backend, {}).setdefault(name, _Backlog())
    backlog.submit(writer, model, owner)
    if time.monotonic() >= backlog.next_sweep:
        backlog.next_sweep = time.monotonic() + _SWEEP_SECONDS
        background.submit(writer.backend, name, partial(backlog.sweep, writer, model))
