"""The spaces of one folder."""

import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from rescind_schema.api.changes import Deletion
from rescind_schema.api.requests import Request
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.forks import PerProcess
from rescind_schema.values import check_space, is_space
from rescind_streams import deletion
from rescind_streams.embedded.registry import FileRegistry, FileSecrets
from rescind_streams.embedded.storage import SqliteStorage
from rescind_streams.engine.clock import wall_clock
from rescind_streams.engine.fence import open_space
from rescind_streams.engine.loop import Engine
from rescind_streams.includes.sources import Neighbours
from rescind_streams.search.models import NO_MODELS, Models
from rescind_streams.service import Service

T = TypeVar("T")

SUFFIX = ".rescind"
#: SQLite cannot announce another process's write, so subscribers look this often.
_POLL_SECONDS = 0.05
#: Spaces whose caches are kept. The one unused for longest makes way.
_OPEN_SPACES = 256


@dataclass(slots=True)
class _Open:
    """A forked child has its own, since its parent's may be locked by threads that it lacks."""

    services: OrderedDict[str, Service] = field(default_factory=OrderedDict)
    lock: threading.Lock = field(default_factory=threading.Lock)


def _using(folder: "Folder", space: str) -> AbstractContextManager[Service]:
    return nullcontext(folder.service(space))


class Folder:
    def __init__(
        self, path: Path, clock: Callable[[], int] = wall_clock, models: Models = NO_MODELS
    ) -> None:
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise Invalid(
                f"a ledger is a folder, and {str(path)!r} cannot be one: {error}"
            ) from None
        self.path, self._clock = path.resolve(), clock
        self.registry = FileRegistry(self.path / "registry")
        self.secrets = FileSecrets(self.registry)
        self._open = PerProcess(_Open)
        self._models = models
        self._neighbours = Neighbours(
            self.registry, partial(_using, weakref.proxy(self)), attended=False
        )
        self._closed = False

    def call(self, space: str, request: Request[T]) -> T:
        return self.service(space).execute(request)

    def spaces(self) -> list[str]:
        names = {file.stem for file in self.path.glob(f"*{SUFFIX}") if is_space(file.stem)}
        return sorted(names.difference(self.deleted_spaces()))

    def deleted_spaces(self) -> list[str]:
        return deletion.names(self.registry)

    def delete_space(self, space: str) -> Deletion:
        return deletion.delete_space(self, space)

    def destroy(self, space: str, rows: int) -> list[str]:
        """The keys are overwritten first, since removing a file leaves its blocks as they were."""
        path = self.path / f"{space}{SUFFIX}"
        with closing(self.storage(space)) as storage:
            if path.exists():
                storage.destroy_keys()
        for ending in ("", "-wal", "-shm"):
            path.with_name(path.name + ending).unlink(missing_ok=True)
        return [*storage.remains, "A back-up holds the space until it is next brought up to date."]

    def wait(self, after: Mapping[str, int], *, others: bool, seconds: float) -> bool:
        time.sleep(min(seconds, _POLL_SECONDS))
        return True

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def service(self, space: str) -> Service:
        held = self._open.get()
        with held.lock:
            if self._closed:
                raise Invalid("this ledger is closed; open it again")
            if space not in held.services:
                engine = open_space(self, space, make=partial(Engine, clock=self._clock))
                held.services[space] = Service(engine, self._models, self._neighbours)
                if len(held.services) > _OPEN_SPACES:
                    # Not closed, as a call may still be using it. Its connection goes with it.
                    held.services.popitem(last=False)
            held.services.move_to_end(space)
            return held.services[space]

    def storage(self, space: str) -> SqliteStorage:
        return SqliteStorage(self.path / f"{check_space(space)}{SUFFIX}")

    def check(self) -> None:
        if not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
            raise Unavailable(f"{self.path} is gone, or cannot be written")

    def close(self) -> None:
        held = self._open.get()
        with held.lock:
            self._closed = True
            while held.services:
                held.services.popitem()[1].engine.close()
