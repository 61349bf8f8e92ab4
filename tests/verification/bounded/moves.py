"""The moves that are open in a state, and what each asks of the real ledger."""

from functools import cache
from itertools import combinations, product
from typing import NamedTuple

from rescind_schema.api import commands, queries
from rescind_schema.errors import Forbidden, Invalid, NotFound
from rescind_schema.stored import events
from rescind_schema.stored.rows import Answer
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import Cause, Clear, Isolation, Kind
from rescind_schema.values import instant
from rescind_streams.dispatch.decide import decide
from rescind_streams.queries import memory
from rescind_streams.rules.actor import identify
from rescind_streams.rules.draft import Draft
from tests.verification.bounded.snapshot import LAST_ID, Patch, Reading, Snapshot
from tests.verification.bounded.worlds import TRUST, Shape

START, EXPIRY = 1, 2
HERE, ELSEWHERE = {"task": "here"}, {"task": "elsewhere"}
ONLY_HERE = Scope({"task": ("here",)})
#: A place to write or read in, beside the transactions, which are numbered from 0.
BARE, SESSION = -1, -2
_NEW = -3
#: The moves that name an earlier repair.
_ON_A_REPAIR = ("undo", "release", "erase in doubt")
_HEALINGS = ("heal", "undo", "erase healed")
_ASKS = {
    None: {},
    "readers": {"readers": ("writer",)},
    "all readers": {"readers": ()},
    "scope": {"scope": ONLY_HERE},
    "all scopes": {"scope": Scope()},
}


class Move(NamedTuple):
    """Records, transactions and repairs are numbered in the order in which they came.

    A write with `seen` reads those records first, and repeats the ones that are in `echoed` too.
    """

    verb: str
    place: int = BARE
    record: int | None = None
    shape: Shape | None = None
    parents: tuple[int, ...] = ()
    seen: tuple[int, ...] = ()
    echoed: tuple[int, ...] = ()

    def __str__(self):
        place = {BARE: "", SESSION: "session: "}.get(self.place, f"t{self.place}: ")
        said = {} if self.shape is None else self.shape._asdict()
        words = [f"{k}={v}" for k, v in said.items() if v != Shape._field_defaults[k]]
        edges = {"parents": self.parents, "seen": self.seen, "echoed": self.echoed}
        words += [f"{name}={list(records)}" for name, records in edges.items() if records]
        if self.record is not None:
            words.append(f"{'replaces=' if self.shape else ''}{self.record}")
        return " ".join([f"{place}{self.verb}", *words])


@cache
def beginning(strict=False, heal="off"):
    """The tables before any move, and the session's id."""
    store = Reading(Snapshot())
    draft = Draft(store, START)
    draft.create("v", b"secret")
    setup = [commands.SetTrust(source=name, authority=trust) for name, trust in TRUST.items()]
    setup += [commands.Enrol(name=name, isolation=Isolation.RAW) for name in ("writer", "outsider")]
    setup += [commands.GrantTool(tool="granted", by="dana", uses=2)]
    setup += [commands.DeclareTool(name="grounded", grounded=("number",))]
    setup += [commands.SetPolicy(strict=strict, heal=heal)]
    setup += [commands.OpenSession(agent="writer", name="chat", context=HERE)]
    (session,) = [decide(draft, command) for command in setup][-1].answer.ids
    return Snapshot().after(store.patch(draft)), session


@cache
def open_moves(world, count, begun, still_open, slotted, reads, operations, repairs, under_way):
    """A transaction begins with its first move, so that none is counted for being empty."""
    places = [*still_open, *([begun] if begun < world.transactions else [])]
    places += [SESSION] if world.session else []
    moves = [Move("sweep")] if under_way else []
    moves += [Move(verb, place) for place in still_open for verb in world.endings]
    if count < world.records:
        for place in [*places, *([BARE] if world.bare else [])]:
            for shape in world.shapes:
                edges = _edges(count, world.parents if shape.may_cite else 0, world.exposures)
                replaced = [None, *(slotted if world.replaces and shape.value else ())]
                moves += [Move("write", place, r, shape, *e) for e in edges for r in replaced]
        if reads < world.reads:
            moves += [Move("read", place, record) for place in places for record in range(count)]
    if operations < world.operations:
        # Two healings at once may take effect in either order, and the ghost knows only one.
        for verb in (v for v in world.operator if under_way != "healing" or v not in _HEALINGS):
            targets = {"tick": [None], "heal": [None] if repairs else []}
            targets |= dict.fromkeys(_ON_A_REPAIR, range(repairs))
            moves += [Move(verb, BARE, target) for target in targets.get(verb, range(count))]
    return moves


