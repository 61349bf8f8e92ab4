"""Reading other programs' files into a space."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

import rescind
from rescind_schema.api.wire import Moved

_MOST_NAMED = 20


@dataclass(frozen=True)
class Options:
    agent: str = "assistant"
    owner: str | None = None
    #: Shell patterns of tool names.
    read_tools: tuple[str, ...] = ()
    reversible_tools: tuple[str, ...] = ()
    failed_prefix: str | None = None
    #: The names in a group chat that are not agents.
    people: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    #: Makes the ledger if need be, so it is called only once the files are known to be good.
    open: Callable[[], rescind.Space]
    #: Takes what is being done, how much of it is done, and how much there is.
    progress: Callable[[str, int, int], None]
    #: Takes an archive and its key, makes that space, and returns what was added.
    adopt: Callable[[IO[bytes], bytes], Moved]
    #: Takes a sentence about something that was left out.
    warn: Callable[[str], None]

    def name_left_out(self, left_out: Counter[str]) -> None:
        """Takes descriptions, and how often each was met."""
        commonest = (+left_out).most_common()
        for what, count in commonest[:_MOST_NAMED]:
            self.warn(f"Left out: {what} ({count:,}).")
        if rest := commonest[_MOST_NAMED:]:
            self.warn(f"Left out: {len(rest):,} more kinds of thing.")


class Format(Protocol):
    """What each module of this package that reads a format has."""

    def recognises(self, path: Path) -> bool: ...

    def load(self, paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
        """Import all the files or none. Returns how many were added of each thing, by its noun."""
