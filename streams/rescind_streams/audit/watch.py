"""What the checks of the invariants have in common."""

from typing import ClassVar

from rescind_schema.stored.events import Event
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant, Tally


class Watch:
    invariant: ClassVar[Invariant]

    def __init__(self, past: Past, tally: Tally) -> None:
        self.past, self.tally = past, tally

    def see(self, event: Event) -> None:
        """Judge an event against the past, which does not include it yet."""
        raise NotImplementedError

    def entry_ended(self, *, repairing: bool) -> None:
        """Judge what had to be true by now. Readers see no state but that after a whole entry."""

    def finish(self) -> None:
        """Report what is left at the end of the log."""

    def expect(self, holds: bool | None, otherwise: str, *rows: int) -> bool:
        return self.tally.expect(self.invariant, holds, otherwise, *rows)
