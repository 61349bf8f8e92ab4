"""What a store has to know about the indexes. It needs no more to keep a new one.

A store notes which indexes it has built, and folds the log again when one is new. So an index's
number never changes its meaning.
"""

from rescind_streams.state.store import Index

#: Every write asks for these, and they are short.
ALWAYS_ASKED = (Index.OPEN_CASCADES, Index.OPEN_TRANSACTIONS, Index.OPEN_HEALINGS)
#: The records with no owner.
UNOWNED = (Index.OWNED, 0)


def is_of_content(index: Index, key: int) -> bool:
    """Whether the key is a keyed hash of something that a user typed.

    Such a link is made with its row and removed when that is erased, and must then leave the files.
    """
    return index >= Index.NAMED and (index, key) != UNOWNED
