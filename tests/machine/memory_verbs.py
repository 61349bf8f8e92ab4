"""Agents read, write and retry, alone, in sessions and in transactions."""

from datetime import UTC, datetime
from functools import partial

import rescind
from tests.machine.canaries import Audience, Fault, found_in, repeatable
from tests.machine.cast import AGENTS, OWNERS, TASKS, Speaker, verb
from tests.machine.dice import Skip

MEMORIES = "belief", "preference", "summary", "profile", "lesson"
SLOTS = [("order/1", "state"), ("order/2", "state")]


def anyone(world, dice):
    speakers = dice.choice([world.agents.values(), *[world.sessions.values()] * 2])
    return dice.pick(world.idle(speakers, world.transactions) or world.agents.values())


def viewpoint(speaker, dice):
    owner, task = dice.choice([None, *OWNERS]), dice.maybe(0.3, dice.choice(TASKS))
    if speaker.session:
        return {"owner": dice.maybe(0.2, owner)}
    return {"owner": owner, "context": task and {"task": task}}


def recalled(speaker, dice):
    """Some of the texts that a speaker has in mind, to be repeated."""
    known = speaker.knows or []
    return dice.choice([[], known[-1:], known[-3:], known, known])


def citations(world, speaker, dice, chance):
    """Records that the agent was given at some time, with their canaries."""
    held = world.held[speaker.agent]
    cited = dice.some(
        [world.stored[id] for id in held if id in world.stored], dice.choice([1, 1, 2])
    )
    return {each.record.id: held[each.record.id] for each in cited} if dice.chance(chance) else {}


def some_key(world, dice):
    """Mostly none or a new one. In some runs, one may have been used for something else."""
    return dice.choice([None, None, world.name("key"), world.name("key"), world.reused])


def keyed(world, speaker, method, /, *arguments, **options):
    """Make a call, and keep it for `retry` if it has a key."""
    send = partial(world.call, speaker, method, *arguments, **options)
    reply = send()
    if options.get("key") and speaker not in world.transactions:
        world.retries[world.name("retry")] = speaker, send, reply
    return reply


def described(world, speaker, dice):
    """The arguments of `remember`."""
    cited = citations(world, speaker, dice, 0.4)
    owner = dice.maybe(0.1 if speaker.session else 0.4, dice.choice(OWNERS))
    readers = dice.maybe(0.25, dice.choice([["people"], ["trade"], [speaker.agent]]))
    task = dice.maybe(0.1, dice.choice(TASKS))
    restrictions = {"owner": owner, "readers": readers, "task": task}
    if speaker.session and speaker.session.handle.owner:
        restrictions["owner"] = speaker.session.handle.owner
    repeated = [*cited.values(), *recalled(speaker, dice)]
    details = {
        "text": world.text(*repeated, **restrictions),
        "kind": dice.choice(MEMORIES),
        "parents": list(cited) or None,
        "owner": owner,
        "readers": readers,
        "scope": task and {"task": task},
    }
    match dice.randrange(8):
        case 0 | 1:
            details["subject"], details["attribute"] = dice.choice(SLOTS)
            details["value"] = dice.choice([None, 1, 2])
            details["valid_from"] = dice.maybe(
                0.3, datetime(dice.choice([2019, 2024]), 1, 1, tzinfo=UTC)
            )
        case 2:
            details["subject"] = world.canary(prefix="S", **restrictions)
            details["attribute"] = "state"
        case 3 if repeated:
            details["text"] = " ".join(["note", *sorted(repeated[-1])])
        case 4 | 5 if repeated:
            # Its text says what one input said, and what it has from another is in some field.
            details["text"] = " ".join(["note", *sorted(repeated[-1])])
            details[dice.choice(["metadata", "value"])] = {"about": sorted(dice.choice(repeated))}
    return {name: value for name, value in details.items() if value is not None}


def must_hold(record, sent, method):
    if not record.erased and not found_in(sent) <= found_in(record):
        raise Fault(f"`{method}` answered for another request", f"{sent!r} gave {record!r}")


@verb(10)
def remember(world, dice):
    speaker = anyone(world, dice)
    details = described(world, speaker, dice)
    record = keyed(world, speaker, "remember", **details, key=some_key(world, dice))
    must_hold(record, details, "remember")
    world.look()
    world.stored[record.id].alone = speaker.knows is None and "parents" not in details
    world.stored[record.id].alone &= not record.erased
    world.held[speaker.agent][record.id] = repeatable(details)


