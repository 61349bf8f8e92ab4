"""Actions: through the gate, to a tool that counts its runs, and what follows."""

import asyncio
import json
from contextlib import closing, suppress
from dataclasses import replace

import rescind
from tests.chats import asks, call, result, user
from tests.machine.canaries import Audience, Fault, image_of, repeatable
from tests.machine.cast import OWNERS, TOOLS, verb
from tests.machine.dice import Skip
from tests.machine.memory_verbs import citations, keyed, read_something, recalled, some_key
from tests.machine.session_verbs import a_session


class Timeout(Exception):
    """A tool's failure that does not tell whether the deed was done."""


class Deed:
    """One call of a tool, with all that it rests on."""

    def __init__(self, world, dice, speaker):
        self.world, self.dice, self.speaker = world, dice, speaker
        self.tool, order = dice.choice([*TOOLS, "pay"]), dice.randrange(3)
        self.basis = citations(world, speaker, dice, 0.3 if speaker.session else 1)
        self.arguments = {"order": order}
        if dice.chance(0.3):
            self.arguments["memo"] = world.text(*recalled(speaker, dice))
        self.key = dice.choice(
            [None, None, world.name("key"), f"{self.tool}-{order}", world.reused]
        )
        #: What names this deed, so that it may run only once.
        self.names = [self.key] if self.key else []
        self.returned, self.ran = None, False
        self.__name__ = "tool"

    def __call__(self, **arguments):
        world, dice, speaker = self.world, self.dice, self.speaker
        self.ran = True
        for name in self.names:
            world.runs[name] += 1
            if world.runs[name] > 1:
                raise Fault("a deed ran twice", f"{name} is {self.tool}({arguments})")
        if self.tool == "pay":
            self._check_gate(arguments)
        ending = dice.choice([*["return"] * 8, "fail", "time out"])
        found = []
        if speaker.session and dice.chance(0.5):
            with suppress(Skip):
                found = read_something(world, speaker, dice)
        world.meanwhile(dice, speaker)
        found = found if isinstance(found, list) else [found]
        echoed = [repeatable(arguments)] if dice.chance(0.3) else []
        self.returned = world.text(*map(repeatable, found), *echoed)
        world.note(f"# the tool is to {ending} with {self.returned!r}")
        if ending == "fail":
            world.runs.subtract(self.names)  # It had no effect.
            raise rescind.ActionFailed(self.returned)
        if ending == "time out":
            if TOOLS[self.tool] == "read":
                world.runs.subtract(self.names)
            raise Timeout(self.returned)
        return [self.returned, image_of(self.returned)] if dice.chance(0.1) else self.returned

    def _check_gate(self, arguments):
        world = self.world
        grounds = [*self.basis.values(), *(self.speaker.knows or ())]
        texts = [" ".join(sorted(words)) for words in grounds]
        world.check(texts, Audience(sees_taken_back=False), "the gate", but_supplied=False)
        for action in sorted(world.listed):
            if world.deeds.get(action) == (self.tool, arguments):
                raise Fault("a listed deed ran again", f"{action} is {self.tool}({arguments})")

    def options(self):
        return {"basis": list(self.basis) or None, "key": self.key, "run": self}


def actor(world, dice):
    return dice.pick(world.idle(dice.choice([world.agents, world.sessions]).values()))


def learn_result(world, speaker, action):
    """The result of an action whose own basis was taken back is outside the ledger."""
    if action.state == "raw":
        world.learn(speaker, {"result": action.result})


@verb(8)
def act(world, dice):
    deed = Deed(world, dice, speaker := actor(world, dice))
    owner = None if speaker.session else dice.choice([None, *OWNERS])
    with suppress(Timeout):
        action = keyed(
            world, speaker, "act", deed.tool, deed.arguments, owner=owner, **deed.options()
        )
        if action.tool != deed.tool or action.arguments not in (None, deed.arguments):
            raise Fault("`act` answered for another request", action)
        learn_result(world, speaker, action)


@verb(8)
def call_tool(world, dice):
    deed = Deed(world, dice, speaker := a_session(world, dice))
    request = call(deed.tool, id=world.name("call"), **deed.arguments)
    if dice.chance(0.3):
        request = {
            "type": "tool_use",
            "id": request["id"],
            "name": deed.tool,
            "input": deed.arguments,
        }
    elif dice.chance(0.8):
        said = asks(request) | {"content": world.text(*recalled(speaker, dice))}
        world.learn(speaker, world.call(speaker, "add", said))
    deed.names.append(request["id"])
    steps = world.steps_taken
    for _ in range(dice.choice([1, 1, 2])):
        with suppress(Timeout):
            turn = world.call(speaker, "call", request, **deed.options())
            if (
                turn.message
                and request["id"] not in json.dumps(turn.message)
                and not _same(world, turn, deed)
            ):
                raise Fault("`call` answered for another request", turn)
            world.learn(speaker, [turn.message])
        if world.steps_taken > steps:
            break  # The call may have left the transcript, and would then be a new one.


