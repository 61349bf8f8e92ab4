"""Each public call, with whatever it needs written first, in a space that has had long use."""

import random
from collections.abc import Callable
from itertools import count, islice
from typing import Any, NamedTuple

import rescind
from benchmarks.speed.corpus import sentences

_texts, _numbers = sentences(6, 8), count()
#: Every other session has an owner, and so many in a row have the same one.
_SESSIONS_AN_OWNER = 5


class Call(NamedTuple):
    #: "ledger", "space", "agent", or the name of a session.
    on: str
    method: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def call(on: str, method: str, *arguments: Any, **options: Any) -> Call:
    return Call(on, method, arguments, options)


def text() -> str:
    return next(_texts)


def fresh() -> str:
    return f"name-{next(_numbers)}"


def user(said: str = "") -> dict[str, Any]:
    return {"role": "user", "content": said or text()}


def reply(messages: Any = None) -> dict[str, Any]:
    return {"role": "assistant", "content": text()}


def live_long(space: rescind.Space, sessions: int) -> None:
    """Each conversation recalls before it answers, and leaves memories and an action."""
    space.trust("a", 0.95)
    space.tool("hold", effect="reversible")
    space.tool("wire", approve_when={"usd": {"$gt": 0}})
    agent, chance = space.agent("a"), random.Random(0)
    rule = agent.remember("Confirm each order by mail")
    for number in range(sessions):
        owner = f"user/{number // _SESSIONS_AN_OWNER}" if number % 2 else None
        chat = agent.session(f"chat-{number}", owner=owner)
        for turn in range(3):
            chat.add(user(said := text()))
            chat.recall(said, limit=5)
            chat.add(reply())
            slot = {"subject": f"order/{number}", "attribute": "note"} if turn == 0 else {}
            chat.remember(f"Likes {said}", metadata={"tier": chance.randrange(3)}, **slot)
        chat.act("send", {"to": number}, basis=[rule], run=lambda to: "sent")


class World:
    """Writes what a call needs. None of this is timed."""

    def __init__(self, ledger: rescind.Ledger) -> None:
        self.ledger, self.space = ledger, ledger.space()
        self.agent = self.space.agent("a")
        self.old = [record.id for record in islice(self.space.records(kind="belief"), 50)]

    def fact(self, **details: Any) -> str:
        """A new memory, which one conversation has read and repeated."""
        fact = self.agent.remember(f"The code is {fresh()}", **details)
        chat = self.agent.session(fresh(), owner=fact.owner)
        chat.get(fact)
        chat.remember(f"Noted: {fact.text}")
        return fact.id

    def chat(self) -> str:
        self.agent.session(name := fresh()).add_many([user(), reply(), user()])
        return name

    def tainted(self) -> str:
        chat, fact = self.agent.session(name := fresh()), self.fact()
        chat.add(user())
        chat.get(fact)
        chat.add(reply())
        self.space.revoke(fact)
        return name

    def repair(self) -> str:
        return self.space.revoke(self.fact()).id

    def suspended(self) -> str:
        return self.space.suspend(self.fact()).id

    def quarantined(self) -> str:
        wrong, right = self.fact(), self.fact()
        summary = self.agent.remember(text(), kind="summary", parents=[wrong, right])
        self.space.revoke(wrong)
        return summary.id

    def unsettled(self) -> str:
        attempt = self.agent.attempt("pay", {"n": fresh()}, basis=self.old[:1])
        attempt.raised(TimeoutError())
        return attempt.action.id

    def ungrounded(self, tool: str = "pay") -> str:
        fact = self.fact()
        action = self.agent.act(tool, {"n": fresh()}, basis=[fact], run=lambda n: None)
        self.space.revoke(fact)
        return action.id

    def request(self) -> str | None:
        try:
            self.agent.act("wire", {"usd": next(_numbers) + 1}, basis=self.old[:1])
        except rescind.Blocked as waiting:
            return waiting.request
        raise AssertionError("the call did not wait for approval")

    def owner(self) -> str:
        self.fact(owner=(owner := fresh()), subject=f"order/{owner}", attribute="note")
        return owner

    def document(self) -> str:
        self.space.sync(fresh(), {(name := f"{fresh()}.md"): f"# Title\n\n{text()}"})
        return name

    def other_space(self) -> str:
        self.ledger.space(name := fresh()).agent("a").remember(text())
        return name


