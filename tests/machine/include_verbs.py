"""A library that the world's space includes, whose documents change and are taken back."""

import rescind
from tests.machine.canaries import Fault, found_in
from tests.machine.cast import verb
from tests.machine.memory_verbs import anyone, viewpoint
from tests.machine.repair_verbs import given_back

LIBRARY = "library"


def library(world):
    """It is opened as the agents open the ledger, which may be apart from the operator."""
    space = world.ledgers[-1].space(LIBRARY)
    if world.shelf is None:
        world.shelf = {}
        space.trust("library", 0.95)
        world.space.include(LIBRARY)
    return space


def changed(world, line):
    world.note(f"library.{line}")
    world.written()


def a_passage(world, dice):
    """One of any version, and its canaries."""
    space = library(world)
    passage = dice.pick(record for record in space.records() if not record.erased)
    return space, passage, world.canaries.among(found_in(passage))


@verb(4, needs="include")
def publish(world, dice):
    """Write a document, or one of its paragraphs anew, and have somebody look it up."""
    space, name = library(world), dice.choice(["open", "open", "people"])
    readers = () if name == "open" else (name,)
    paragraphs = world.shelf.setdefault(name, ["", "", ""])
    word = world.canary(readers=readers)
    paragraphs[dice.randrange(3)] = f"note {word}."
    document = rescind.Document(text="\n\n".join(paragraphs), readers=readers)
    space.sync("library", {name: document}, keep=world.shelf)
    changed(world, f"sync({name!r}, {paragraphs})")
    speaker = anyone(world, dice)
    world.learn(
        speaker, world.call(speaker, "recall", word, reading=True, **viewpoint(speaker, dice))
    )


@verb(3, needs="include")
def retract(world, dice):
    space, passage, canaries = a_passage(world, dice)
    repair = space.revoke(passage)
    changed(world, f"revoke({passage.id!r})")
    for canary in canaries:
        canary.taken_back.add(repair.id)
    for there in space.reached(repair).values():
        world.listed.update(there.irreversible)
    given_back(world)
    if dice.chance(0.4):
        space.undo(repair)
        changed(world, f"undo({repair.id!r})")
        for canary in canaries:
            canary.taken_back.discard(repair.id)
        given_back(world)


@verb(1, needs="include")
def shred(world, dice):
    space, passage, canaries = a_passage(world, dice)
    receipt = space.erase(passage)
    changed(world, f"erase({passage.id!r})")
    for canary in canaries:
        canary.erased = "the library"
    for there in space.reached(receipt).values():
        world.listed.update(there.irreversible)
    given_back(world)
    if not (report := space.audit()):
        raise Fault("the library fails its audit", report.violations)


@verb(1, needs="include")
def exclude_for_a_while(world, dice):
    library(world)
    world.call(world.operator, "exclude", LIBRARY)
    if served := [r for r in world.agents["hr"].handle.recall("note", limit=100) if r.space]:
        raise Fault("served after `exclude`", served)
    world.call(world.operator, "include", LIBRARY)
