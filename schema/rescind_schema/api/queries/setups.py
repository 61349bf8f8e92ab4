"""Reading how a session's turns were made."""

from typing import ClassVar

from rescind_schema.api.requests import Caller, Query
from rescind_schema.api.setups import PlacedSetup


class ListSetups(Query[list[PlacedSetup]], frozen=True, kw_only=True):
    """A session's set-ups, oldest first, without what they quoted of records taken back."""

    caller: ClassVar[Caller] = Caller.ANYONE
