"""What the index is told of a record."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.api import commands, queries
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Kind
from rescind_streams.rules.reads.views import text_of
from rescind_streams.rules.sessions import seals
from rescind_streams.search.passages import passages_of, share_of_best
from rescind_streams.state.tables import Tables

#: So many characters of a long record's subject, attribute and value go with each passage.
_ABOUT = 200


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
        passages: If it is long, the words that find each of its passages.
        share: How much of its score is then the best passage's.
    """

    id: int
    text: str
    session: int = 0
    owner: str | None = None
    turn: bool = False
    time: int | None = None
    same_as: str | None = None
    embedded: bool = True
    passages: Sequence[str] = ()
    share: float = 1.0

    @property
    def wording(self) -> int:
        """The same number for one owner's records that are copies of each other."""
        said = f"{self.owner}\n{self.turn}\n{self.same_as or queries.wording(self.text)}"
        return int.from_bytes(blake2b(said.encode(), digest_size=8).digest(), signed=True)


def entry_of(tables: Tables, number: int) -> Entry | None:
    """None for a row that is no record, is erased, or is a recap, a link or a checkpoint's key."""
    node = tables.find(Node, number)
    if node is None or node.erased or node.is_recap or node.link or seals.is_key(node):
        return None
    body, acted = tables.body(node), node.kind is Kind.ACTION
    # The slot of a memorized fact is named by ids, which nobody searches for.
    memorized = queries.is_memorized(body.subject)
    text, about = text_of(node, body), "" if memorized else words_of("", body)
    words, passages = " ".join(filter(None, (text, about))), passages_of(text or about)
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
        passages=[f"{one} {about[:_ABOUT]}" for one in passages] if len(passages) > 1 else (),
        share=share_of_best(text),
    )


def words_of(text: str, about: Body | commands.Memory) -> str:
    value = None if about.value is None else messages.plain(about.value)
    return " ".join(filter(None, (text, about.subject, about.attribute, value)))
