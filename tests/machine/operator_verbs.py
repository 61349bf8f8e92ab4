"""The operator vouches for records, restricts them, looks them over, and moves the ledger."""

import msgspec
from click.testing import CliRunner

from rescind_services.cli import main
from tests.machine.canaries import Audience, Fault
from tests.machine.cast import AGENTS, OWNERS, SPACE, TASKS, verb
from tests.machine.dice import Skip
from tests.machine.memory_verbs import MEMORIES


def target(world, dice, *kinds):
    """A record that still has its content. Those that others have repeated are the likeliest."""
    whole = [each for each in world.records(*kinds) if not each.record.erased]
    repeated = set().union(*(each.words - each.own for each in whole))
    spread = [each for each in whole if each.own & repeated]
    copies = [each for each in whole if each.copy_of]
    return dice.pick(dice.choice([whole, spread, spread, copies]) or whole)


def is_a_models(stored):
    """Such a turn stands for all before it, so what the operator allows it is not for canaries."""
    return (stored.record.message or {}).get("role") == "assistant"


def note_on(world, stored, dice):
    """A note is erased with its record."""
    if dice.chance(0.3):
        word = world.canary()
        world.canaries[word].home = stored.record.id
        stored.own.add(word)
        return word
    return None


def exempt(world, rule, stored):
    words = stored.words
    marks = {word for word in stored.own & words if word.startswith("K")}
    world.canaries.exempt(rule, words, marks or words)


@verb(4)
def confirm(world, dice):
    withheld = [
        each for each in world.records(*MEMORIES) if each.record.state in ("quarantined", "revoked")
    ]
    stored = (
        dice.pick(withheld) if withheld and dice.chance(0.8) else target(world, dice, *MEMORIES)
    )
    record = world.call(
        world.operator, "confirm", stored.record.id, note=note_on(world, stored, dice)
    )
    world.look()
    if record.id != stored.record.id:
        # Revoking the original, or what it came from, does not reach the copy.
        exempt(world, "taken back", stored)
        world.stored[record.id].copy_of = [stored, *stored.copy_of]
        for each in (stored, *stored.copy_of):
            each.alone = False
    world.sweep()


@verb(2)
def declassify(world, dice):
    stored, readers = target(world, dice), dice.choice([[], [], ["people"], ["trade"]])
    # An agent always reads the transcript of its own session, so it cannot be shut out of that.
    shuts_out = (
        stored.record.session and readers and readers != AGENTS[stored.record.agent]["roles"]
    )
    if is_a_models(stored) or shuts_out:
        raise Skip
    lift = dice.maybe(0.3, {})
    note = note_on(world, stored, dice)
    world.call(
        world.operator, "declassify", stored.record.id, readers=readers, scope=lift, note=note
    )
    if lift is not None:
        exempt(world, "scope", stored)
    others = stored.words - stored.own
    world.canaries.exempt("readers", others, (stored.own & stored.words) or others)
    for canary in world.canaries.among(stored.own):
        canary.readers = [frozenset(readers)] if readers else []
    world.sweep()


@verb(1)
def narrow(world, dice):
    stored, task = target(world, dice), dice.choice(TASKS)
    world.call(world.operator, "narrow", stored.record.id, {"task": task})
    for canary in world.canaries.among(stored.own):
        canary.tasks.append(task)
    world.sweep()


@verb(1)
def suspend(world, dice):
    stored = target(world, dice, *MEMORIES)
    world.call(world.operator, "resume" if stored.record.suspended else "suspend", stored.record.id)


@verb(1)
def inspect(world, dice):
    """Every other way in which the operator can get at content."""
    space = world.space
    sessions = list(space.sessions())
    replies = {
        "search": space.search("note", limit=1000),
        "pending": space.pending(),
        "grants": space.grants(),
        "sessions": sessions,
        "holdings": [space.holdings(owner) for owner in OWNERS],
        "audit_scope": space.audit_scope(),
        "explain": [space.explain(each.record) for each in dice.some(world.records(), 8)],
        "influenced": [space.influenced(each.record) for each in dice.some(world.records(), 2)],
        "turns": [space.session(info.id).turns() for info in sessions],
    }
    for method, reply in replies.items():
        world.check(reply, Audience(), f"`{method}`", but_supplied=False)


def audit(world):
    report = world.space.audit()
    if not report.ok:
        raise Fault(f"the audit's check of {report.violations[0].check} failed", report.violations)


def contents(space):
    pending = space.pending()
    return msgspec.to_builtins([[*space.records()], [*space.sessions()], space.grants(), pending])


def _close(world):
    """Open transactions lose their handles, and would hold up the gate until their leases end."""
    for each in world.transactions:
        try:
            world.call(each, "abort")
        except Skip:
            continue
    before = contents(world.space)
    world.close()
    return before


def _open(world, before):
    world.open()
    if contents(world.space) != before:
        raise Fault(f"`{world.doing[-1]}` changed the contents", world.folder)


@verb(0.5)
def reopen(world, dice):
    world.note("# the ledger is closed and opened again")
    _open(world, _close(world))


@verb(0.5)
def move(world, dice):
    """Export and import, or back up and restore, and go on in the copy."""
    before, old, new = _close(world), world.folder, world.folder.with_name(world.name("ledger"))
    out, back = dice.choice([(["export", "--space", SPACE], ["import"]), (["backup"], ["restore"])])
    if world.shelf is not None:
        out, back = ["backup"], ["restore"]  # An archive of one space needs those that it includes.
    world.note(f"# rescind {out[0]}, and {back[0]} into a new folder")
    for command, folder in ((out, old), (back, new)):
        arguments = [*command, f"{new}.saved", "--ledger", str(folder)]
        env = {"RESCIND_ARCHIVE_KEY": "5e" * 32}
        done = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
        if done.exit_code:
            raise Fault(f"`rescind {command[0]}` failed", done.output)
    world.folder = new
    _open(world, before)
