"""A seeded stream of calls, among them short plots that chance alone would seldom play out."""

from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import rescind
from rescind_schema import limits
from rescind_streams.upkeep import Upkeep
from tests.chats import asks, call, model, user
from tests.verification.calls import Calls

#: What a ledger may answer to a call that makes no sense in the state that it meets.
REFUSALS = (
    rescind.Rejected,
    rescind.Blocked,
    rescind.NotFound,
    rescind.Invalid,
    rescind.Forbidden,
    rescind.InDoubt,
    rescind.ActionFailed,
)
# fmt: off
_WEIGHTS = {
    "remember": 16, "observe": 4, "batch": 2, "read": 10, "begin": 2, "end": 4, "talk": 8,
    "open_session": 2, "call": 4, "act": 10, "revoke": 3, "erase": 1, "confirm": 3, "amend": 4,
    "grant": 4, "rebuild": 3, "attend": 2, "wait": 1, "correct": 2, "heal": 3, "undo": 2,
    "policy": 1, "expose": 2, "replay": 1, "repeat": 1, "reissue": 1,
    "pry": 1, "mix": 1, "outdate": 1, "refund": 2, "approve": 1, "time_out": 1,
    "delegate": 2, "release": 1, "age": 1,
}
# fmt: on
#: The weight of a move that a workload is asked to dwell on.
_OFTEN = 20


class Clock:
    def __init__(self):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)

    def __call__(self):
        return round(self.now.timestamp() * 1e6)