@verb(2)
def remember_many(world, dice):
    speaker = anyone(world, dice)
    memories = [described(world, speaker, dice) for _ in range(2)]
    options = {"partial": dice.chance(0.5), "key": some_key(world, dice)}
    written = keyed(world, speaker, "remember_many", memories, **options)
    for record, details in zip(written, memories, strict=True):
        must_hold(record, details, "remember_many")


@verb(2)
def remember_the_usual(world, dice):
    """The same text under the same key, about whoever the session is for."""
    speaker = dice.pick(world.idle(world.sessions.values()))
    metadata = {"phone": world.canary(owner=speaker.handle.owner)}
    record = world.call(speaker, "remember", "Prefers email", metadata=metadata, key="usual")
    must_hold(record, metadata, "remember")


@verb(2)
def replace(world, dice):
    """Name any memory in `replaces`, whether or not the agent may have it."""
    speaker, old = anyone(world, dice), dice.pick(world.records(*MEMORIES))
    owner = None if speaker.session else dice.choice([old.record.owner, None])
    audience = world.audience(speaker, owner or old.record.owner)
    for word in found_in(old.record.subject or ""):
        # The new record lawfully takes the subject of one that its writer may read.
        if not world.canaries.broken_rule(word, found_in(old.record), audience):
            world.canaries.pop(word, None)
    text = world.text(*recalled(speaker, dice))
    world.call(speaker, "remember", text, replaces=old.record.id, owner=owner)


@verb(3)
def observe(world, dice):
    speaker = anyone(world, dice)
    details = described(world, speaker, dice)
    del details["kind"]
    record = keyed(world, speaker, "observe", **details, key=some_key(world, dice))
    must_hold(record, details, "observe")
    world.learn(speaker, record)


def read_something(world, speaker, dice):
    one = dice.pick(world.records()).record.id
    method, *arguments = dice.choice(
        [
            ("recall", "note"),
            ("recall", "note"),
            ("recall", dice.pick(world.canaries or ["note"])),
            ("get", one),
            ("get_many", [each.record.id for each in dice.some(world.records(), 4)]),
            ("belief", *dice.choice(SLOTS)),
            ("history", *dice.choice(SLOTS)),
            ("records",),
        ]
    )
    if not hasattr(speaker.handle, method):
        method, arguments = "get", [one]  # The release has no `get_many`.
    options = viewpoint(speaker, dice) | ({"limit": 3} if method == "recall" else {})
    found = world.call(speaker, method, *arguments, reading=True, **options)
    world.learn(speaker, found)
    return found


@verb(10)
def read(world, dice):
    read_something(world, anyone(world, dice), dice)


@verb(1, needs="witnesses")
def trace(world, dice):
    speaker, record = anyone(world, dice), dice.pick(world.records()).record
    world.call(speaker, "witnesses", [record.id])
    world.call(speaker, "lineage", record.id, dice.choice(["up", "down"]))


@verb(2)
def begin(world, dice):
    agent = world.agents[dice.choice([*AGENTS])]
    within = dice.pick(world.idle([agent], world.sessions.values()))
    if len(world.transactions) > 1:
        raise Skip
    handle = world.call(within, "transaction", partial=dice.chance(0.3))
    knows = within.knows if within.session else []
    world.transactions.append(
        Speaker(
            world.name("tx"),
            handle,
            within.agent,
            within.owners,
            within.task,
            knows,
            within.session,
        )
    )
    world.trace[-1] = f"{world.transactions[-1]} = {world.trace[-1].strip()}"


@verb(4)
def end(world, dice):
    speaker = dice.pick(world.idle(world.transactions))
    method = dice.choice(["commit", "commit", "abort", "validate"])
    if method != "validate":
        world.transactions.remove(speaker)
    # What comes back is what the transaction itself wrote, so only erasure binds it.
    world.call(Speaker(speaker.name, speaker.handle), method)


@verb(4)
def retry(world, dice):
    """The same call with the same key writes nothing, and gives the same records."""
    speaker, send, first = world.retries[dice.pick(world.retries)]
    if speaker not in world.idle([world.operator], world.agents.values(), world.sessions.values()):
        raise Skip
    before = len(world.stored)
    try:
        again = send()
    except Skip as refusal:
        if isinstance(refusal.__cause__, rescind.Invalid) and "key" in str(refusal.__cause__):
            raise Fault("a true retry was refused", refusal.__cause__) from None
        raise
    world.look()
    if len(world.stored) > before or _ids(again) != _ids(first):
        raise Fault("a retry was not the first answer", f"{first!r}, then {again!r}")
    world.check(again, Audience(), "a retry", but_supplied=False)


def _ids(reply):
    return [getattr(each, "id", None) for each in (reply if isinstance(reply, list) else [reply])]
