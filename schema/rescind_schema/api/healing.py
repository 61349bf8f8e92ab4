"""What a healing tells its caller."""

from rescind_schema.api.records import Healing, Reply
from rescind_schema.stored.vocabulary import Hold


class Case(Reply, frozen=True, kw_only=True):
    """A memory that echoes nothing tainted, and on which a judge has the last word.

    Attributes:
        clean: The clean inputs that say the most of it, best first.
        tainted: The same of the tainted ones.
        hold: Why the check alone would hold it. None if it would clear it.
        needs_support: It may be cleared only if its clean inputs say it.
    """

    id: str
    text: str
    clean: list[str]
    tainted: list[str]
    hold: Hold | None
    needs_support: bool


class Rewrite(Reply, frozen=True, kw_only=True):
    """A memory that a model may rebuild.

    Attributes:
        sessions: The ids of those that must first be rebuilt as far as this memory.
    """

    id: str
    sessions: list[str]


class HealingProgress(Reply, frozen=True, kw_only=True):
    """How far a healing has come. Until it has a `result`, send `heal` again with `resume`.

    Attributes:
        id: For `resume`. None for a dry run, which is sent again whole, with all its verdicts.
        to_judge: Answer these in `verdicts`.
        to_rebuild: Rebuild these, and list in `tried` those for which that came to nothing.
    """

    id: str | None
    to_judge: list[Case] = []
    to_rebuild: list[Rewrite] = []
    result: Healing | None = None
