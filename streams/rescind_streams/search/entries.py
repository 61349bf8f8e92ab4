"""What the index is told of a record."""

from hashlib import blake2b
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.api import commands, queries
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Kind
from rescind_streams.rules.reads.views import text_of
from rescind_streams.rules.sessions import seals
from rescind_streams.state.tables import Tables


class Entry(NamedTuple):
    """One record.

    Attributes:
        id: Its number.
        text: All the words that find it.
        session: The session in which it has neighbours, or 0.
        owner: Whose it is.
        turn: It is a turn or an action, which only readers at `raw` isolation search.
        time: When it dates from.
        same_as: What its copies have in common, if not their words.
        embedded: It should have a vector.
    """

    id: int
    text: str
    session: int = 0
    owner: str | None = None
    turn: bool = False
    time: int | None = None
    same_as: str | None = None
    embedded: bool = True

    @property
    def wording(self) -> int:
        """The same number for one owner's records that are copies of each other."""
        said = f"{self.owner}\n{self.turn}\n{self.same_as or queries.wording(self.text)}"
        return int.from_bytes(blake2b(said.encode(), digest_size=8).digest(), signed=True)


def entry_of(tables: Tables, number: int) -> Entry | None:
    """None for a row that is no record, is erased, or is only a recap or a checkpoint's key."""
    node = tables.find(Node, number)
    if node is None or node.erased or node.is_recap or seals.is_key(node):
        return None
    body, acted = tables.body(node), node.kind is Kind.ACTION
    # The slot of a memorized fact is named by ids, which nobody searches for.
    memorized = queries.is_memorized(body.subject)
    words = body.text if memorized else words_of(text_of(node, body), body)
    said = body.metadata.get(queries.SAID)
    return Entry(
        number,
        f"{words} {said}" if isinstance(said, str) else words,
        session=0 if acted else node.session,
        owner=body.owner,
        turn=acted or node.kind is Kind.TURN,
        time=node.created if node.valid_from is None else node.valid_from,
        same_as=f"{body.subject} {body.value}" if memorized else None,
        embedded=bool(words) and not acted,
    )


def words_of(text: str, about: Body | commands.Memory) -> str:
    value = None if about.value is None else messages.plain(about.value)
    return " ".join(filter(None, (text, about.subject, about.attribute, value)))
