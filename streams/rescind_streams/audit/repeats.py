"""A deed that a repair has listed, or that is in doubt, is not done again until that is settled."""

from array import array
from collections import Counter, defaultdict
from hashlib import blake2b

from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Effect, Outcome
from rescind_schema.values import canonical
from rescind_streams.audit.arguments import named_by
from rescind_streams.audit.echoes import inputs_of
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Repeats(Watch):
    invariant = Invariant.GATE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: By tool, its irreversible actions, and how often its `identity` has changed.
        self._actions: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._identities: Counter[str] = Counter()
        #: By that count and a tag: the actions whose arguments can be read.
        self._readable: Table[tuple[int, int], list[int]] = past.spill.table(list)
        #: The actions that were given a tag before they were erased.
        self._erased: defaultdict[int, list[int]] = defaultdict(list)
        self._tagged: set[int] = set()
        #: The listed actions that format 1 erased without a tag, and the entries that did so.
        self._forgotten: dict[int, int] = {}

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.Recorded(node) if node.deed and node.deed.effect is Effect.IRREVERSIBLE:
                if node.deed.attempt and not node.deed.objection:
                    self._authorised(node, node.deed.tool)
                self._actions[node.deed.tool].append(node.id)
                self._file(node.id, past.tool(node.deed.tool))
            case events.Configured(rows.Tool() as tool):
                if tool.identity != past.tool(tool.name).identity:
                    self._identities[tool.name] += 1
                    for number in self._actions[tool.name]:
                        self._file(number, tool)
            case events.DeedTagged(number, tag):
                self._erased[tag].append(past.fact(number).id)
                self._tagged.add(number)
            case events.Erased(erasure):
                for fact in map(past.facts.get, erasure.ids):
                    if fact and _listed(fact):
                        self._losing_its_arguments(fact)

    def finish(self) -> None:
        message = "{} was erased, so the gate would not know a repeat of it; review it"
        for number, seq in self._forgotten.items():
            if _listed(self.past.fact(number)):
                self.tally.warn(self.invariant, seq, message, number)

    def _authorised(self, action: Node, tool: str) -> None:
        tag = self._tag(action.id, self.past.tool(tool))
        if tag is None:
            self.expect(None, "")
            return
        numbers = (*self._readable[self._identities[tool], tag], *self._erased.get(tag, ()))
        same = [self.past.fact(number) for number in numbers]
        listed = next((fact.id for fact in same if _listed(fact)), 0)
        self.expect(not listed, "{} repeats {}, which waits for review", action.id, listed)
        if self.past.format > 1:
            unsure = next((fact.id for fact in same if self._in_doubt(fact, action)), 0)
            self.expect(not unsure, "{} repeats {}, which is in doubt", action.id, unsure)

    def _in_doubt(self, earlier: Fact, action: Node) -> bool:
        """An imported call that was never answered is history. Another owner's is another deed."""
        deed, call = earlier.born.deed, self.past.contents.get(earlier.id)
        if not (deed and deed.attempt and call) or (earlier.acknowledged and self.past.format < 3):
            return False
        ours = call.owner in (None, self.past.contents[action.id].owner)
        unsettled = ours and earlier.outcome is Outcome.IN_DOUBT
        return unsettled and not self._hands_down(earlier, action)

    def _hands_down(self, earlier: Fact, action: Node) -> bool:
        """Whether an action was asked for by a message from the earlier one's own tool."""
        heard = (fact.born for fact in inputs_of(self.past, action.parents + action.exposures))
        return any(turn.sender and turn.is_spoken and earlier.id in turn.parents for turn in heard)

    def _losing_its_arguments(self, action: Fact) -> None:
        if self.past.format == 1:
            self._forgotten[action.id] = self.tally.seq
        else:
            message = "{} waits for review, and was erased with nothing to know a repeat by"
            self.expect(action.id in self._tagged, message, action.id)

    def _file(self, action: int, tool: rows.Tool) -> None:
        if (tag := self._tag(action, tool)) is not None:
            self._readable[self._identities[tool.name], tag].append(action)

    def _tag(self, action: int, tool: rows.Tool) -> int | None:
        """The keyed hash of a deed. None if its arguments are gone.

        For a tool with no `identity`, it is the tag that the ledger leaves of an erased action.
        """
        if (call := self.past.contents.get(action)) is None:
            return None
        said = call.arguments if tool.identity is None else named_by(tool.identity, call.arguments)
        named = codec.encode(("call", tool.name, canonical(said)))
        digest = blake2b(named, key=self.past.secret, digest_size=16).digest()
        return int.from_bytes(digest[:8], signed=True)


def _listed(fact: Fact) -> bool:
    irreversible = fact.born.deed and fact.born.deed.effect is Effect.IRREVERSIBLE
    happened = fact.outcome in (Outcome.DONE, Outcome.IN_DOUBT)
    return bool(irreversible and happened and fact.dead and not fact.acknowledged)
