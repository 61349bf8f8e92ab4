"""Every kind of call, with seeded arguments: most of them sensible, and some not."""

import random
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import rescind
from tests.chats import asks, call, model, user

_TOOLS = ("pay", "pay", "wire", "hold", "look")
_LEVELS = ("exact", "supported", "unrelated")
_OWNERS = (None, None, None, "x", "y")
_TASKS = ("sales", "audit")


class Calls:
    def __init__(self, space, seed, clock):
        self.space, self.random, self.clock = space, random.Random(seed), clock
        #: Ids of what was written, and of what a revocation or an erasure that returned reported.
        self.records, self.actions, self.gone = [], [], set()
        self.chats, self.open, self.runs, self.made = [], [], Counter(), 0
        #: The ids of repairs, and the texts that were lately read or said.
        self.repairs, self.heard = [], ["nothing"]
        self._healings = 0
        for source, trust in {"bank": 0.95, "teller": 0.95, "rumour": 0.2}.items():
            space.trust(source, trust)
        space.tool("wire", needs_grant=True)
        space.tool("hold", effect="reversible")
        for tool, trust in {"look": 0.5, "order": 0.95, "page": 0.0}.items():
            space.tool(tool, effect="read")
            space.trust(tool, trust)
        space.tool("refund", grounded=["card"], identity=["card"])
        space.tool("send", approve_when={"usd": {"$gt": 500}})
        self.agents = [
            space.agent("teller", roles=["finance"], sources=["bank"]),
            space.agent("clerk", roles=["finance"], isolation="raw"),
            space.agent("guest"),
        ]

    def remember(self):
        self._keep(self._writer().remember, **self._memory())

    def observe(self):
        about = self._memory()
        fields = ("text", "parents", "owner", "readers", "source")
        self._keep(self._writer().observe, **{name: about.get(name) for name in fields})

    def batch(self):
        memories = [self._memory() for _ in range(3)]
        written = self._writer().remember_many(memories, partial=self._chance(0.5))
        self.records += [record.id for record in written]

    def read(self):
        reader, gone = self._writer(), set(self.gone)
        subject = self.random.choice("ab")
        found = self.random.choice(
            [
                lambda: reader.recall("note", limit=2),
                lambda: [reader.get(record) for record in self._some(1)],
                lambda: filter(None, [reader.belief(subject, "is")]),
                lambda: reader.history(subject, "is")[-2:],
            ]
        )()
        found = list(found)
        self.heard += [record.text[:40] for record in found]
        # A healing that began meanwhile has emptied `self.gone`.
        served = gone.intersection(self.gone, (record.id for record in found))
        assert not served, f"{served} was served after its revocation had returned"

    def begin(self):
        speaker = self.random.choice([*self.agents, *self.chats[-2:]])
        self.open.append(speaker.transaction(partial=self._chance(0.3), lease=90))

    def end(self):
        if self.open:
            if self._chance(0.2):
                self.random.choice(self.open).validate()
            else:
                transaction = self.open.pop(self.random.randrange(len(self.open)))
                (transaction.abort if self._chance(0.25) else transaction.commit)()

    def open_session(self):
        agent, context = self.random.choice(self.agents), {"task": self.random.choice(_TASKS)}
        owner = self.random.choice(_OWNERS)
        self.chats.append(agent.session(self._name("chat"), owner=owner, context=context))

    def talk(self):
        for chat in self._chat():
            say = self.random.choice([user, model])
            self.heard.append(self._name("note"))
            self._keep(chat.add, message=say(self.heard[-1]))

    def call(self):
        for chat in self._chat():
            name = self._name("call")
            asked = call(self.random.choice(_TOOLS), id=name, name=name)
            chat.add(asks(asked))
            for _ in range(2):
                turn = chat.call(asked, run=self._tool(chat))
            self.records.append(turn.id)
            self.actions += turn.parents[:1]

    def act(self):
        actor = self.random.choice([*self.agents, *self.chats[-2:]])
        in_session = isinstance(actor, rescind.Session)
        name = self._name("act")
        options = {
            "basis": None
            if in_session and self._chance(0.5)
            else self._some(1 + self._chance(0.3)),
            "context": None if in_session else {"task": self.random.choice(_TASKS)},
            "run": self._tool(actor) if self._chance(0.9) else None,
        }
        tool = self.random.choice(_TOOLS)
        for _ in range(2):
            action = actor.act(tool, {"name": name}, key=name, **options)
            self.actions.append(action.id)

    def revoke(self):
        if self._chance(0.15):
            repair = self.space.quarantine(self._some(1))
        else:
            repair = self.space.revoke(self._some(1), restore=self._chance(0.8), note="a note")
        self._repaired(repair)

    def correct(self):
        for record in self._some(1):
            repair = self.space.correct(
                record, self._name("note"), value=self.random.choice([1, 4])
            )
            self.records.append(repair.correction)
            self._repaired(repair)

    def heal(self):
        """Without a model, or with one that rebuilds or that judges at random."""
        repair = self.random.choice([None, *self.repairs[-2:]])
        models = self.random.choice(
            [{}, {}, {"generate": self._generate}, {"judge": self._judge}, {"dry_run": True}]
        )
        with self._giving_back():
            self.space.heal(repair, clear=self.random.choice(_LEVELS), **models)

    def undo(self):
        with self._giving_back():
            for repair in self.random.sample(self.repairs[-3:], min(1, len(self.repairs))):
                self.space.undo(repair, note="a mistake")

    def policy(self):
        self.space.policy(
            heal=self.random.choice([*_LEVELS, "off", "off", "off"]),
            gate="shadow" if self._chance(0.15) else "enforce",
            strict=self._chance(0.2),
            approval_seconds=50,
        )

    def erase(self):
        what = {"owner": "y"} if self._chance(0.2) else {"records": self._some(1)}
        heal = self.random.choice([*_LEVELS, None, None, None])
        receipt = self.space.erase(**what, keep=self._some(self._chance(0.2)), heal=heal)
        self.gone.update(receipt.erased, receipt.kept)

    def confirm(self):
        for record in self._some(1):
            self._keep(self.space.confirm, record=record)

    def amend(self):
        space = self.space
        for record in self._some(1):
            self.random.choice(
                [
                    lambda r: space.declassify(r, readers=[], scope={}),
                    lambda r: space.declassify(r, readers=["guest", "teller"]),
                    lambda r: space.narrow(r, {"task": "sales"}),
                    space.suspend,
                    space.resume,
                ]
            )(record)
            self._try(record, "pay")

    def grant(self):
        terms = self.random.choice(
            [
                {},
                {},
                {"agent": "teller"},
                {"owner": "x"},
                {"arguments": {"name": "another"}},
                {"arguments": {"usd": {"$lte": 500}}},
                {"expires": self.clock.now + timedelta(seconds=30)},
            ]
        )
        tool = self.random.choice(["pay", "wire"])
        grant = self.space.grant(tool, by="dana", uses=2, **terms)
        if self._chance(0.3):
            self.space.revoke(grant)
        if "expires" in terms:
            self.wait()
        basis = self.agents[2].remember(self._name("note"))
        for _ in range(self.random.choice([0, 1, 3])):
            self._try(basis, tool, self.agents[2])

    def rebuild(self):
        for chat in self._chat():
            chat.rebuild(self._generate)

    def attend(self):
        pending = self.space.pending()
        for action in pending.in_doubt[:1]:
            self.space.settle(action, self.random.choice(["done", "failed"]))
        for action in pending.compensations[:1]:
            self.space.compensate(action, run=lambda **_: None)
        for action in pending.irreversible[:1]:
            self.space.acknowledge(action)
        for record in pending.quarantined[-2:]:
            if record.kind == "summary":
                self.space.rebuild(record, lambda messages: model("note anew"))

    def wait(self):
        self.clock.now += timedelta(seconds=60)

    def _repaired(self, repair):
        self.repairs += filter(None, [repair.id])
        if not self._healings:
            self.gone.update(repair.revoked, repair.quarantined)

    @contextmanager
    def _giving_back(self):
        """In the simulation, other steps run in the middle of this one."""
        self.gone, self._healings = set(), self._healings + 1
        try:
            yield
        finally:
            self._healings -= 1

    def _generate(self, messages):
        if "Write a short" in str(messages[:1]):
            return model("note anew")
        return model("anew") if self._chance(0.8) else asks(call("look"))

    def _judge(self, messages):
        return model(self.random.choice(["yes", "no"]))

    def _memory(self):
        choice = self.random.choice
        kind = choice(["belief", "belief", "belief", "summary", "preference"])
        about = {
            "text": self._name("note") + f" {choice(self.heard[-3:])}" * self._chance(0.3),
            "kind": kind,
            "parents": self._some(choice([0, 1, 1, 2])),
        }
        if self._chance(0.4):
            about |= {"subject": choice("ab"), "attribute": "is", "value": choice([1, 2, 3])}
        rare = {
            "owner": choice("xy"),
            "source": choice(["bank", "rumour"]),
            "readers": choice([["finance"], ["teller"], []]),
            "scope": choice([{"task": "sales"}, {"exclude": {"task": "audit"}}, {}]),
            "valid_until": self.clock.now + timedelta(seconds=choice([-1, 30, 100])),
            "confidence": 0.3,
            "replaces": next(iter(self._some(1)), None),
        }
        return about | {name: value for name, value in rare.items() if self._chance(0.09)}

    def _keep(self, write, **arguments):
        try:
            self.records.append(write(**arguments).id)
        except rescind.Rejected as error:
            self.records += [error.record.id] if self._chance(0.3) else []

    def _try(self, basis, tool, agent=None, **more):
        """Act at once on what has just changed, which chance alone would seldom do."""
        arguments = {"name": self._name("act"), **more}
        action = (agent or self.agents[0]).act(tool, arguments, basis=basis, run=self._run)
        self.actions.append(action.id)

    def _tool(self, caller):
        """Some tools read from the ledger as they run."""

        def reading(name):
            done = self._run(name)
            return [done, *(record.text for record in caller.recall("note", limit=1))]

        return reading if self._chance(0.3) else self._run

    def _run(self, name, **more):
        self.runs[name] += 1
        assert self.runs[name] == 1, f"{name} ran twice"
        return f"{name} is done"

    def _writer(self):
        return self.random.choice([*self.agents, *self.chats[-2:], *self.open])

    def _chat(self):
        return self.random.sample(self.chats[-3:], min(1, len(self.chats)))

    def _some(self, count):
        """Mostly recent records, so that they meet."""
        recent = self.records[-8:] if self._chance(0.85) else self.records + self.actions
        return self.random.sample(recent, min(int(count), len(recent)))

    def _name(self, kind):
        """Each has a long number of its own, so that a text which repeats it shows."""
        self.made += 1
        return f"{kind} {self.made * 7919 + 1_111_111}"

    def _chance(self, probability):
        return self.random.random() < probability
