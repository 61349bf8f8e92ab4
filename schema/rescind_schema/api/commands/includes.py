"""Letting one space's agents recall from another."""

from rescind_schema.api.requests import Command
from rescind_schema.fields import SpaceName

__all__ = ["Exclude", "Include"]


class Include(Command[None], frozen=True, kw_only=True):
    """Also recall the unowned memories of another space. The token must cover both."""

    space: SpaceName


class Exclude(Command[None], frozen=True, kw_only=True):
    """End an include. What was read from it is out of date, and can still be taken back there."""

    space: SpaceName
