"""Keys for what a session stores outside the ledger."""

from typing import Annotated, ClassVar

from msgspec import Meta

from rescind_schema.api.records import Reply
from rescind_schema.api.requests import Caller, Command
from rescind_schema.fields import Ref


class Seal(Reply, frozen=True, kw_only=True):
    """A key for a session's state outside the ledger."""

    id: str
    """The record that holds the key."""
    secret: str | None
    """32 random bytes, in hexadecimal. None if the state holds something that was erased."""


class IssueSeal(Command[Seal], frozen=True, kw_only=True):
    """A key that is withheld and erased with all that the state may hold by now.

    Attributes:
        secret: 32 random bytes in hexadecimal, for the key if a new one is needed.
        after: The key of the state that this one grew from. It is returned again if the session
            has been given nothing since.
        since: A `position` that `open_seals` gave when that state was loaded. What the session was
            given before it, and has since been taken back, is not in the state.
        inputs: The state holds inputs that are yet to be added as turns.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    secret: Annotated[str, Meta(pattern="^[0-9a-f]+$", min_length=64, max_length=64)]
    after: Ref | None = None
    since: Ref | None = None
    inputs: bool = False
