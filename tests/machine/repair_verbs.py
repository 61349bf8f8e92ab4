"""Taking things back, erasing them, and giving them back."""

from contextlib import suppress

from msgspec import to_builtins

from tests.chats import model, user
from tests.machine.canaries import Audience, Fault
from tests.machine.cast import AGENTS, OWNERS, TOOLS, VERBS, verb
from tests.machine.dice import Skip
from tests.machine.memory_verbs import MEMORIES, described, keyed, some_key
from tests.machine.operator_verbs import contents, exempt, inspect, note_on, target
from tests.machine.session_verbs import a_session, calls_made, parrot, tools_for_a_rebuild

LEVELS = ["exact", "supported", "unrelated", "unrelated"]
#: The lists that a dry run has to foretell.
_FORETOLD = "revoked", "quarantined", "irreversible", "compensations", "erased", "cleared"


def foretold(world, dice, speaker, method, /, *arguments, **options):
    """Make a repair, perhaps after a dry run, which has to change nothing and say the same."""
    preview = None
    if dice.chance(0.3) and options.get("key") != "reused":
        before = contents(world.space)
        with suppress(Skip):
            preview = world.call(
                speaker, method, *arguments, **options | {"key": None}, dry_run=True
            )
        if contents(world.space) != before:
            raise Fault(f"a dry run of `{method}` wrote", preview)
    reply = keyed(world, speaker, method, *arguments, **options)
    if options.get("key") == "reused":
        sent = world.first_with_reused_key.setdefault((speaker.name, method), [arguments, options])
        if sent[1] is not options and sent == [arguments, options]:
            raise Skip  # It is a true retry, and so does nothing.
    for name in _FORETOLD if preview else ():
        if sorted(getattr(preview, name, ())) != sorted(getattr(reply, name, ())):
            raise Fault(f"a dry run of `{method}` foretold wrongly", f"{preview}, then {reply}")
    return reply


def taken_back(world, roots, repair):
    for stored in roots:
        stored.alone = False
        for canary in world.canaries.among(stored.own):
            canary.taken_back.add(repair.id)
    world.listed.update(repair.irreversible)
    if repair.id:
        world.repairs[world.name("repair")] = repair
    given_back(world)


def given_back(world):
    """An action that was cleared is no longer listed, so its like may be done again."""
    world.sweep()
    world.listed = {each for each in world.listed if world.stored[each].record.state != "raw"}


@verb(6)
def revoke(world, dice):
    stored = target(world, dice)
    writer = world.agents.get(stored.record.agent, world.operator)
    speaker = writer if dice.chance(0.2) else world.operator
    options = {"note": note_on(world, stored, dice), "restore": dice.chance(0.8)}
    options["key"] = some_key(world, dice)
    taken_back(
        world, [stored], foretold(world, dice, speaker, "revoke", stored.record.id, **options)
    )


@verb(1, needs="heal")
def revoke_all(world, dice):
    """All that an agent wrote, that a session holds, or that a tool returned."""
    by, name = dice.choice(
        [
            ("agent", dice.choice([*AGENTS])),
            ("session", dice.pick(world.sessions)),
            ("tool", dice.choice([*TOOLS])),
        ]
    )
    roots = [each for each in world.records() if getattr(each.record, by) == name]
    if by == "tool":
        roots = [each for each in roots if each.record.kind == "turn"]
    taken_back(world, roots, foretold(world, dice, world.operator, "revoke", **{by: name}))


@verb(1)
def quarantine(world, dice):
    stored = target(world, dice)
    note = note_on(world, stored, dice)
    repair = world.call(world.operator, "quarantine", stored.record.id, note=note)
    taken_back(world, [stored], repair)


@verb(3, needs="correct")
def correct(world, dice):
    stored = target(world, dice, *MEMORIES, "observation", "turn")
    text = world.text(owner=stored.record.owner)
    (canary,) = world.canaries.among(text.split())
    canary.readers = [*map(frozenset, stored.record.readers)]
    world.free_subject(stored)
    options = {"metadata": {}, "key": some_key(world, dice)}
    repair = foretold(world, dice, world.operator, "correct", stored.record.id, text, **options)
    taken_back(world, [stored], repair)


@verb(6, needs="heal")
def heal(world, dice):
    def judge(messages):
        """It would clear anything, and has to be unable to clear an echo."""
        world.check(messages, Audience(), "a judge's prompt", but_supplied=False)
        return model("Yes")

    repair = dice.maybe(0.5, world.repairs[dice.pick(world.repairs)].id)
    options = {"clear": dice.choice(LEVELS)}
    if dice.chance(0.5):
        foretold(world, dice, world.operator, "heal", repair, **options)
    else:
        audience = Audience(sees_taken_back=False)
        generate = dice.maybe(0.7, parrot(world, dice, audience, calls=calls_made(world)))
        for stored in world.records(*MEMORIES) if generate else ():
            if stored.record.state in ("quarantined", "revoked"):
                world.free_subject(stored)
        options |= {"generate": generate, "judge": dice.maybe(0.5, judge)}
        world.call(world.operator, "heal", repair, **options, tools=tools_for_a_rebuild(world))
    given_back(world)