def _same(world, turn, deed):
    world.look()
    return any(world.deeds.get(each) == (deed.tool, deed.arguments) for each in turn.parents)


@verb(2)
def act_by_hand(world, dice):
    """Pass the gate, do the deed, and settle it."""
    deed = Deed(world, dice, speaker := actor(world, dice))
    action = world.call(speaker, "act", deed.tool, deed.arguments, basis=list(deed.basis) or None)
    deed.names = []
    with suppress(Timeout, rescind.ActionFailed):
        settled = world.call(speaker, "settle", action.id, result=deed(**deed.arguments))
        learn_result(world, speaker, settled)


@verb(3, needs="attempt")
def call_as_a_framework(world, dice):
    """The gate alone. The framework runs the tool, and adds the call and its result afterwards."""
    deed = Deed(world, dice, speaker := a_session(world, dice))
    request = call(deed.tool, id=world.name("call"), **deed.arguments)
    attempt = world.call(
        speaker, "attempt", deed.tool, deed.arguments, basis=list(deed.basis) or None
    )
    deed.names = []
    world.look()
    with suppress(Timeout, rescind.ActionFailed):
        returned = deed(**deed.arguments)
        world.call(replace(speaker, name="attempt", handle=attempt), "returned", returned)
        turns = [asks(request), result(str(returned), id=request["id"])]
        world.learn(
            speaker, world.call(speaker, "add_many", turns, gated={request["id"]: attempt.action})
        )


@verb(3)
def call_without_the_gate(world, dice):
    """Two calls in one turn, whose results come back in one turn with a word from the user."""
    speaker = a_session(world, dice)
    uses = [
        {"type": "tool_use", "id": world.name("call"), "name": tool, "input": {"order": 9}}
        for tool in ("look", dice.choice([*TOOLS]))
    ]
    world.call(speaker, "add", {"role": "assistant", "content": uses})
    found = []
    with suppress(Skip):
        found = dice.chance(0.5) and read_something(world, speaker, dice)
    texts = [world.text(repeatable(found)), world.text()]
    results = [
        {"type": "tool_result", "tool_use_id": use["id"], "content": text}
        for use, text in zip(uses, texts, strict=True)
    ]
    aside = [{"type": "text", "text": world.text()}] * dice.chance(0.3)
    world.learn(speaker, world.call(speaker, "add", user([*results, *aside])))
    world.look()
    for canary in world.canaries.among(repeatable(aside)):
        # A rebuild keeps the user's words without the results, and so without their restrictions.
        canary.readers, canary.owner = [], speaker.handle.owner


@verb(1)
def act_without_awaiting(world, dice):
    speaker, pending = actor(world, dice), asyncio.sleep(0)
    with closing(pending), suppress(Skip):
        action = world.call(speaker, "act", "hold", run=lambda: pending)
        if action.outcome == "done":
            raise Fault("a deed that never ran is done", action)


@verb(1)
def grant(world, dice):
    wanted = {"by": world.canary(), "owner": dice.choice([None, *OWNERS])}
    wanted["arguments"] = dice.maybe(0.5, {"order": dice.randrange(3)})
    given = keyed(world, world.operator, "grant", "pay", **wanted, key=some_key(world, dice))
    if given.by and any(getattr(given, name) != value for name, value in wanted.items()):
        raise Fault("`grant` answered for another request", given)
    canary = world.canaries[wanted["by"]]
    canary.home, canary.owner = given.id, wanted["owner"]


@verb(1, needs="approve")
def guard_payments(world, dice):
    rules = {"identity": ["order"], "approve_when": dice.maybe(0.7, {"order": {"$gt": 0}})}
    world.call(world.operator, "tool", "pay", **rules, grounded=dice.maybe(0.3, ["memo"]))


@verb(3, needs="approve")
def decide(world, dice):
    """Approve or deny a call that waits. The request holds its arguments, and so their canaries."""
    if not (waiting := world.call(world.operator, "pending").approvals):
        guard_payments(world, dice)
        raise Skip
    world.call(world.operator, dice.choice(["approve", "deny"]), dice.choice(waiting), by="dana")


@verb(3)
def review(world, dice):
    """Deal with an action that waits for the operator."""
    pending, operator = world.call(world.operator, "pending"), world.operator
    waiting = [*pending.in_doubt, *pending.compensations, *pending.irreversible]
    action = dice.pick(world.stored[each.id] for each in waiting).record

    def undo(**arguments):
        world.runs[f"undo {action.id}"] += 1
        if world.runs[f"undo {action.id}"] > 1:
            raise Fault("a deed was undone twice", action.id)

    if action.outcome == "in_doubt":
        outcome = dice.choice(["done", "done", "failed"])
        world.call(operator, "settle", action.id, outcome, result=world.text())
        if outcome == "done":
            return
        world.runs.clear()
    elif dice.chance(0.5):
        world.call(operator, "acknowledge", action.id)
    else:
        world.call(operator, "compensate", action.id, run=undo)
        world.call(operator, "compensate", action.id, run=undo)
    world.listed.discard(action.id)
