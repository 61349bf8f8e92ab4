"""Agents pass on what they know, by a stamp or inside a tool."""

import rescind
from tests.chats import model, user
from tests.machine.cast import verb
from tests.machine.memory_verbs import recalled
from tests.machine.session_verbs import a_session


def two_sessions(world, dice):
    sender = a_session(world, dice)
    others = world.idle(world.sessions.values())
    return sender, dice.pick(each for each in others if each is not sender)


def hand_over(world, dice, sender, receiver):
    text = world.text(*recalled(sender, dice), owner=sender.handle.owner)
    world.learn(receiver, world.call(receiver, "add", user(text)))


@verb(4, needs="stamp")
def tell(world, dice):
    sender, receiver = two_sessions(world, dice)
    with rescind.received(world.call(sender, "stamp")):
        hand_over(world, dice, sender, receiver)


@verb(4, needs="stamp")
def delegate(world, dice):
    sender, helper = two_sessions(world, dice)
    attempt = world.call(sender, "attempt", "look")
    try:
        with attempt.running():
            hand_over(world, dice, sender, helper)
            text = world.text(*recalled(helper, dice), owner=helper.handle.owner)
            world.learn(helper, world.call(helper, "add", model(text)))
    except BaseException as error:
        attempt.raised(error)
        raise
    world.learn(sender, attempt.returned(text))