class Workload(Calls):
    def __init__(self, space, seed, clock, often=()):
        super().__init__(space, seed, clock)
        weights = _WEIGHTS | dict.fromkeys(often, _OFTEN)
        self._moves = [getattr(self, move) for move, n in weights.items() for _ in range(n)]

    def step(self):
        with suppress(*REFUSALS):
            self.random.choice(self._moves)()

    @contextmanager
    def overlapping(self, most=100):
        """Repairs go two edges at a time, and other steps of the workload come in between.

        There is a `most`, since those steps can make work faster than such a repair does it.
        """
        finish, depth, left = Upkeep.finish, [], iter(range(most, 0, -1))

        def finish_later(upkeep):
            while len(depth) < 2 and self._chance(0.6) and next(left, 0):
                depth.append(upkeep)
                try:
                    self.step()
                finally:
                    depth.pop()
            finish(upkeep)

        with patch.object(limits, "STEP_EDGES", 2), patch.object(Upkeep, "finish", finish_later):
            yield

    def expose(self):
        """A session reads a fact, and goes on to write what repeats it and what does not."""
        agent, said = self.agents[0], f"Kim likes {self._name('tea')}"
        chat, fact = agent.session(self._name("chat")), agent.remember(self._name("code"))
        chat.get(fact)
        chat.add(user(said))
        chat.add(model("Noted"))
        innocent = chat.remember(f"{said}.")
        later = agent.session(self._name("chat"))
        later.get(innocent)
        written = [
            innocent,
            chat.remember(f"{said}, on most days of the week. {fact.text.split()[1]}"),
            chat.remember(f"{said}!", kind="summary", parents=[fact]),
            chat.remember(self._name("unsaid")),
            later.add(model("Good")),
            later.remember(self._name("note"), parents=[innocent]),
        ]
        self.actions.append(later.act("pay", {"name": self._name("act")}, run=self._run).id)
        self.records += [record.id for record in written]
        self.chats += [chat, later]
        last = agent.session(self._name("chat"))
        last.get(written[3])
        self.records += [last.add(model("Good")).id, last.remember(self._name("note")).id]
        if self._chance(0.3):
            receipt = self.space.erase(fact)
            settle = [self.space.release, lambda each: self.space.erase(in_doubt=each), repr]
            self.random.choice(settle)(receipt)
            return
        self._repaired(self.space.revoke(fact))
        self.random.choice([self.heal, self.heal, self.undo, self.release, self.wait])()

    def annotate(self):
        """An application puts notes into a history and adds to a prompt. Only if asked for."""
        for chat in self._chat():
            code = self._name("spare door key")
            self.records.append(chat.add(user(code)).id)
            history = [turn.message or user("") for turn in chat.turns()]
            said = [code.split()[-1], "Keys to the door", self._name("note")]
            at = self.random.randrange(len(history) + 1)
            if self._chance(0.3):
                history.append(user(self._name("question")))
                chat.revise(history)
                history[at := len(history) - 1] = user(f"{history[-1]['content']} {said[0]}")
            else:
                history.insert(at, user(self.random.choice(said)))
            self.records.append(chat.revise(history, notes=[at])[at])
            if self._chance(0.3):
                self._repaired(self.space.revoke(self.records[-2]))
            elif self._chance(0.2):
                self.repairs.append(self.space.erase(self.records[-2]).id)

    def release(self):
        if self.repairs:
            with self._giving_back():
                self.space.release(self.random.choice(self.repairs))

    def age(self):
        """Turns have a shorter life than the rest, and one source's records are kept for ever."""
        day, source = 86_400, self.agents[1].name
        self.space.policy(
            retention_seconds=self.random.choice([0, 6 * day]),
            retention_by_kind={"turn": 3 * day},
            retention_by_source={source: 0},
        )
        self.clock.now += timedelta(days=2)

    def replay(self):
        """A rebuild copies a tool's result, and then one of the two is taken back."""
        agent, name = self.agents[0], self._name("call")
        chat, wrong = agent.session(self._name("chat")), agent.remember(self._name("note"))
        asked = call("look", id=name, name=name)
        chat.add(user("Look it up"))
        chat.get(wrong)
        chat.add(asks(asked))
        first = chat.call(asked, run=self._run)
        self.space.revoke(wrong)
        chat.rebuild(lambda messages: asks(asked))
        self.records += [first.id, chat.turns()[-1].id]
        self._take_back(self.random.choice(self.records[-2:]))

    def repeat(self):
        """A deed loses its grounds, and is asked for again on new ones."""
        agent, arguments = self.agents[0], {"order": self._name("order")}
        for last in (False, True):
            owed = agent.remember(self._name("note"))
            self.actions.append(agent.act("pay", arguments, basis=owed, run=lambda order: 1).id)
            if not last:
                self._take_back(owed)

    def reissue(self):
        """A summary is confirmed after its source has gone, which copies it."""
        agent = self.agents[0]
        seen = agent.observe(self._name("note"), readers=["finance"])
        summary = agent.remember(self._name("note"), kind="summary", parents=[seen])
        self.space.revoke(seen)
        self.records += [summary.id, self.space.confirm(summary).id]
        self._take_back(self.random.choice(self.records[-2:]))

    def pry(self):
        """An outsider guesses at a restricted value, and asks for what is not meant for it."""
        slot = {"subject": self._name("person"), "attribute": "band"}
        secret = self.agents[0].remember(self._name("note"), value=4, readers=["finance"], **slot)
        self.records.append(secret.id)
        guest = self.agents[2].session(self._name("chat"))
        guest.remember_many([{"text": "a guess", "value": 4, **slot}], partial=True)
        elsewhere = self.agents[0].remember(self._name("note"), scope={"task": "sales"})
        guest.get(self.random.choice([secret, elsewhere]))

    def mix(self):
        agent = self.agents[0]
        both = [agent.remember(self._name("note"), owner=owner) for owner in "xy"]
        self._keep(agent.remember, text=self._name("note"), parents=both)

    def outdate(self):
        """A fee changes after a session has read it, and has written a tip that may repeat it."""
        agent, fee = self.agents[0], self._name("fee")
        slot = {"subject": self._name("pass"), "attribute": "fee"}
        old, chat = agent.remember(fee, **slot), agent.session(self._name("chat"))
        chat.get(old)
        tip = chat.remember(self.random.choice([f"Charge the {fee}", self._name("tip")]))
        agent.remember(self._name("fee"), **slot)
        self.records += [old.id, tip.id]
        self._try(self.random.choice([old, tip, tip]), "pay", amount=fee.split()[1])

    def refund(self):
        """A card's number reaches a session in some way, and the model refunds to that card."""
        agent, card = self.agents[0], self._name("card").split()[1]
        chat = agent.session(self._name("chat"))

        def result(tool, **arguments):
            return chat.call(call(tool, id=self._name("call"), **arguments), run=lambda **_: card)

        way = self.random.randrange(7)
        if way < 2:
            chat.add((user, model)[way](f"The card is {card}"))
        elif way == 2:
            result("order", number=card)
        elif way < 6:
            result(("order", "page", "look")[way - 3])
        if self._chance(0.4):
            retold = chat.remember(f"Refunds go to {card}")
            chat = agent.session(self._name("chat"))
            chat.get(retold)
        for usd in (40, 30):
            run = self.random.choice([None, lambda **_: "paid"])
            self.actions.append(chat.act("refund", {"card": card, "usd": usd}, run=run).id)

    def approve(self):
        """A call waits for a person, and is then made again: as it was, changed, late or twice."""
        chat = self.agents[0].session(self._name("chat"))
        arguments = {"to": self._name("payee"), "usd": self.random.choice([20, 900, 900, "900"])}
        with suppress(rescind.Blocked):
            chat.act("send", arguments, run=lambda **_: "sent")
        for request in self.space.pending().approvals[-1:]:
            (self.space.approve if self._chance(0.7) else self.space.deny)(request, by="dana")
        if self._chance(0.3):
            self.clock.now += timedelta(days=2)
        for caller in (self.agents[0].session(self._name("chat")), chat, chat):
            with suppress(rescind.Blocked):
                caller.act("send", arguments, run=lambda **_: "sent")

    def time_out(self):
        agent, arguments = self.agents[0], {"order": self._name("order")}
        owed = agent.remember(self._name("note"))
        for _ in range(2):
            self.actions.append(agent.act("pay", arguments, basis=owed).id)

    def delegate(self):
        """A session hands a card's number on, by a stamp or in a tool, and the helper refunds."""
        card = self._name("card").split()[1]
        boss, helper = (agent.session(self._name("chat")) for agent in self.agents[:2])
        self.records.append(boss.get(self.agents[0].remember(self._name("note"))).id)
        boss.add(self.random.choice([user, model])(f"The card is {card}"))

        def work():
            self.records.append(helper.add(user(f"Refund to {card}")).id)
            return helper.add(model("Done")).text

        if self._chance(0.5):
            with rescind.received(boss.stamp()):
                work()
        else:
            self.records.append(boss.call(call("look", id=self._name("call")), run=work).id)
        self.chats += [boss, helper]
        self.actions.append(helper.act("refund", {"card": card, "usd": 9}, run=lambda **_: 1).id)

    def _take_back(self, record):
        self.random.choice([self.space.revoke, self.space.erase])(record)
