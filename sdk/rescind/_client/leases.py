"""Telling the ledger, from time to time, that a tool is still running."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import Protocol, runtime_checkable

from rescind._client.channel import Channel
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.errors import Error

#: So many renewals fall in each lease, so that one or two may fail.
_RENEWALS = 3


@runtime_checkable
class OnALoop(Protocol):
    """A back end whose calls have to be made on its event loop."""

    def for_another_thread(self, work: Callable[[], None]) -> Callable[[], None]: ...


def keep(channel: Channel, action: str) -> Callable[[], None]:
    """Renew an action's lease in the background, until the function that is returned is called."""
    began, stopped = time.monotonic(), Event()

    def renew() -> None:
        # If the ledger stays out of reach, the action is in doubt until its result is recorded.
        with suppress(Error):
            channel.send(commands.Renew, action=action)

    backend = channel.backend
    send = backend.for_another_thread(renew) if isinstance(backend, OnALoop) else renew

    def beat() -> None:
        while not stopped.wait(limits.running_seconds(time.monotonic() - began) / _RENEWALS):
            send()

    Thread(target=beat, name="rescind-lease", daemon=True).start()
    return stopped.set
