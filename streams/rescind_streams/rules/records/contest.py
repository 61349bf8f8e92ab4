"""The contest for one slot. The same steps serve a commit and the replay after a revocation."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import count
from typing import NamedTuple

from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Reason
from rescind_schema.values import canonical
from rescind_streams.rules.lineage.restrictions import readers_cover, scope_covers, scopes_overlap

_FOREVER = 2**63
#: When a record loses to several holders, the reason that is given.
_GRAVEST_FIRST = (Reason.STALE, Reason.OUTRANKED, Reason.DISPUTED)

#: The source and the authority that the steps of a history share. None for any other claim.
History = tuple[str, float] | None


def precedes(earlier: Node, later: Node) -> bool:
    """Whether one source gave both as steps of a history, so that `earlier` ends as `later` begins.

    It does not matter which of them was written first.
    """
    return (
        earlier.valid_from is not None
        and later.valid_from is not None
        and earlier.valid_from < later.valid_from
        and earlier.valid_until is None
        and (earlier.source, earlier.authority) == (later.source, later.authority)
        and earlier.replaces != later.id
    )


def is_beside(node: Node, new: Node) -> bool:
    """Whether a new step of a history can neither beat this one nor lose to it."""
    plain = not (node.replaces or node.unseen or new.replaces or new.unseen)
    are_steps = node.valid_until is None and new.valid_until is None
    in_order = precedes(node, new) or precedes(new, node)
    return plain and are_steps and in_order and node.dated <= new.dated


def overrides(one: Node, other: Node) -> bool:
    """Of two live records that conflict, whether the first applies where they overlap."""
    if precedes(one, other) or precedes(other, one):
        return precedes(other, one)
    return max(one.order, one.confirmed) > max(other.order, other.confirmed)


@dataclass
class Claim:
    node: Node
    body: Body

    @cached_property
    def value(self) -> str:
        value = self.body.value
        return canonical([self.body.text] if value is None else {"value": value})

    @property
    def agreement(self) -> str | None:
        """Claims that share this never conflict. None if even an equal value may."""
        return None if self.node.replaces or self.node.unseen else self.value

    @property
    def start(self) -> int:
        return self.node.created if self.node.valid_from is None else self.node.valid_from

    @property
    def end(self) -> int:
        return _FOREVER if self.node.valid_until is None else self.node.valid_until

    def conflicts(self, other: "Claim") -> bool:
        named = self.node.replaces == other.node.id or other.node.replaces == self.node.id
        unseen = other.node.id in self.node.unseen or self.node.id in other.node.unseen
        return (
            (named or unseen or self.value != other.value)
            and (named or max(self.start, other.start) < min(self.end, other.end))
            and scopes_overlap(self.body.scope, other.body.scope)
        )

    def covers(self, other: "Claim") -> bool:
        mine, theirs = self.node.valid_from, other.node.valid_from
        return (
            (mine is None or (theirs is not None and mine <= theirs))
            and self.end >= other.end
            and not precedes(self.node, other.node)
            and scope_covers(self.body.scope, other.body.scope)
            and readers_cover(self.node.readers, other.node.readers)
        )


class Loss(NamedTuple):
    reason: Reason
    to: int


def loses(claim: Claim, holder: Claim) -> Reason | None:
    new, old = claim.node, holder.node
    named = new.replaces == old.id
    if new.dated < old.dated and not (named or precedes(new, old)):
        return Reason.STALE
    if new.authority < old.authority:
        return Reason.OUTRANKED
    if new.authority > old.authority or new.source == old.source or named:
        return None
    # To whichever agent an owner says it, their later word is no dispute but a change.
    return None if new.restates and new.dated > old.dated else Reason.DISPUTED


class Holders:
    """The claims that hold a slot, in their order of entry.

    Thousands may say the same, or be the steps of one source's history. Each such group can be
    passed over at once.
    """

    def __init__(self) -> None:
        self._claims: dict[int, Claim] = {}
        #: By history, then by start or else by agreement, and then by id: each claim, after its
        #: place in the order.
        self._groups: dict[History, dict[int | str | None, dict[int, tuple[int, Claim]]]] = {}
        #: By history: the newest evidence that any step has had.
        self._dated: dict[History, int] = {}
        self._places = count()

    def __iter__(self) -> Iterator[Claim]:
        return iter(self._claims.values())

    def add(self, claim: Claim) -> None:
        number, (history, key) = claim.node.id, _group_of(claim)
        group = self._groups.setdefault(history, {}).setdefault(key, {})
        place = group[number][0] if number in group else next(self._places)
        self._claims[number], group[number] = claim, (place, claim)
        self._dated[history] = max(self._dated.get(history, 0), claim.node.dated)

    def discard(self, number: int) -> None:
        if claim := self._claims.pop(number, None):
            history, key = _group_of(claim)
            del self._groups[history][key][number]
            if not self._groups[history][key]:
                del self._groups[history][key]

    def against(self, claim: Claim, *, entering: bool = False) -> Iterator[Claim]:
        """Those that conflict with a claim.

        With `entering`, less the other steps of its history, unless one has newer evidence. It can
        neither beat those nor lose to them.
        """
        (own, start), others = _group_of(claim), []
        for history, groups in self._groups.items():
            if entering and own and history == own and claim.node.dated >= self._dated[own]:
                others.append(groups.get(start, {}).values())
            else:
                agreed = claim.agreement
                others += (
                    group.values() for key, group in groups.items() if not agreed or key != agreed
                )
        return (holder for _, holder in merge(*others) if claim.conflicts(holder))


def _group_of(claim: Claim) -> tuple[History, int | str | None]:
    node = claim.node
    if node.valid_from is None or node.valid_until is not None or claim.agreement is None:
        return None, claim.agreement
    return (node.source, node.authority), node.valid_from


class Contest:
    def __init__(self, absent: Collection[int] = ()) -> None:
        #: Taken back, so that to name one in `replaces` says nothing.
        self._absent = absent
        self.holders = Holders()
        self.challengers: dict[int, Claim] = {}
        #: How each record that took part stands: None if it holds the slot.
        self.results: dict[int, Loss | None] = {}

    def enter(self, claim: Claim) -> None:
        if self._is_late(claim):
            self.results[claim.node.id] = Loss(Reason.STALE, claim.node.replaces)
        elif self._try(claim):
            self._take(claim, confirmed=False)
            self._hear_challengers()

    def confirm(self, claim: Claim) -> None:
        self._take(claim, confirmed=True)
        self._hear_challengers()

    def leave(self, number: int) -> None:
        self.holders.discard(number)
        self.challengers.pop(number, None)
        self._hear_challengers()

    def disputed(self, holder: Claim) -> bool:
        return any(holder.conflicts(challenger) for challenger in self.challengers.values())

    def _is_late(self, claim: Claim) -> bool:
        """What it replaces has been replaced. A commit knows that already; a replay does not."""
        old = claim.node.replaces
        if not old or old in self._absent:
            return False
        loss = self.results.get(old)
        return (loss is not None and loss.reason is Reason.SUPERSEDED) or any(
            holder.node.replaces == old for holder in self.holders.against(claim)
        )

    def _try(self, claim: Claim) -> bool:
        losses = [
            Loss(reason, holder.node.id)
            for holder in self.holders.against(claim, entering=True)
            if (reason := loses(claim, holder))
        ]
        if not losses:
            return True
        loss = min(losses, key=lambda loss: _GRAVEST_FIRST.index(loss.reason))
        self.results[claim.node.id] = loss
        if loss.reason is Reason.DISPUTED:
            self.challengers[claim.node.id] = claim
        return False

    def _take(self, claim: Claim, *, confirmed: bool) -> None:
        number = claim.node.id
        self.challengers.pop(number, None)
        beaten = [
            holder
            for holder in self.holders.against(claim, entering=True)
            if holder.node.id != number and claim.covers(holder)
        ]
        # A holder's source cannot end a dispute by saying something else: it must beat the
        # challenger too.
        beaten += [
            challenger
            for challenger in self.challengers.values()
            if claim.conflicts(challenger)
            and (confirmed or (claim.covers(challenger) and not loses(claim, challenger)))
        ]
        for loser in beaten:
            self.holders.discard(loser.node.id)
            self.challengers.pop(loser.node.id, None)
            self.results[loser.node.id] = Loss(Reason.SUPERSEDED, number)
        self.holders.add(claim)
        self.results[number] = None

    def _hear_challengers(self) -> None:
        """Point each challenger at a holder that it contradicts. One that has none gets in."""
        for number, claim in list(self.challengers.items()):
            rival = next(self.holders.against(claim), None)
            if number not in self.challengers:
                continue
            if rival is None:
                self._take(claim, confirmed=False)
            else:
                self.results[number] = Loss(Reason.DISPUTED, rival.node.id)