def _tool_call() -> dict[str, Any]:
    return {"id": fresh(), "function": {"name": "mail", "arguments": f'{{"to": "{fresh()}"}}'}}


def _nothing(**arguments: Any) -> None:
    pass


Case = Callable[[World], Call]

#: Their job may be the whole space, so they may grow with it.
_WHOLE: dict[str, Case] = {
    "audit": lambda w: call("space", "audit"),
    "audit_scope": lambda w: call("space", "audit_scope"),
    "erase(containing=)": lambda w: call("space", "erase", containing="absent", dry_run=True),
    "events": lambda w: call("space", "events"),
    "records": lambda w: call("space", "records"),
    "sessions": lambda w: call("space", "sessions"),
    "subscribe": lambda w: call("ledger", "subscribe", "changes", timeout=0),
    "lineage of an early memory": lambda w: call("space", "lineage", w.old[0], "down"),
    "influenced": lambda w: call("space", "influenced", w.old[0]),
    "revoke an early memory, dry": lambda w: call("space", "revoke", w.old[0], dry_run=True),
}

SDK: dict[str, Case] = _WHOLE | {
    "spaces": lambda w: call("ledger", "spaces"),
    "delete_space": lambda w: call("ledger", "delete_space", w.other_space()),
    "trust": lambda w: call("space", "trust", fresh(), 0.7),
    "tool": lambda w: call("space", "tool", fresh(), effect="read"),
    "policy": lambda w: call("space", "policy"),
    "agent": lambda w: call("space", "agent", fresh(), roles=["clerk"]),
    "get": lambda w: call("agent", "get", w.old[1]),
    "get_many": lambda w: call("agent", "get_many", w.old),
    "belief": lambda w: call("agent", "belief", "order/0", "note"),
    "history": lambda w: call("agent", "history", "order/0", "note"),
    "witnesses": lambda w: call("agent", "witnesses", [w.fact()]),
    "lineage": lambda w: call("agent", "lineage", w.fact(), "down"),
    "recall": lambda w: call("agent", "recall", text()),
    "recall(where=)": lambda w: call("agent", "recall", text(), where={"tier": 1}),
    "recall in a session": lambda w: call(w.chat(), "recall", text()),
    "search": lambda w: call("space", "search", text()),
    "records(session=)": lambda w: call("space", "records", session="chat-0"),
    "observe": lambda w: call("agent", "observe", text()),
    "remember": lambda w: call("agent", "remember", text(), subject=fresh(), attribute="a"),
    "remember in a session": lambda w: call(w.chat(), "remember", text()),
    "remember_many": lambda w: call("agent", "remember_many", [{"text": text()}] * 20),
    "transaction": lambda w: call("agent", "transaction", lease=1),
    "session": lambda w: call("agent", "session", fresh()),
    "add": lambda w: call(w.chat(), "add", reply()),
    "add_many": lambda w: call(w.chat(), "add_many", [reply(), user()]),
    "info": lambda w: call("chat-0", "info"),
    "messages": lambda w: call(w.chat(), "messages"),
    "turns": lambda w: call(w.chat(), "turns"),
    "window": lambda w: call(w.chat(), "window", 2),
    "rewind": lambda w: call(w.chat(), "rewind", 1),
    "revise": lambda w: call(w.chat(), "revise", [user(), reply()]),
    "compact": lambda w: call(w.chat(), "compact", reply),
    "memorize": lambda w: call(w.chat(), "memorize", lambda messages: "[]"),
    "record_setup": lambda w: call(w.chat(), "record_setup", "small"),
    "setups": lambda w: call("chat-0", "setups"),
    "issue_seal": lambda w: call(w.chat(), "issue_seal"),
    "open_seals": lambda w: call(w.chat(), "open_seals"),
    "stamp": lambda w: call(w.chat(), "stamp"),
    "admit": lambda w: call(w.chat(), "admit", "b"),
    "sync": lambda w: call("space", "sync", fresh(), {"page.md": f"# Title\n\n{text()}"}),
    "document": lambda w: call("space", "document", w.document()),
    "documents": lambda w: call("space", "documents"),
    "relied_on": lambda w: call("space", "relied_on", w.document()),
    "receipt": lambda w: call("space", "receipt", w.space.erase(w.fact()).repair.id),
    "release": lambda w: call("space", "release", w.repair()),
    "import_transcript": lambda w: call("space", "import_transcript", fresh(), [user(), reply()]),
    "act": lambda w: call("agent", "act", "pay", {"n": fresh()}, basis=[w.fact()], run=_nothing),
    "attempt": lambda w: call(w.chat(), "attempt", "pay", {"n": fresh()}),
    "call": lambda w: call(w.chat(), "call", _tool_call(), run=_nothing),
    "settle": lambda w: call("space", "settle", w.unsettled()),
    "acknowledge": lambda w: call("space", "acknowledge", w.ungrounded()),
    "compensate": lambda w: call("space", "compensate", w.ungrounded("hold"), run=_nothing),
    "approve": lambda w: call("space", "approve", w.request(), by="dana"),
    "deny": lambda w: call("space", "deny", w.request(), by="dana"),
    "grant": lambda w: call("space", "grant", "wire", by="dana", arguments={"usd": 0}),
    "grants": lambda w: call("space", "grants"),
    "objections": lambda w: call("space", "objections"),
    "pending": lambda w: call("space", "pending"),
    "explain": lambda w: call("space", "explain", w.fact()),
    "holdings": lambda w: call("space", "holdings", "user/0"),
    "confirm": lambda w: call("space", "confirm", w.fact()),
    "declassify": lambda w: call("space", "declassify", w.fact(), readers=[]),
    "narrow": lambda w: call("space", "narrow", w.fact(), {"task": "refunds"}),
    "suspend": lambda w: call("space", "suspend", w.fact()),
    "resume": lambda w: call("space", "resume", w.suspended()),
    "quarantine": lambda w: call("space", "quarantine", w.fact()),
    "revoke": lambda w: call("space", "revoke", w.fact()),
    "revoke(session=)": lambda w: call("space", "revoke", session=w.chat()),
    "correct": lambda w: call("space", "correct", w.fact(), text()),
    "heal": lambda w: call("space", "heal", w.repair()),
    "undo": lambda w: call("space", "undo", w.repair()),
    "rebuild a memory": lambda w: call("space", "rebuild", w.quarantined(), reply),
    "rebuild": lambda w: call(w.tainted(), "rebuild", reply),
    "rebuilding": lambda w: call(w.tainted(), "rebuilding"),
    "erase": lambda w: call("space", "erase", w.fact()),
    "erase(owner=)": lambda w: call("space", "erase", owner=w.owner()),
}

