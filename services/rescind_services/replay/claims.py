"""A worker's claims on the sessions and memories that it is rebuilding."""

import logging
import secrets
import threading

import rescind
from rescind_schema.api import commands

#: How long others wait for a worker that has died. It renews each claim three times in that time.
LEASE_SECONDS = 15.0

_log = logging.getLogger(__name__)


class Elsewhere(rescind.Unavailable):
    """Another worker has the claim, or another job of this one."""

    def __init__(self) -> None:
        super().__init__("another worker is rebuilding it, or a session whose words it needs")


class Claims:
    """Takes claims, and keeps them alive until they are released."""

    def __init__(self) -> None:
        self._name = secrets.token_hex(8)
        self._held: dict[tuple[str, str], rescind.Space] = {}
        #: Held while a claim is written, so that a renewal never follows its release.
        self._lock = threading.Lock()
        self._stop = threading.Event()
        threading.Thread(target=self._renew, name="rescind-claims", daemon=True).start()

    def take(self, space: rescind.Space, id_: str) -> None:
        """Raises `Elsewhere` if it is taken."""
        with self._lock:
            taken = self._stop.is_set() or (space.name, id_) in self._held
            if taken or not self._claim(space, id_, LEASE_SECONDS):
                raise Elsewhere
            self._held[space.name, id_] = space

    def release(self, space: rescind.Space, id_: str) -> None:
        """Let others have it at once."""
        with self._lock:
            if self._held.pop((space.name, id_), None) is not None:
                self._try(space, id_, 0)

    def close(self) -> None:
        """Release them all."""
        self._stop.set()
        for (_, id_), space in self._held.copy().items():
            self.release(space, id_)

    def _renew(self) -> None:
        while not self._stop.wait(LEASE_SECONDS / 3):
            for key, space in self._held.copy().items():
                with self._lock:
                    if key in self._held:
                        self._try(space, key[1], LEASE_SECONDS)

    def _try(self, space: rescind.Space, id_: str, seconds: float) -> None:
        """At worst, two workers then do the same work, and one of them commits it."""
        try:
            self._claim(space, id_, seconds)
        except rescind.Error as error:
            _log.info("could not change the claim on %s: %s", id_, type(error).__name__)

    def _claim(self, space: rescind.Space, id_: str, seconds: float) -> bool:
        return space._channel.send(
            commands.ClaimRebuild, id=id_, worker=self._name, seconds=seconds
        )
