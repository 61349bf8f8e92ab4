"""A consumer that knows only the published schema keeps an exact copy of which ids are served."""

import json
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import jsonschema
import msgspec
import pytest

import rescind
from rescind_services.gateway.openapi import files

ROOT = Path(__file__).resolve().parents[2]


class Mirror:
    """It is given JSON, and goes by the schema's description."""

    def __init__(self):
        schema = json.loads(files.documents(ROOT)[ROOT / "schema/json/change.schema.json"])
        self._check = jsonschema.Draft202012Validator(schema).validate
        self.live, self.suspended, self.erased, self.tainted = set(), set(), set(), set()
        self.types = set()

    def take(self, text):
        self._check(change := json.loads(text))
        self.types.add(change["type"])
        for ids, adding, removing in [
            (self.live, ("committed", "restored"), ("withheld",)),
            (self.suspended, ("suspended",), ("resumed",)),
            (self.erased, ("erased",), ()),
            (self.tainted, ("session_tainted",), ("session_rebuilt", "cleared", "erased")),
        ]:
            if change["type"] in adding:
                ids.update(change["ids"])
            elif change["type"] in removing:
                ids.difference_update(change["ids"])


class Life:
    """Each public method is one verb, used on something chosen at random."""

    def __init__(self, space, seed):
        self._space, self._random = space, random.Random(seed)
        self._agent = space.agent("clerk")
        self._records, self._repairs, self._chats = [self._agent.remember("first")], [], []

    def _some(self):
        return self._random.choice(self._records[-8:])

    def _write(self, writer, **fields):
        self._records.append(writer.remember(f"note {self._random.randrange(10**6)}", **fields))

    def remember(self):
        self._write(self._agent)

    def derive(self):
        self._write(
            self._agent, parents=[self._some()], kind=self._random.choice(["belief", "summary"])
        )

    def supersede(self):
        self._write(self._agent, subject="s", attribute="a", value=self._random.randrange(3))

    def converse(self):
        self._chats.append(chat := self._agent.session(f"chat {len(self._chats)}"))
        chat.get(self._some())
        chat.add({"role": "user", "content": "Parcels go to the north depot"})
        self._records.append(chat.remember("Parcels go to the north depot"))

    def transact(self):
        transaction = self._agent.transaction()
        self._write(transaction)
        self._random.choice([transaction.commit, transaction.abort])()

    def revoke(self):
        self._repairs.append(self._space.revoke(self._some()))

    def quarantine(self):
        self._repairs.append(self._space.quarantine(self._some()))

    def erase(self):
        self._space.erase(self._some(), heal=self._random.choice([None, "supported"]))

    def suspend(self):
        self._space.suspend(self._some())

    def resume(self):
        for record in self._records:
            if (now := self._space.get(record)).suspended and not now.erased:
                self._space.resume(record)

    def confirm(self):
        self._records.append(self._space.confirm(self._some()))

    def restrict(self):
        # In a slot, that would leave one value for the clerk and another for everybody else.
        unslotted = [record for record in self._records if not record.subject]
        self._space.declassify(unslotted[-1], readers=["clerk"])

    def heal(self):
        self._space.heal()

    def undo(self):
        if self._repairs:
            self._space.undo(self._repairs.pop())

    def correct(self):
        self._space.correct(self._some(), "the right one")

    def rebuild(self):
        for chat in self._chats[-3:]:
            if chat.tainted:
                chat.rebuild(None)


VERBS = [name for name in vars(Life) if not name.startswith("_")]
REFUSALS = (rescind.Invalid, rescind.NotFound, rescind.Rejected, rescind.Blocked)


def live(ledger, space, seed, mirror):
    """Compares after every step."""
    life, done = Life(space, seed), Counter()
    feed = ledger.subscribe("changes", spaces=[space.name], timeout=0)
    draw = random.Random(seed)
    deck = [*VERBS, "derive", "derive", "supersede", "supersede", "converse", "remember"]
    for verb in (verb for _ in range(5) for verb in draw.sample(deck, len(deck))):
        with suppress(*REFUSALS):
            getattr(life, verb)()
            done[verb] += 1
        for change in feed:
            mirror.take(msgspec.json.encode(change))
        served = {record.id for record in space.agent("clerk").records()}
        assert mirror.live - mirror.suspended == served, verb
    assert done.keys() == set(VERBS)


@pytest.mark.parametrize("seed", [1])
def test_the_copy_is_exact_after_every_verb(ledger, space, seed):
    live(ledger, space, seed, mirror := Mirror())
    records = list(space.records())
    assert {r.id for r in records if r.erased} == mirror.erased & {r.id for r in records} != set()
    assert mirror.tainted == {session.id for session in space.pending().sessions}
    assert {"cleared", "restored", "resumed", "access_changed"} <= mirror.types


@pytest.mark.parametrize("address", ["embedded"], indirect=True)
@pytest.mark.parametrize("unheard", ["restored", "suspended", "withheld"])
def test_a_topic_that_left_something_out_would_be_caught(ledger, space, unheard):
    class Deaf(Mirror):
        def take(self, text):
            if json.loads(text)["type"] != unheard:
                super().take(text)

    with pytest.raises(AssertionError, match="Extra items"):
        live(ledger, space, 1, Deaf())
