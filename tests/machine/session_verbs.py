"""Conversations: turns, compaction and rebuilding."""

import json
from dataclasses import replace
from functools import partial
from itertools import permutations

from rescind import extraction
from tests.chats import asks, call, model, result, user
from tests.machine.canaries import Audience, Fault, found_in, image_of, repeatable
from tests.machine.cast import AGENTS, FEW_SESSIONS, OWNERS, TASKS, TOOLS, Speaker, verb
from tests.machine.dice import Skip
from tests.machine.memory_verbs import MEMORIES, citations, keyed, must_hold, recalled, some_key


def a_session(world, dice):
    if not world.sessions:
        open_session(world, dice)
    return dice.pick(world.idle(world.sessions.values()))


def join(world, name, agent, owner, task):
    context = task and {"task": task}
    handle = world.call(world.agents[agent], "session", name, owner=owner, context=context)
    speaker = Speaker(name, handle, agent, {owner} if owner else set(), task, [])
    # A session without an owner may have named one before.
    speaker.owners |= set() if owner else {*OWNERS}
    speaker.session = world.sessions[name] = speaker


def reread(world, speaker):
    """Start afresh from the transcript, as an agent does for each call of its model."""
    messages = world.call(speaker, "messages")
    speaker.knows.clear()
    world.learn(speaker, messages)
    return messages


def parrot(world, dice, audience, speaker=None, calls=()):
    """A model that repeats its prompt, and may make one of `calls`."""

    interrupted = False

    def generate(messages):
        nonlocal interrupted
        world.note(f"# the model is given {[m.get('content') for m in messages]}")
        if not interrupted:  # Later prompts may hold what was read before that step.
            world.check(messages, audience, "a prompt", but_supplied=False)
            interrupted = world.meanwhile(dice, speaker)
        text = world.text(*map(repeatable, messages))
        if calls and messages and messages[-1].get("role") != "tool" and dice.chance(0.8):
            return asks(dice.choice(calls)) | {"content": text}
        return model(text)

    return generate


@verb(3)
def open_session(world, dice):
    agent, owner = dice.choice([*AGENTS, "hr"]), dice.choice([*OWNERS, None])
    task = dice.maybe(0.3, dice.choice(TASKS))
    name = "_".join(filter(None, (agent, owner, task, "chat")))
    if FEW_SESSIONS in world.verbs and len(world.sessions) > 1:
        raise Skip
    if name in world.sessions and world.sessions[name].busy:
        raise Skip
    join(world, name, agent, owner, task)


@verb(6)
def user_says(world, dice):
    """A user may write at any time, also while the session waits."""
    speaker = dice.pick(world.sessions.values()) if world.sessions else a_session(world, dice)
    cited = citations(world, speaker, dice, 0.1)
    message = user(world.text(*cited.values(), owner=speaker.handle.owner))
    if dice.chance(0.1):
        text = message["content"]
        image = {"type": "image_url", "image_url": {"url": image_of(text)}}
        message = user([{"type": "text", "text": text}, image])
    turn = keyed(world, speaker, "add", message, parents=list(cited), key=some_key(world, dice))
    must_hold(turn, message, "add")
    if not speaker.busy:
        world.learn(speaker, turn)


@verb(6)
def model_says(world, dice):
    speaker = a_session(world, dice)
    message = model(world.text(*recalled(speaker, dice), owner=speaker.handle.owner))
    (turn,) = keyed(world, speaker, "add_many", [message], key=some_key(world, dice))
    must_hold(turn, message, "add_many")
    world.learn(speaker, turn)


@verb(3)
def read_transcript(world, dice):
    speaker = a_session(world, dice)
    world.call(speaker, "info")
    if dice.chance(0.3):
        world.call(speaker, "turns", before_rebuild=dice.chance(0.3))
    else:
        reread(world, speaker)


@verb(2, needs="rewind")
def rewind(world, dice):
    speaker, turns = a_session(world, dice), dice.choice([1, 2, None])
    world.call(speaker, "rewind", turns)
    speaker.knows.clear()
    reread(world, speaker)


@verb(3)
def compact(world, dice):
    speaker = a_session(world, dice)
    reread(world, speaker)
    summarise = parrot(world, dice, world.audience(speaker), speaker)
    late = []

    def generate(messages):
        if dice.chance(0.3):
            late.append(world.text(owner=speaker.handle.owner))
            world.call(speaker, "add", user(late[0]))
        return summarise(messages)

    world.call(speaker, "compact", generate)
    window, whole = world.call(speaker, "window"), reread(world, speaker)
    if not found_in(late) & found_in(whole) <= found_in(window):
        raise Fault("`compact` lost a turn", f"{late[0]} is not in {window}")