#: The words after `rescind`. Those that serve, or that need a cluster or a model, are left out.
COMMANDS: dict[str, Callable[[World], list[Any]]] = {
    "audit": lambda w: ["audit"],
    "events": lambda w: ["events"],
    "export": lambda w: ["export", f"{fresh()}.archive"],
    "approve": lambda w: ["approve", w.request(), "--by=dana"],
    "confirm": lambda w: ["confirm", w.fact()],
    "correct": lambda w: ["correct", w.fact(), text()],
    "deny": lambda w: ["deny", w.request(), "--by=dana"],
    "doctor": lambda w: ["doctor"],
    "erase": lambda w: ["erase", w.fact(), "--yes"],
    "heal": lambda w: ["heal", w.repair()],
    "lineage": lambda w: ["lineage", w.fact()],
    "objections": lambda w: ["objections"],
    "pending": lambda w: ["pending"],
    "revoke": lambda w: ["revoke", w.fact()],
    "scope": lambda w: ["scope", w.fact()],
    "search": lambda w: ["search", text()],
    "settle": lambda w: ["settle", w.unsettled(), "done"],
    "show": lambda w: ["show", w.fact()],
    "undo": lambda w: ["undo", w.repair()],
}

MCP: dict[str, Callable[[World], dict[str, Any]]] = {
    "remember": lambda w: {"text": text()},
    "recall": lambda w: {"query": text()},
    "lineage": lambda w: {"id": w.fact(), "direction": "down"},
    "revoke": lambda w: {"id": w.agent.remember(text()).id},
}


def untimed() -> list[str]:
    """The handles' public methods that no case is named after."""
    named = {name.partition("(")[0].split()[0] for name in SDK} | {"close", "space"}
    handles = rescind.Ledger, rescind.Space, rescind.Agent, rescind.Session
    methods = {name for each in handles for name in dir(each) if callable(getattr(each, name))}
    return sorted(name for name in methods - named if not name.startswith("_"))
