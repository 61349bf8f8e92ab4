"""The work on a space that no caller asked for: ending leases, ageing records, finishing repairs.

Any process may do it, and each piece is one bounded write, so it survives the death of whoever
began it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rescind_schema.api import commands
from rescind_schema.errors import Unavailable
from rescind_streams.dispatch.decide import decide
from rescind_streams.engine.loop import Engine
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair import retention
from rescind_streams.rules.sweep import has_upkeep
from rescind_streams.state.store import Store


class Chores(NamedTuple):
    """What a step of upkeep leaves to do once its entry is durable."""

    finish: bool = False
    scrub: bool = False


_NO_CHORES = Chores()


class Upkeep:
    def __init__(
        self, engine: Engine, lend: Callable[[Draft], None], drop_erased: Callable[[Store], None]
    ) -> None:
        """`lend` gives a draft what this process has cached, and `drop_erased` clears that."""
        self._engine, self._lend, self._drop_erased = engine, lend, drop_erased
        self._recovered = False

    def recover(self) -> None:
        """Whoever had the space before may have died in the middle of a repair or an erasure."""
        if not self._recovered:
            self.finish()
            self.try_scrub()
            self._recovered = True

    def step(self, draft: Draft) -> Chores:
        """Every write takes one step, so that a repair whose driver died still comes to an end."""
        if not has_upkeep(draft):
            return _NO_CHORES
        ageing = retention.is_due(draft)
        self._sweep(draft)
        return Chores(finish=ageing, scrub=bool(draft.changes.erased))

    def follow_up(self, chores: Chores) -> None:
        if chores.finish:
            self.finish()
        if chores.scrub:
            self.try_scrub()

    def finish(self) -> None:
        """End what has lapsed or aged, and drive every cascade to its end, a step at a time."""
        if self._engine.read(has_upkeep):
            while self._engine.write(self._sweep):
                pass
            self.try_scrub()

    def scrub(self) -> None:
        self._engine.read(lambda draft: self._drop_erased(draft.store))
        self._engine.storage.scrub()

    def try_scrub(self) -> None:
        """Scrub after an erasure that was not this caller's, who should not fail for it."""
        with suppress(Unavailable):
            self.scrub()

    def _sweep(self, draft: Draft) -> bool:
        self._lend(draft)
        decide(draft, commands.Sweep())
        return has_upkeep(draft)
