"""Logs as JSON lines that hold no content.

A log outlives an erasure, so nothing that a user typed may reach it. The usual way in is not a
careless format string but an exception, or another library, that quotes what it was given. So an
exception is logged as its type and its frames, and a library's words only if it never sees content.
"""

import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime
from types import TracebackType
from typing import Any

from rescind_schema.errors import Corrupt, Unavailable

_OURS = frozenset({"rescind", "rescind_streams", "rescind_services"})
#: What passes through these is sealed already.
_DRIVERS = frozenset({"aiokafka", "cassandra", "faust", "kafka", "mode"})
#: Its messages are fixed, and its access log is off.
_SERVER = "uvicorn.error"
#: Here these two errors come from storage. In a replay worker they may quote a model's server.
_NEAR_STORAGE = ("rescind_streams.", "rescind_services.gateway.", "rescind_services.cli.")
_WITHHELD = "(withheld, since it may quote content)"

_log = logging.getLogger(__name__)


class JsonFormatter(logging.Formatter):
    """Whatever is given as `extra={"fields": {...}}` becomes keys of the line."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            **getattr(record, "fields", {}),
        }
        if line["message"] == _WITHHELD:
            line["at"] = f"{record.pathname}:{record.lineno}"
        if record.exc_info and record.exc_info[1]:
            line["exceptions"] = _chain(record.exc_info[1])
        return json.dumps(line, default=str)


def configure() -> None:
    """Send all that this process has to say to standard error, crashes and warnings included."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    sys.excepthook = _crashed
    threading.excepthook = lambda hook: _crashed(hook.exc_type, hook.exc_value, None)
    sys.unraisablehook = lambda hook: _crashed(hook.exc_type, hook.exc_value, None)


def configured() -> bool:
    return any(isinstance(each.formatter, JsonFormatter) for each in logging.root.handlers)


def _crashed(
    kind: type[BaseException], error: BaseException | None, frames: TracebackType | None
) -> None:
    _log.critical("uncaught %s", kind.__name__, exc_info=error)


def _message(record: logging.LogRecord) -> str:
    package = record.name.partition(".")[0]
    if package in _DRIVERS:
        return record.getMessage()
    if package not in _OURS and record.name != _SERVER:
        return _WITHHELD
    template = str(_harmless(record.msg, record.name)).strip()
    if not (record.args and isinstance(record.args, tuple)):
        return template
    return template % tuple(_harmless(argument, record.name) for argument in record.args)


def _harmless(value: object, logger: str) -> object:
    if not isinstance(value, BaseException):
        return value
    if isinstance(value, Unavailable | Corrupt) and logger.startswith(_NEAR_STORAGE):
        return str(value)
    return type(value).__name__


def _chain(last: BaseException) -> list[dict[str, Any]]:
    """An exception and those that led to it."""
    errors: list[BaseException] = []
    error: BaseException | None = last
    while error is not None and error not in errors:
        errors.append(error)
        error = error.__cause__ or error.__context__
    return [
        {
            "type": type(each).__name__,
            "frames": [
                f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
                for frame, line in traceback.walk_tb(each.__traceback__)
            ],
        }
        for each in errors
    ]
