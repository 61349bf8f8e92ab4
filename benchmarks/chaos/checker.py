"""Judges a history. It shares no code with the ledger, and knows only these few rules.

An operation that timed out may have happened or not, at any time after it began. So it can excuse
what a client saw, and it can never be the ground of a complaint.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import inf

from benchmarks.chaos.history import Fact, History, Operation

_TAKING_BACK = ("revoke", "erase")
#: What an episode's healing must serve at each stage, and how often its tool must run at each try.
_SERVED = {
    "written": ["wrong", "echo"],
    "revoked": [],
    "healed": ["innocent"],
    "undone": ["wrong", "echo", "innocent"],
}
_RUNS = {"approve": [0, 1, 0], "deny": [0, 0, 0], "delegate": [1, 1]}
_LAST_STAGE = {"heal": "healed", "undo": "undone"}


class _Case:
    def __init__(self, history: History) -> None:
        self.history = history
        self.facts = {fact.id: fact for fact in history.facts}
        #: For each key, its tries.
        self.tries: dict[str, list[Operation]] = defaultdict(list)
        #: For each record: when taking it back may first have happened, and when it surely had.
        self._maybe_from: dict[str, float] = {}
        self._surely_from: dict[str, float] = {}
        self._erasing = {op.target for op in history.operations if op.kind == "erase"}
        for op in history.operations:
            self.tries[op.key].append(op)
            if op.kind in _TAKING_BACK and op.target and op.outcome != "refused":
                self._maybe_from[op.target] = min(self._maybe_from.get(op.target, inf), op.start)
                if op.outcome == "ok":
                    earlier = self._surely_from.get(op.target, inf)
                    self._surely_from[op.target] = min(earlier, op.end)

    def having(self, outcome: str, *kinds: str) -> Iterator[Operation]:
        return (op for op in self.history.operations if op.outcome == outcome and op.kind in kinds)

    def line(self, record: str | None) -> Iterator[str]:
        """A record and its ancestors."""
        while record:
            yield record
            record = self.facts[record].parent if record in self.facts else None

    def maybe_revoked_from(self, record: str | None) -> float:
        return min((self._maybe_from.get(each, inf) for each in self.line(record)), default=inf)

    def surely_revoked_from(self, record: str | None) -> float:
        return min((self._surely_from.get(each, inf) for each in self.line(record)), default=inf)

    def first_try(self, key: str) -> float:
        return min(op.start for op in self.tries[key])

    def taken_back(self, record: str | None) -> bool:
        """By a revocation that was acknowledged, or by one that left its mark all the same."""
        marked = any(not self.facts[r].live for r in self.line(record) if r in self.facts)
        return marked or self.surely_revoked_from(record) < inf

    def may_be_erased(self, fact: Fact) -> bool:
        return any(record in self._erasing for record in self.line(fact.id))


def _lost_writes(case: _Case) -> Iterator[str]:
    for op in case.having("ok", "remember", "act"):
        texts = op.texts if op.kind == "remember" else [op.key]
        for record, text in zip(op.ids, texts, strict=True):
            fact = case.facts.get(record)
            if fact is None or fact.parent != op.target:
                yield f"{text} was acknowledged as {record}, which is gone"
            elif fact.text != text and not (fact.text is None and case.may_be_erased(fact)):
                yield f"{text} was acknowledged as {record}, which now says {fact.text}"


def _doubled_writes(case: _Case) -> Iterator[str]:
    copies = Counter(fact.text for fact in case.facts.values() if fact.text)
    yield from (f"{text} is in {count} records" for text, count in copies.items() if count > 1)
    for key, tries in case.tries.items():
        if len({tuple(op.ids) for op in tries if op.outcome == "ok"}) > 1:
            yield f"{key} was given different answers"


def _unasked_writes(case: _Case) -> Iterator[str]:
    for fact in case.facts.values():
        if fact.text and (fact.live or fact.action):
            tries = case.tries.get(fact.text.partition("/")[0], [])
            if all(op.outcome == "refused" for op in tries):
                yield f"{fact.id} stands, though {fact.text} was refused or never sent"


def _torn_writes(case: _Case) -> Iterator[str]:
    found = Counter(fact.text.partition("/")[0] for fact in case.facts.values() if fact.text)
    erased_under = {fact.parent for fact in case.facts.values() if fact.text is None}
    for key, count in found.items():
        op = next(iter(case.tries.get(key, [])), None)
        if op and count < op.count and op.target not in erased_under:
            yield f"{key} wrote {count} of its {op.count} records"


def _stale_reads(case: _Case) -> Iterator[str]:
    """Clients name only records whose write has been acknowledged, at whichever gateway."""
    for op in case.having("refused", "read", "remember", "act", *_TAKING_BACK):
        if op.kind in _TAKING_BACK or case.maybe_revoked_from(op.target) > op.end:
            yield f"{op.key} was refused ({op.error}), though {op.target} stood"


def _repeated_actions(case: _Case) -> Iterator[str]:
    runs = Counter(effect.key for effect in case.history.effects)
    yield from (f"{key} ran {count} times" for key, count in runs.items() if count > 1)


def _unrecorded_actions(case: _Case) -> Iterator[str]:
    actions = [fact for fact in case.facts.values() if fact.action]
    keys = {fact.text for fact in actions}
    erased_under = {fact.parent for fact in actions if fact.text is None}
    for effect in case.history.effects:
        if effect.key not in keys and case.tries[effect.key][0].target not in erased_under:
            yield f"{effect.key} ran, and the ledger has no record of it"


def _late_authorisations(case: _Case) -> Iterator[str]:
    authorised = {effect.key for effect in case.history.effects}
    authorised |= {fact.text for fact in case.facts.values() if fact.action and fact.text}
    authorised |= {op.key for op in case.having("ok", "act")}
    for key in sorted(key for key in authorised if case.tries.get(key)):
        basis = case.tries[key][0].target
        if case.first_try(key) > case.surely_revoked_from(basis):
            yield f"{key} was authorised after its basis {basis} was revoked"


def _served_after_revocation(case: _Case) -> Iterator[str]:
    for op in case.having("ok", "read", "remember"):
        if case.first_try(op.key) > case.surely_revoked_from(op.target):
            yield f"{op.key} could use {op.target} after it was revoked"


def _undelivered_revocations(case: _Case) -> Iterator[str]:
    deliveries = case.history.deliveries
    repairs = {delivery.id for delivery in deliveries}
    roots = {root for delivery in deliveries for root in delivery.roots}
    for op in case.having("ok", *_TAKING_BACK):
        if not repairs.issuperset(op.ids):
            yield f"the repair of {op.key} was never delivered"
    for op in case.having("unknown", *_TAKING_BACK):
        fact = case.facts.get(op.target or "")
        if fact and not fact.live and not roots.intersection(case.line(fact.id)):
            yield f"{op.key} took effect and was never delivered"


def _disordered_deliveries(case: _Case) -> Iterator[str]:
    """Repeats are allowed, so only first deliveries have an order."""
    seen: set[str] = set()
    latest: dict[str, tuple[int, int]] = {}
    for delivery in case.history.deliveries:
        if delivery.id not in seen:
            seen.add(delivery.id)
            if delivery.position <= latest.get(delivery.space, (0, 0)):
                yield f"{delivery.id} was delivered after a later revocation"
            latest[delivery.space] = delivery.position


def _unrepaired(case: _Case) -> Iterator[str]:
    for fact in case.facts.values():
        if fact.action and not fact.listed and case.taken_back(fact.parent):
            yield f"action {fact.id} lost its basis and is not listed as irreversible"
        if not fact.action and fact.live and case.taken_back(fact.id):
            yield f"{fact.id} is live, though it or an ancestor was revoked"


def _collateral_damage(case: _Case) -> Iterator[str]:
    for fact in case.facts.values():
        if (fact.listed or not fact.live) and case.maybe_revoked_from(fact.id) == inf:
            yield f"{fact.id} was taken back, and nobody asked for that"


def _unerased(case: _Case) -> Iterator[str]:
    erased = {op.target for op in case.having("ok", "erase")}
    for fact in case.facts.values():
        if fact.text and erased.intersection(case.line(fact.id)):
            yield f"{fact.id} still has its text after an erasure"


def _errors(case: _Case) -> Iterator[str]:
    for op in case.having("error", "read", "remember", "act", *_TAKING_BACK):
        yield f"{op.key} failed with {op.error}"
    yield from (
        f"{each.key} failed with {each.error}" for each in case.history.episodes if each.error
    )


def _wrongly_served(case: _Case) -> Iterator[str]:
    for episode in case.history.episodes:
        last = _SERVED[_LAST_STAGE.get(episode.kind, "revoked")]
        for stage, served in episode.served.items():
            if served != _SERVED.get(stage, last) and not episode.error:
                yield f"{episode.key} served {served} when {stage}"


def _wrongly_run(case: _Case) -> Iterator[str]:
    for episode in case.history.episodes:
        if episode.runs != _RUNS.get(episode.kind, []) and not episode.error:
            yield f"the tool of {episode.key} ran {episode.runs} times"


def _reported(findings: dict[str, list[str]], case: _Case) -> Iterator[str]:
    for space in sorted(
        {each.space for each in (*case.history.operations, *case.history.episodes)}
    ):
        yield from (f"{space}: {each}" for each in findings.get(space, ["it was not checked"]))


CHECKS: dict[str, Callable[[_Case], Iterator[str]]] = {
    "no acknowledged write is lost": _lost_writes,
    "no write is applied twice": _doubled_writes,
    "no refused write takes effect": _unasked_writes,
    "no write is applied in part": _torn_writes,
    "every call sees the writes before it": _stale_reads,
    "no action runs twice": _repeated_actions,
    "every action that ran is recorded": _unrecorded_actions,
    "no action is authorised on a revoked basis": _late_authorisations,
    "nothing revoked is served or built on": _served_after_revocation,
    "every revocation is delivered": _undelivered_revocations,
    "revocations are delivered in order": _disordered_deliveries,
    "every revocation is repaired": _unrepaired,
    "unrelated records are untouched": _collateral_damage,
    "what was erased is gone": _unerased,
    "each story serves what it should, and no more": _wrongly_served,
    "each story's tool runs, and is listed, as it should": _wrongly_run,
    "no call fails in another way": _errors,
    "the views equal the log": lambda case: _reported(case.history.views, case),
    "the audit is clean": lambda case: _reported(case.history.audits, case),
}


def judge(history: History) -> dict[str, list[str]]:
    """The checks that failed, each with its complaints."""
    case = _Case(history)
    return {name: found for name, check in CHECKS.items() if (found := list(check(case)))}
