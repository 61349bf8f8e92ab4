"""The spaces of one folder."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.requests import Request
from rescind_schema.values import check_space, is_space
from rescind_streams.embedded.registry import FileRegistry
from rescind_streams.embedded.storage import SqliteStorage
from rescind_streams.engine import Engine, wall_clock
from rescind_streams.opening import open_space
from rescind_streams.search.models import NO_MODELS, Models
from rescind_streams.service import Service

T = TypeVar("T")

SUFFIX = ".rescind"
#: SQLite cannot announce another process's write, so subscribers look this often.
_POLL_SECONDS = 0.05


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
        self._services: dict[str, Service] = {}
        self._models = models
        self._lock = threading.Lock()
        self._closed = False

    def call(self, space: str, request: Request[T]) -> T:
        return self.service(space).execute(request)

    def spaces(self) -> list[str]:
        return sorted(file.stem for file in self.path.glob(f"*{SUFFIX}") if is_space(file.stem))

    def wait(self, after: Mapping[str, int], *, others: bool, seconds: float) -> bool:
        time.sleep(min(seconds, _POLL_SECONDS))
        return True

    def service(self, space: str) -> Service:
        with self._lock:
            if self._closed:
                raise Invalid("this ledger is closed; open it again")
            if space not in self._services:
                engine = open_space(self, space, make=partial(Engine, clock=self._clock))
                self._services[space] = Service(engine, self._models)
            return self._services[space]

    def storage(self, space: str) -> SqliteStorage:
        return SqliteStorage(self.path / f"{check_space(space)}{SUFFIX}")

    def check(self) -> None:
        if not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
            raise Unavailable(f"{self.path} is gone, or cannot be written")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._services:
                self._services.popitem()[1].engine.close()
