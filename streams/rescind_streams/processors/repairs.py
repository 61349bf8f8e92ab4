"""Work that falls due with no caller: stalled cascades (G3), lapsed leases, and aged records."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

from rescind_schema.errors import Error
from rescind_streams.cluster.views import Checkpoint
from rescind_streams.deletion import Deleted
from rescind_streams.engine.clock import wall_clock
from rescind_streams.service import Service

logger = logging.getLogger(__name__)

#: Time for the views to show that a space needs no more help, or for what failed to mend.
_REST_SECONDS = 5.0
#: A space with a retention policy is looked at after this share of the age, and at least hourly.
_RETENTION_SHARE, _LONGEST_REST_SECONDS = 0.01, 3600.0


def stalled(checkpoint: Checkpoint) -> float | None:
    overdue = checkpoint.due and min(checkpoint.due.values()) <= wall_clock()
    return _REST_SECONDS if overdue else None


def aging(checkpoint: Checkpoint) -> float | None:
    if not checkpoint.retention:
        return None
    return min(max(checkpoint.retention * _RETENTION_SHARE, _REST_SECONDS), _LONGEST_REST_SECONDS)


class Repairer:
    """It writes as any gateway does, so it is safe if the first driver turns out to be alive.

    `needs` gives None for a space that needs no visit, or else how long to rest after one.
    """

    def __init__(
        self,
        using: Callable[[str], AbstractContextManager[Service]],
        needs: Callable[[Checkpoint], float | None],
    ) -> None:
        self._using, self._needs = using, needs
        self._resting: dict[str, float] = {}

    def attend(self, checkpoints: Mapping[str, Checkpoint]) -> int:
        """Returns how many spaces could not be finished."""
        failures = 0
        self._resting = {s: until for s, until in self._resting.items() if until > time.monotonic()}
        for space, checkpoint in checkpoints.items():
            if space in self._resting or (rest := self._needs(checkpoint)) is None:
                continue
            try:
                with self._using(space) as service:
                    service.finish_repairs()
            except Deleted:
                rest = math.inf
            except Exception as error:
                failures, rest = failures + 1, _REST_SECONDS
                unexpected = not isinstance(error, Error)
                logger.error("the repair of %s waits: %s", space, error, exc_info=unexpected)
            self._resting[space] = time.monotonic() + rest
        return failures
