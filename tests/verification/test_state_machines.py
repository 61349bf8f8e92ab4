"""The SDK on a real folder, beside models so plain that they are right by inspection."""

import tempfile
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

import rescind
from tests.chats import model, user

SETTINGS = settings(
    max_examples=20,
    stateful_step_count=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
TRUST = {"rumour": 0.3, "form": 0.6, "bank": 0.95}
OWNERS = ("ann", "bob")


class OnAFolder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.ledger = rescind.open(self.folder.name)
        for source, trust in (TRUST | {"clerk": 0.95}).items():
            self.space.trust(source, trust)

    @property
    def space(self):
        return self.ledger.space()

    @property
    def clerk(self):
        return self.space.agent("clerk")

    @rule()
    def restart(self):
        self.ledger.close()
        self.ledger = rescind.open(self.folder.name)

    def teardown(self):
        with self.folder, self.ledger:
            assert self.space.audit().violations == []


@dataclass(eq=False)
class Known:
    id: str
    owner: str
    authority: float
    #: Itself and all that it came from.
    lineage: set
    slot: bool = False


class Memories(OnAFolder):
    """A slot holds the latest of its most trusted claims. A note stands while its lineage does."""

    notes, claims = Bundle("notes"), Bundle("claims")

    def __init__(self):
        super().__init__()
        self.known, self.gone, self.erased = [], set(), set()

    def stands(self, known):
        return not known.lineage & self.gone

    def holder(self, owner):
        claims = [k for k in self.known if k.slot and k.owner == owner and self.stands(k)]
        return max(reversed(claims), key=lambda claim: claim.authority, default=None)

    @rule(target=claims, owner=st.sampled_from(OWNERS), source=st.sampled_from(list(TRUST)))
    def claim(self, owner, source):
        about = {"subject": "home", "attribute": "city", "value": len(self.known), "owner": owner}
        (record,) = self.clerk.remember_many(
            [{"text": "", "source": source, **about}], partial=True
        )
        self.known.append(Known(record.id, owner, TRUST[source], {record.id}, slot=True))
        return self.known[-1]

    @rule(target=notes, owner=st.sampled_from(OWNERS), source=st.sampled_from(list(TRUST)))
    def note(self, owner, source):
        record = self.clerk.remember("note", owner=owner, source=source)
        self.known.append(Known(record.id, owner, TRUST[source], {record.id}))
        return self.known[-1]

    @rule(target=notes, parent=notes, read=notes, kind=st.sampled_from(["belief", "summary"]))
    def derive(self, parent, read, kind):
        try:
            with self.clerk.transaction() as tx:
                tx.get(read.id)
                record = tx.remember("note", parents=[parent.id], kind=kind)
        except (rescind.Rejected, rescind.NotFound):
            assert not (self.stands(parent) and self.stands(read) and parent.owner == read.owner)
            return parent
        assert (parent.owner, parent.authority) == (record.owner, record.authority)
        lineage = parent.lineage | read.lineage | {record.id}
        self.known.append(Known(record.id, parent.owner, parent.authority, lineage))
        assert self.stands(self.known[-1])
        assert parent.owner == read.owner
        return self.known[-1]

    @rule(known=notes | claims)
    def revoke(self, known):
        self.space.revoke(known.id)
        self.gone.add(known.id)

    @rule(known=notes)
    def erase(self, known):
        self.space.erase(known.id)
        self.gone.add(known.id)
        self.erased.add(known.id)

    @rule(known=notes)
    def act(self, known):
        if self.stands(known) and known.authority >= 0.9:
            self.clerk.act("pay", {"n": self.space.audit().events}, basis=known.id, run=lambda n: n)
        else:
            with pytest.raises(rescind.Blocked):
                self.clerk.act("pay", basis=known.id)

    @invariant()
    def reads_agree_with_the_model(self):
        for owner in OWNERS:
            held, holder = self.clerk.belief("home", "city", owner=owner), self.holder(owner)
            assert (held and held.id) == (holder and holder.id)
            notes = {k.id for k in self.known if not k.slot and k.owner == owner and self.stands(k)}
            assert {r.id for r in self.clerk.recall("note", owner=owner, limit=100)} == notes
        erased = {record.id for record in self.space.records() if record.erased}
        for known in self.known:
            assert (known.id in erased) == bool(known.lineage & self.erased)


def echo(messages):
    return model(
        "|".join(m["content"] for m in messages if m["role"] == "user") + f"#{len(messages)}"
    )


class Conversation(OnAFolder):
    """After a rebuild, a session reads as if what was taken back had never been said (G5)."""

    turns = Bundle("turns")

    def __init__(self):
        super().__init__()
        self.said, self.count, self.tainted = {}, 0, False

    @property
    def chat(self):
        return self.clerk.session("chat")

    @rule(target=turns)
    def say(self):
        self.rebuild()
        self.count += 1
        turn = self.chat.add(message := user(f"u{self.count}"))
        self.chat.add(echo(self.chat.messages()))
        self.said[turn.id] = message
        return turn.id

    @rule(turn=turns, how=st.sampled_from(["revoke", "erase"]))
    def take_back(self, turn, how):
        getattr(self.space, how)(turn)
        self.tainted |= self.said.pop(turn, None) is not None

    @rule()
    def rebuild(self):
        assert (self.chat.rebuild(echo) is not None) == self.tainted
        self.tainted = False

    @invariant()
    def it_equals_its_twin_or_is_withheld(self):
        if self.tainted:
            with pytest.raises(rescind.SessionTainted):
                self.chat.messages()
            return
        twin = []
        for message in self.said.values():
            twin += [message, echo([*twin, message])]
        assert self.chat.messages() == twin


TestMemories, TestConversation = Memories.TestCase, Conversation.TestCase
TestMemories.settings = TestConversation.settings = SETTINGS