def _edges(count, most, exposures):
    """Each choice of parents, records seen and records echoed."""
    strengths = ("parent", "seen", "echoed") if exposures else ("parent",)
    return [
        tuple(
            tuple(record for record, how in zip(records, chosen, strict=True) if how in wanted)
            for wanted in (["parent"], ["seen", "echoed"], ["echoed"])
        )
        for size in range(most + 1)
        for records in combinations(range(count), size)
        for chosen in product(strengths, repeat=size)
    ]


class Made(NamedTuple):
    patch: Patch
    #: The id of the transaction that the move began, if it did.
    begun: tuple[int, ...]
    answer: Answer | None
    #: The roots of the repairs that the ledger began of its own accord.
    withdrawn: tuple[int, ...]


def make(memo, move, snapshot, records, transactions, repairs=(), *, worded=False):
    """None if the ledger raises an error, and so writes nothing."""
    verb, place, record, shape, parents, seen, echoed = move
    if place >= 0:
        place = transactions[place] if place < len(transactions) else _NEW
    number = None if record is None else (repairs if verb in _ON_A_REPAIR else records)[record]
    parents = parents and tuple([records[parent] for parent in parents])
    seen = seen and tuple([records[read] for read in seen])
    text = _text(len(records), echoed) if worded and shape else ""
    last_id = snapshot.cells[LAST_ID].value
    return memo.ask(snapshot, _make, last_id, verb, place, number, shape, parents, seen, text)


def number_of(record):
    return str(1111 * (record + 1))


@cache
def _text(record, echoed):
    """Words and a number of its own, so that no two are about the same thing, and those echoed."""
    numbers = map(number_of, (record, *echoed))
    return " ".join([*(letter * (record + 1) for letter in "abcdef"), *numbers])


def _make(store, last_id, verb, place, number, shape, parents, seen, text):
    draft = Draft(store, EXPIRY if verb == "tick" else 0)
    begun, answer = (), None
    if place == _NEW:
        (place,) = begun = _begin(draft)
    elif seen:
        (place,) = _begin(draft)
    try:
        for read in (number,) if verb == "read" else seen:
            query = _request("read", place, read)
            memory.get(draft, identify(draft, query), query)
        if verb not in ("read", "tick", "begin"):
            answer = decide(draft, _request(verb, place, number, shape, parents, text)).answer
        if seen:
            decide(draft, _request("commit", place))
    except (NotFound, Invalid, Forbidden):
        return None
    began = [event.row for event in draft.events if isinstance(event, events.CascadeBegan)]
    withdrawn = tuple(root for row in began if row.cause is Cause.ABORTED for root in row.roots)
    return Made(store.patch(draft), begun, answer, withdrawn)


def _begin(draft):
    return decide(draft, commands.Begin(agent="writer")).answer.ids


@cache
def _request(verb, place, number=None, shape=None, parents=(), text=""):
    record = None if number is None else f"v-{number}"
    speaker = {"agent": "writer"}
    if place == SESSION:
        speaker["session"] = f"v-{beginning()[1]}"
    elif place != BARE:
        speaker["transaction"] = f"v-{place}"
    match verb:
        case "write" if shape.kind is Kind.OBSERVATION:
            return commands.Observe(memory=_memory(shape, parents, None, text), **speaker)
        case "write":
            return commands.Remember(memories=[_memory(shape, parents, record, text)], **speaker)
        case "read":
            return queries.Get(id=record, context=None if place == SESSION else HERE, **speaker)
        case "commit" | "commit each":
            return commands.Commit(partial=verb == "commit each", **speaker)
        case "validate" | "abort":
            return getattr(commands, verb.title())(**speaker)
        case "revoke" | "erase":
            return getattr(commands, verb.title())(records=(record,))
        case "erase healed":
            return commands.Erase(records=(record,), heal="unrelated")
        case "heal":
            return commands.Heal(clear=Clear.UNRELATED)
        case "undo" | "release":
            return commands.Undo(repair=record, in_doubt=verb == "release")
        case "erase in doubt":
            return commands.Erase(in_doubt=record)
        case "confirm":
            return commands.Confirm(record=record)
        case "declassify":
            return commands.Declassify(record=record, readers=(), scope=Scope())
        case "narrow":
            return commands.Narrow(record=record, scope=ONLY_HERE)
    return commands.Sweep()


def _memory(shape, parents, replaces, text):
    slot = {"subject": "s", "attribute": "a", "value": shape.value} if shape.value else {}
    return commands.Memory(
        text=text,
        kind=shape.kind,
        source=shape.source,
        parents=tuple(f"v-{parent}" for parent in parents),
        replaces=replaces,
        valid_until=instant(EXPIRY) if shape.expires else None,
        **slot,
        **_ASKS.get(shape.asks, {"owner": shape.asks}),
    )
