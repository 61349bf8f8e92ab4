"""Whether a message that comes after a repair may retell what that took back.

It gets the check that the repair gave to the notes before it. What an erased turn said is known
only from the application's copy of it.
"""

from collections.abc import Iterable

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import unmasked
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.rebuild.alignment import Stored
from rescind_streams.rules.repair.check import Finding, Need, check
from rescind_streams.rules.repair.evidence import Evidence
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.passages import terms_of
from rescind_streams.state.tables import Tables


class Wording:
    """What some turns say, with all that they saw and the records `read` since.

    Attributes:
        tainted: For each set of repairs that holds some of those, one that it holds.
    """

    def __init__(self, tables: Tables, turns: Iterable[Stored], read: Iterable[Node] = ()) -> None:
        turns = list(turns)
        nodes = [*(each.turn for each in turns), *read]
        self.tainted = list({node.causes: node for node in nodes if node.tainted}.values())
        causes = {cause for node in self.tainted for cause in node.causes}
        self._evidence = Evidence(Inputs(tables).take(nodes), causes, for_notes=True)
        self._evidence.catch_up()
        for turn, copy in (each for each in turns if each.turn.erased and each.message):
            said = unmasked(messages.text(copy))
            self._evidence.add_copy(turn, said, is_reply=not is_source(tables, turn))

    def is_lost(self, word: str) -> bool:
        """Whether it tells of what was taken back."""
        return any(map(self._evidence.is_lost, filter(None, terms_of(Text(unmasked(word)).words))))

    def check(self, message: Message) -> Finding:
        if not self.tainted:
            return Finding(None)
        return check(Body(unmasked(messages.text(message))), self._evidence, Need.NO_TRACE)


def is_source(tables: Tables, turn: Node) -> bool:
    """Whether it is no mere reply. The first to see an erased record is all that is left of it."""
    is_reply = turn.voice in (Voice.MODEL, Voice.RESULT) and turn.reason not in TAKEN_BACK
    above = map(tables.node, (*turn.parents, *turn.exposures))
    read = (node for node in above if node.session != turn.session or not (node.voice or node.deed))
    return not is_reply or any(node.erased for node in read)