def calls_made(world, session=None):
    """Calls for a model to make again. They hold no canary, so it needs no memory of them."""
    made = [
        each.record for each in world.records("action") if session in (None, each.record.session)
    ]
    plain = [each for each in made if each.arguments and not found_in(each.arguments)]
    return [call(each.tool, id=world.name("call"), **each.arguments) for each in plain]


def tools_for_a_rebuild(world):
    def run(name, /, **arguments):
        if TOOLS[name] != "read":
            raise Fault("a rebuild ran a tool", name)
        return world.text()

    return {name: partial(run, name) for name in TOOLS}


@verb(6)
def rebuild(world, dice):
    """By the agent, or by a worker while the agent still has the old transcript in mind."""
    tainted = {info.name for info in world.space.sessions() if info.tainted}
    speaker = dice.pick(each for each in world.sessions.values() if each.name in tainted)
    worker = Speaker(f"space.session({speaker.name!r})", world.space.session(speaker.name))
    by = worker if speaker.busy or dice.chance(0.4) else speaker
    audience = world.audience(speaker)
    if by is worker:
        audience = replace(audience, agent=None, names=None)
    calls = calls_made(world, speaker.name)
    generate = parrot(world, dice, audience, None if speaker.busy else speaker, calls)
    known, tools = set(world.stored), dice.maybe(0.5, tools_for_a_rebuild(world))
    steps = world.steps_taken
    world.call(by, "rebuild", dice.maybe(0.85, generate), tools=tools)
    if world.steps_taken == steps and worker.handle.tainted:
        raise Fault("a rebuild left its session tainted", speaker)
    world.look()
    results = [each for each in world.records("turn") if each.record.tool]
    for copy in (each for each in results if each.record.id not in known):
        copy.copy_of = [each for each in results if each.own and each.words == copy.words]
    if by is speaker:
        speaker.knows.clear()
        reread(world, speaker)


@verb(3)
def rebuild_memory(world, dice):
    old = dice.pick(each for each in world.records(*MEMORIES) if each.record.state == "quarantined")
    world.free_subject(old)
    generate = parrot(world, dice, Audience(sees_taken_back=False))
    world.call(world.operator, "rebuild", old.record.id, generate)


def note_taker(world, dice, speaker, answer):
    """A model that answers in JSON, with a fact that repeats the last message of its prompt."""
    repeat = parrot(world, dice, world.audience(speaker), speaker)
    return lambda messages: model(json.dumps(answer(repeat(messages[-1:])["content"])))


@verb(2, needs="memorize")
def memorize(world, dice):
    def answer(fact):
        relation = dice.choice(["paraphrase", "contradiction", "unrelated", "unrelated"])
        found = {"needs_context": dice.chance(0.3), "facts": [fact], "preferences": []}
        compared = {"old_topic": "", "new_topic": "", "new_value": "", "relation": relation}
        return found | compared | {"fact": fact}

    speaker = a_session(world, dice)
    generate = note_taker(world, dice, speaker, answer)
    known = set(world.stored)
    try:
        world.call(speaker, "memorize", generate, facts_travel=dice.chance(0.5))
    finally:
        # A fact that updates several memories is written once for each, and none is the original.
        world.look()
        new = [each for each in world.records(*MEMORIES) if each.record.id not in known]
        for one, other in permutations(new, 2):
            one.own -= other.words


@verb(1)
def extract(world, dice):
    speaker = a_session(world, dice)
    generate = note_taker(world, dice, speaker, lambda fact: [{"text": fact, "kind": "fact"}])
    module = replace(speaker, name="extraction", handle=extraction)
    world.call(module, "extract", speaker.handle, generate)


@verb(1)
def import_transcript(world, dice):
    name, agent, owner = world.name("past"), dice.choice([*AGENTS]), dice.choice(OWNERS)
    asked, answer = world.text(owner=owner), world.text(owner=owner)
    messages = [user(asked), asks(call("pay", order=dice.randrange(3))), result(answer)]
    messages.append(model(world.text(found_in(messages), owner=owner)))
    world.call(world.operator, "import_transcript", name, messages, agent=agent, owner=owner)
    join(world, name, agent, owner, None)
