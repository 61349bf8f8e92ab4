"""What users typed. It is only ever stored sealed, under the key of the row that it belongs to.

A row's content has named parts. A later part of the same name takes the place of an earlier one.
"""

from typing import Any

from msgspec import Struct

from rescind_schema.stored.scope import Context, Scope

#: The row that owns the space's secret, which keys its hashes of names. It is never erased.
SECRET_ID = 0

BODY = "body"
RESULT = "result"
VECTOR = "vector"


class Body(Struct, frozen=True, omit_defaults=True):
    """The content of a record, a session, a grant or a note. Each uses the fields that it needs."""

    text: str = ""
    owner: str | None = None
    subject: str | None = None
    attribute: str | None = None
    value: Any = None
    metadata: dict[str, Any] = {}
    scope: Scope | None = None
    message: dict[str, Any] | None = None
    arguments: Any = None
    name: str | None = None
    context: Context = {}
    by: str | None = None
    #: Of an action: for the path of each grounded value, its ground, or 0 if it had none.
    grounds: dict[str, int] = {}
    #: The message or the value is a short copy, and the whole is in the record's pieces.
    abridged: bool = False
    #: Of a request for approval: each refusal that approving it overrules. None before format 3.
    overrules: list[str] | None = None
