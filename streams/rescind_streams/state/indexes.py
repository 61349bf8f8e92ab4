"""What a store has to know about the indexes. It needs no more to keep a new one.

A store notes which indexes it has built, and folds the log again when one is new. So an index's
number never changes its meaning.
"""

import re
from itertools import islice

from rescind_streams.state.store import Index

#: Every write asks for these, and they are short.
ALWAYS_ASKED = (Index.OPEN_CASCADES, Index.OPEN_TRANSACTIONS, Index.OPEN_HEALINGS)
#: The records with no owner.
UNOWNED = (Index.OWNED, 0)
#: The members of `WRITERS` are blocks of so many ids, so that most writes leave it as it is.
BLOCK = 32
#: The key in `WRITERS` of the records that were imported with a time of their own.
IMPORTED = 0

_FIRST_OF_CONTENT = Index.NAMED
#: Each stem is one more link to write.
_STEMS = 3
_SEPARATOR = re.compile("[/:.]")


def block_of(number: int) -> int:
    """A block is known by its first id."""
    return number - (number - 1) % BLOCK


def stems_of(subject: str) -> list[str]:
    """Its shortest beginnings that end with a separator, such as `order/` of `order/17`."""
    return [subject[: found.end()] for found in islice(_SEPARATOR.finditer(subject), _STEMS)]


def is_of_content(index: Index, key: int) -> bool:
    """Whether the key is a keyed hash of something that a user typed.

    Such a link is made with its row and removed when that is erased, and must then leave the files.
    """
    return index >= _FIRST_OF_CONTENT and (index, key) != UNOWNED