def _undo(world, dice, repair):
    foretold(world, dice, world.operator, "undo", repair.id, key=some_key(world, dice))
    for canary in world.canaries.values():
        canary.taken_back.discard(repair.id)
    if repair.correction:
        world.stored[repair.correction].alone = False
        for canary in world.canaries.among(world.stored[repair.correction].own):
            canary.taken_back.add("its undoing")
    given_back(world)


@verb(3, needs="undo")
def undo(world, dice):
    _undo(world, dice, world.repairs[dice.pick(world.repairs)])


@verb(3, needs="undo")
def revoke_by_mistake(world, dice):
    """Undone at once, a revocation leaves every record, session and list as it found them."""

    # One that was replaced while it was tainted comes back quarantined, which serves nobody more.
    replaced = {each.record.replaces for each in world.records()}
    # One that was erased may come back revoked, and has no content either way.
    replaced |= {each.record.id for each in world.records() if each.record.erased}

    def standing():
        states = {id: each.record.state for id, each in world.stored.items() if id not in replaced}
        tainted = {info.name: info.tainted for info in world.space.sessions()}
        pending = to_builtins(world.space.pending())
        lists = {name: found for name, found in pending.items() if isinstance(found, list)}
        waiting = {name: {each["id"] for each in lists[name]} - replaced for name in lists}
        return states | tainted | waiting

    # A staged record, once revoked, has lost its place in its transaction.
    if world.transactions:
        raise Skip
    stored, before = target(world, dice), standing()
    repair = world.call(world.operator, dice.choice(["revoke", "quarantine"]), stored.record.id)
    taken_back(world, [stored], repair)
    _undo(world, dice, repair)
    after = standing()
    if changed := {name: (was, after[name]) for name, was in before.items() if was != after[name]}:
        raise Fault("`undo` did not put all back", changed)


@verb(4, needs="heal")
def take_back_one_of_two(world, dice):
    """The case that a healing has to judge: a session has seen two things, and remembers."""
    speaker = a_session(world, dice)
    for _ in range(2):
        message = user(world.text(owner=speaker.handle.owner))
        world.learn(speaker, world.call(speaker, "add", message))
    world.look()
    lately = frozenset().union(*speaker.knows[-3:])
    seen = [each for each in world.records() if each.own & lately]
    for _ in range(2):
        with suppress(Skip):
            world.call(speaker, "remember", **described(world, speaker, dice))
    world.look()
    stored = dice.pick(seen)
    taken_back(world, [stored], world.call(world.operator, "revoke", stored.record.id))
    heal(world, dice)


@verb(0.5, needs="heal")
def heal_always(world, dice):
    world.call(world.operator, "policy", heal=dice.choice([*LEVELS, "off"]))


@verb(5)
def erase(world, dice):
    stored, owner, key = target(world, dice), dice.choice(OWNERS), some_key(world, dice)
    housed = {word: canary for word, canary in world.canaries.items() if canary.home}
    kept = dice.maybe(0.1, target(world, dice))
    match dice.choice(["record", "record", "record", "owner", "text"]):
        case "record":
            how, chosen = "its copy's id" if stored.copy_of else "id", {"records": stored.record.id}
            words = stored.own.union(*(each.own for each in stored.copy_of))
        case "owner":
            how, chosen = "owner", {"owner": owner}
            words = {word for word, canary in housed.items() if canary.owner == owner}
        case _:
            word = dice.pick(housed)
            how, chosen = "text", {"containing": word.lower()}
            words = {word}.union(*(each.own for each in world.records() if word in each.words))
    chosen |= {"keep": kept and kept.record.id, "key": key}
    if "heal" in VERBS:
        chosen["heal"] = dice.maybe(0.4, dice.choice(LEVELS))
    if key == "reused" and ("space", "erase") in world.first_with_reused_key:
        how = "a reused key"
    receipt = foretold(world, dice, world.operator, "erase", **chosen)
    if kept:
        exempt(world, "erased", kept)
        words -= kept.own - kept.words
    for canary in world.canaries.among(words):
        canary.erased = canary.erased or how
    if "owner" not in chosen:
        world.listed.update(receipt.repair.irreversible)
    given_back(world)
    inspect(world, dice)
