"""Finishing what a gateway began: cascades that have stopped, and transactions left open (G3)."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing

from rescind_schema.errors import Error
from rescind_streams.cluster import Cluster
from rescind_streams.engine import Engine
from rescind_streams.service import Service
from rescind_streams.transfer.fence import fenced

logger = logging.getLogger(__name__)

#: Time for the views to show that a space needs no more help, or for what failed to mend.
_REST_SECONDS = 5.0


class Repairer:
    """It writes as any gateway does, so it is safe if the first driver turns out to be alive."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._resting: dict[str, float] = {}

    def attend(self, spaces: Iterable[str]) -> int:
        """Returns how many could not be finished."""
        failures = 0
        self._resting = {s: until for s, until in self._resting.items() if until > time.monotonic()}
        for space in (space for space in spaces if space not in self._resting):
            try:
                with closing(Engine(space, fenced(self._cluster, space))) as engine:
                    Service(engine).finish_repairs()
            except Exception as error:
                failures += 1
                unexpected = not isinstance(error, Error)
                logger.error("the repair of %s waits: %s", space, error, exc_info=unexpected)
            self._resting[space] = time.monotonic() + _REST_SECONDS
        return failures
