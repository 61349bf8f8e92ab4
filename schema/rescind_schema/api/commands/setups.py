"""Recording how a session's turns are made."""

from typing import ClassVar

from rescind_schema.api.requests import Caller, Command
from rescind_schema.api.setups import Setup


class RecordSetup(Command[None], frozen=True, kw_only=True):
    """Say how the model's next turns in a session are made. A repeat writes nothing.

    Attributes:
        setup: The model, instructions, tools and decoding. Its date is today's, in UTC, by default.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    setup: Setup
