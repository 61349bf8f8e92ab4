"""Which spaces include which, and what a repair did in them."""

from rescind_schema.api.records import Repair, Reply
from rescind_schema.api.requests import Query
from rescind_schema.errors import Invalid
from rescind_schema.fields import Ref

__all__ = ["GetIncludes", "Includes", "Reached"]


class Includes(Reply, frozen=True, kw_only=True):
    """How a space is tied to others."""

    includes: list[str]
    """The names of the spaces that it includes."""
    included_by: list[str]
    """The names of the spaces that include it, and that the token may use."""


class GetIncludes(Query[Includes], frozen=True, kw_only=True):
    """The spaces that this one includes, and those that include it."""


class Reached(Query[dict[str, Repair]], frozen=True, kw_only=True):
    """By name, what a repair reached in each including space that the token may use.

    A space that had read none of it is left out.

    Attributes:
        repair: A revocation, a correction or an erasure of this space.
        records: Or else, as a dry run: what revoking these would reach.
    """

    repair: Ref | None = None
    records: tuple[Ref, ...] = ()

    def __post_init__(self) -> None:
        if self.repair and self.records:
            raise Invalid("give a repair or records, not both")
