"""The operator's verbs for sharing one space with many."""

from collections.abc import Iterable

from rescind._client.channel import Ref, ids_of
from rescind._handles.reading import Reader
from rescind_schema.api import commands, queries
from rescind_schema.api.queries import Includes
from rescind_schema.api.records import Receipt, Repair
from rescind_schema.values import check_space


class Including(Reader):
    """The methods of a `Space` that tie it to others."""

    def include(self, space: str) -> None:
        """Let this space's agents also recall another space's memories that have no owner.

        They keep their ids, readers and authority, and no content is copied. Whatever is revoked,
        corrected, undone or erased there is so here. `trust(space, ...)` caps their authority.

        Args:
            space: A space that includes no other. A token has to cover both.
        """
        self._channel.send(commands.Include, space=check_space(space))

    def exclude(self, space: str) -> None:
        """End an include. What was read from it is out of date, which taints nobody.

        Later revocations and erasures there still reach what came from it.

        Args:
            space: The included space.
        """
        self._channel.send(commands.Exclude, space=check_space(space))

    def includes(self) -> Includes:
        """The spaces that this one includes, and those that include it."""
        return self._channel.send(queries.GetIncludes)

    def reached(self, repair: Repair | Receipt | Iterable[Ref] | str) -> dict[str, Repair]:
        """By name, what a repair reached in each including space that the token may use.

        A space that had read none of it is left out. After an `undo`, this is what came back.

        Args:
            repair: A repair of this space, a receipt, or the id of either. For a dry run, or for a
                list of records, the report says what revoking them would reach.
        """
        repair = repair.repair if isinstance(repair, Receipt) else repair
        if isinstance(repair, Repair):
            repair = repair.id or [*repair.revoked, *repair.quarantined]
        if isinstance(repair, str):
            return self._channel.send(queries.Reached, repair=repair)
        return self._channel.send(queries.Reached, records=ids_of(repair))
