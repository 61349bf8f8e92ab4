"""Every error that a caller can see. Each message says what happened and what to do."""

from rescind_schema.api.records import Record
from rescind_schema.stored.vocabulary import Reason


class Error(Exception):
    """The base of all of Rescind's errors."""


class Invalid(Error, ValueError):
    """The input is malformed or past a limit. Nothing was written."""


class KeyReused(Invalid):
    """An idempotency key came again, with other content."""


class NotFound(Error, LookupError):
    """There is no such thing, or the caller may not read it."""


class Forbidden(Error):
    """The caller lacks the right. Nothing was written."""


class Unavailable(Error):
    """The ledger did not answer in time, so it is not known whether a write happened."""

    key: str | None = None
    """The write's idempotency key, if it had one. It is safe to retry with this key."""


class Corrupt(Error):
    """What is stored does not verify, or is in a format newer than this release."""


class Rejected(Error):
    """A memory failed a commit check."""

    reason: Reason
    """Which check it failed."""
    record: Record
    """The memory, which is kept in quarantine."""

    def __init__(self, message: str, reason: Reason, record: Record) -> None:
        super().__init__(message, reason, record)
        self.reason = reason
        self.record = record

    def __str__(self) -> str:
        return str(self.args[0])


class Blocked(Error):
    """The gate refused an action, which was not run. The message is written for a model to read."""

    reason: Reason
    """Why it was refused."""
    request: str | None
    """The id of the request for approval, if the call waits for one or was denied."""

    def __init__(self, message: str, reason: Reason, request: str | None = None) -> None:
        super().__init__(message, reason, *filter(None, [request]))
        self.reason = reason
        self.request = request

    def __str__(self) -> str:
        return str(self.args[0])


class SessionTainted(Blocked):
    """The session has seen something that was taken back. Heal or rebuild it."""

    def __init__(self, message: str, reason: Reason = Reason.TAINTED) -> None:
        super().__init__(message, reason)


class InDoubt(Error):
    """An action was authorised and never settled, so it may or may not have happened."""

    action: str
    """Its id. Find out what happened, then give it to `settle`."""

    def __init__(self, message: str, action: str) -> None:
        super().__init__(message, action)
        self.action = action

    def __str__(self) -> str:
        return str(self.args[0])


class ActionFailed(Error):
    """Raised by a tool to say that it certainly had no effect.

    Any other exception leaves the action in doubt: a timeout does not tell whether the money moved.
    """
