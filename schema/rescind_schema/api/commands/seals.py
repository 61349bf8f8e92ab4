"""Keys for what a session stores outside the ledger."""

from typing import Annotated, ClassVar

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Reply, SessionInfo
from rescind_schema.api.requests import Caller, Input, Linked
from rescind_schema.fields import Label, Ref

_Secret = Annotated[str, Meta(pattern="^[0-9a-f]+$", min_length=64, max_length=64)]
_Keys = Annotated[tuple[Ref, ...], Meta(max_length=limits.PAGE_ITEMS)]


class Seal(Reply, frozen=True, kw_only=True):
    """A key for a session's state outside the ledger."""

    id: str
    """The record that holds the key."""
    secret: str | None
    """32 random bytes, in hexadecimal. None if the state holds something that was erased."""
    supplied: tuple[str, ...] = ()
    """The ids of the keys for what the caller supplied, in the order of the request."""


class NewSeal(Input, frozen=True, kw_only=True):
    """A key to issue with some turns. The id of the last of them also serves as the key's.

    Attributes:
        secret: 32 random bytes in hexadecimal.
        after: The keys of the states that this one grew from.
        holds: By field, the state's texts that the ledger does not have yet.
    """

    secret: _Secret
    after: _Keys = ()
    holds: dict[str, list[str]] = {}


class Supplied(Input, frozen=True, kw_only=True):
    """A field of the state that its caller gave. Its key outlasts a taint of the session.

    Attributes:
        secret: 32 random bytes in hexadecimal.
        holds: By the field's name, its texts.
        inputs: It holds messages that are yet to be added as turns.
        after: If the texts are too long for one key, the key that has those before these.
    """

    secret: _Secret
    holds: dict[str, list[str]] = {}
    inputs: bool = False
    after: Ref | None = None


class IssueSeal(Linked[Seal], frozen=True, kw_only=True):
    """A key that is withheld and erased with all that the state may hold by now.

    Attributes:
        secret: 32 random bytes in hexadecimal, for the key if a new one is needed.
        after: The key of the state that this one grew from, or several. A single one is returned
            again if the session has been given nothing since, and the state holds nothing new.
        since: A `position` that `open_seals` gave when that state was loaded. What the session was
            given before it, and has since been taken back, is not in the state.
        inputs: The state holds inputs that are yet to be added as turns.
        holds: By field, the state's texts that the ledger does not have yet. An erasure of a text
            finds them, and an export lists them.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    secret: _Secret
    after: Ref | _Keys | None = None
    since: Ref | None = None
    inputs: bool = False
    holds: dict[str, list[str]] = {}
    supplied: Annotated[tuple[Supplied, ...], Meta(max_length=limits.PAGE_ITEMS)] = ()


class OpenedState(Reply, frozen=True, kw_only=True):
    """All that a run needs in order to start from a sealed state."""

    session: SessionInfo
    """The session, as it stands now."""
    secrets: dict[str, str]
    """By the key's id. One that is withheld or erased is left out."""
    position: str
    """Where the space stands, for `since` in `issue_seal`."""
    seal: Seal | None
    """The run's first key. None if any of the others is left out."""


class OpenState(Linked[OpenedState], frozen=True, kw_only=True):
    """Open a session, fetch the keys of its state, and issue one for the inputs of a new run.

    Attributes:
        ids: The keys that the state is sealed under.
        after: Those of them that stand for all the others.
        secret: 32 random bytes in hexadecimal, for the new key.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    name: Label
    owner: Label | None = None
    ids: _Keys = ()
    after: _Keys = ()
    secret: _Secret
