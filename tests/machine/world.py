"""A ledger, and the checks on all that it answers."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import rescind
from tests.machine.canaries import Audience, Canaries, Canary, Fault, found_in, repeatable
from tests.machine.cast import (
    AGENTS,
    APART,
    OWNERS,
    REUSED_KEYS,
    SPACE,
    TASKS,
    TOOLS,
    VERBS,
    Speaker,
    Stored,
)
from tests.machine.dice import Dice, Skip


class World:
    def __init__(self, folder, verbs):
        self.folder, self.verbs = folder, verbs
        self.reused = "reused" if REUSED_KEYS in verbs else None
        self.canaries, self.stored = Canaries(), {}
        #: For each agent, the records that it was ever given, with their canaries.
        self.held = {name: {} for name in AGENTS}
        #: Calls that had a key and succeeded, as functions that make them again.
        self.retries = {}
        #: By speaker and method, the arguments of the first repair that had the reused key.
        self.first_with_reused_key = {}
        #: The tool and arguments of each action, and the actions that await acknowledgement.
        self.deeds, self.listed, self.runs = {}, set(), Counter()
        self.repairs, self.steps_taken = {}, 0
        self.trace, self.succeeded = [], Counter()
        self.step, self.doing, self.supplied = 0, [], set()
        self._made, self._written = Counter(), True
        #: By name, the paragraphs of each document in the library that the space includes.
        self.shelf = None
        self.open()
        for name, rights in AGENTS.items():
            self.space.agent(name, **rights)
            self.space.trust(name, 0.95)
        for name, effect in TOOLS.items():
            self.space.tool(name, effect=effect)

    def open(self):
        self.ledgers = [rescind.open(self.folder) for _ in range(1 + (APART in self.verbs))]
        self.space = self.ledgers[0].space(SPACE)
        self.operator = Speaker("space", self.space)
        theirs = self.ledgers[-1].space(SPACE)
        self.agents = {name: Speaker(name, theirs.agent(name), name) for name in AGENTS}
        self.sessions, self.transactions = {}, []

    def close(self):
        for ledger in self.ledgers:
            ledger.close()

    def take(self, name, seed):
        """Take one step."""
        self.doing.append(name)
        self.steps_taken += 1
        with suppress(Skip):
            VERBS[name][0](self, Dice(seed))
            self.succeeded[name] += 1
        self.look()
        self.doing.pop()

    def meanwhile(self, dice, speaker=None):
        """Perhaps take another step, while `speaker` waits. Returns whether it did."""
        if len(self.doing) > 1 or not dice.chance(0.3):
            return False
        self.look()
        name = dice.pick(name for name in VERBS.keys() & self.verbs - {"reopen", "move"})
        waiting = speaker or self.operator
        waiting.busy = True
        self.take(name, dice.random())
        waiting.busy = False
        return True

    def name(self, prefix):
        self._made[self.step, prefix] += 1
        return f"{prefix}{self.step}X{self._made[self.step, prefix]}"

    def canary(self, *, owner=None, readers=None, task=None, prefix="K"):
        word = f"{self.name(prefix)}Z"
        self.canaries[word] = Canary(owner, [frozenset(readers)] if readers else [])
        self.canaries[word].tasks += [task] if task else []
        return word

    def text(self, *words, **restrictions):
        """A new canary, and these others."""
        text = " ".join(["note", self.canary(**restrictions), *sorted(set().union(*words))])
        self.supplied |= found_in(text)
        return text

    def free_subject(self, stored):
        """A record that is rebuilt or corrected hands its subject on, as the manual says."""
        for word in found_in(stored.record.subject or ""):
            self.canaries.pop(word, None)

    def note(self, line):
        self.trace.append("    " * (len(self.doing) - 1) + re.sub("/{9,}", "…", line))

    def audience(self, speaker, owner=None, context=None, *, reading=False, by_id=False):
        if speaker.agent is None:
            return Audience()
        owners = {owner} if speaker.owners is None else speaker.owners
        task = speaker.task or (context or {}).get("task")
        return Audience(
            speaker.agent,
            frozenset({speaker.agent, *AGENTS[speaker.agent]["roles"]}),
            frozenset(owners),
            by_id and owner is None and speaker.session is None,
            frozenset({task}) if reading else None,
            sees_taken_back=False,
        )

    def call(self, speaker, method, /, *arguments, reading=False, **options):
        """Call the SDK, and check its reply or its error. A refusal raises `Skip`."""
        options = {name: value for name, value in options.items() if value is not None}
        shown = [*map(_shown, arguments), *(f"{k}={_shown(v)}" for k, v in options.items())]
        self.note(f"{speaker}.{method}({', '.join(shown)})")
        line = len(self.trace) - 1
        self._written |= not reading
        if speaker.session and not speaker.session.handle.owner and "owner" in options:
            speaker.owners.add(options["owner"])
        owner, by_id = options.get("owner"), not reading or method in ("get", "get_many")
        audience = self.audience(
            speaker, owner, options.get("context"), reading=reading, by_id=by_id
        )
        outer, self.supplied = (
            self.supplied,
            set() if reading else set(found_in([arguments, options])),
        )
        try:
            reply = getattr(speaker.handle, method)(*arguments, **options)
            reply = list(reply) if isinstance(reply, Iterator) else reply
        except (rescind.Corrupt, rescind.Unavailable):
            raise
        except rescind.Error as error:
            self.trace[line] += f"  # {type(error).__name__}: {error}"
            self.check([str(error), getattr(error, "record", None)], audience, f"`{method}`")
            raise Skip from error
        else:
            ids = [each.id for each in _parts(reply) if getattr(each, "id", None)]
            self.trace[line] += f"  # {' '.join(ids)}" if ids else ""
            self.check(reply, audience, f"`{method}`")
        finally:
            # A read records a link to each included record that it gives.
            self._written |= not reading or self.shelf is not None
            for canary in self.canaries.among(self.supplied):
                canary.shown.add(speaker.agent)
            self.supplied = outer
        return reply

    def check(self, reply, audience, through, *, but_supplied=True):
        """What the caller has just sent may come back, whatever has become of it."""
        for part in _parts(reply):
            words = found_in(part)
            if audience.by_id:
                audience = replace(audience, owners={getattr(part, "owner", None)})
            for word in sorted(words - self.supplied if but_supplied else words):
                if rule := self.canaries.broken_rule(word, words, audience):
                    canary, holder = self.canaries[word], self.stored.get(getattr(part, "id", None))
                    how = f"erased by {canary.erased}" if rule == "erased" else rule
                    place = f"what `{holder.verb}` wrote" if holder else through
                    raise Fault(
                        f"{how}, and shown in {place}",
                        f"{through} gave {audience.agent or 'the operator'} {word} "
                        f"of {canary.home}, in {part.id if holder else part}",
                    )
                if word in self.canaries and audience.agent:
                    self.canaries[word].shown.add(audience.agent)

    def learn(self, speaker, reply):
        for part in _parts(reply):
            if words := repeatable(part):
                if speaker.knows is not None:
                    speaker.knows.append(words)
                if isinstance(part, rescind.Record):
                    self.held[speaker.agent][part.id] = words

    def written(self):
        """The records may have changed without a `call`."""
        self._written = True

    def look(self):
        """Read all records as the operator, and find the home of each new canary."""
        if not self._written:
            return
        self._written = False
        records, changed = list(self.space.records()), []
        # An action shows the result that a turn holds, so that turn comes first.
        for record in sorted(records, key=lambda record: record.kind == "action"):
            stored = self.stored.get(record.id)
            if stored is None:
                stored = self.stored[record.id] = Stored(self.name("r"), self.doing[-1], record)
            elif stored.record == record:
                continue
            stored.record, stored.words = record, found_in(record)
            changed.append(record)
            for word in stored.words:
                if (canary := self.canaries.get(word)) and canary.home is None:
                    stored.own.add(word)
                    canary.home, canary.owner = record.id, canary.owner or record.owner
                    if record.reason == "laundering":
                        canary.owner = record.owner  # It asked for an owner, and was refused.
                    canary.readers += map(frozenset, record.readers)
            if record.tool and not record.erased:
                self.deeds[record.id] = record.tool, record.arguments
            lost = stored.alone and record.erased
            if lost and not any(canary.erased for canary in self.canaries.among(stored.own)):
                raise Fault("erased for no reason", record.id)
        self.check(changed, Audience(), "`records`", but_supplied=False)

    def sweep(self):
        """Read all that each agent is served for each owner."""
        self.look()
        erased = {word for word, canary in self.canaries.items() if canary.erased}
        holders = [each.record for each in self.records() if each.words & erased]
        self.check(holders, Audience(), "`records`", but_supplied=False)
        for agent in self.agents.values():
            for owner, task in zip([None, *OWNERS], [None, *TASKS], strict=True):
                context = task and {"task": task}
                served = list(agent.handle.records(owner=owner, context=context))
                audience = self.audience(agent, owner, context, reading=True)
                self.check(served, audience, f"`records(owner={owner!r})`", but_supplied=False)

    def records(self, *kinds):
        return [s for s in self.stored.values() if not kinds or s.record.kind in kinds]

    def idle(self, *speakers):
        return [s for group in speakers for s in group if not (s.session or s).busy]


def _parts(reply):
    """The records, messages and other values in a reply, each of which is one text."""
    if isinstance(reply, list | tuple):
        return [part for each in reply for part in _parts(each)]
    if isinstance(reply, rescind.Record | dict | str):
        return [reply]
    names = getattr(reply, "__struct_fields__", None) or getattr(
        reply, "__dataclass_fields__", None
    )
    if not names:
        return []
    inner = _parts([getattr(reply, name) for name in names])
    return inner if any(isinstance(each, rescind.Record) for each in inner) else [reply]


def _shown(value):
    if isinstance(value, dict) and any(map(callable, value.values())):
        return str([*value])
    return getattr(value, "__name__", None) or repr(getattr(value, "id", value))
