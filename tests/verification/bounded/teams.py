"""Every short history of three agents who read, speak, send stamps and call each other.

A session ought to be tainted by a revoked fact exactly if the fact can have reached it, and ought
to have a ground for a card exactly if a user's word of that card can have reached it.
"""

from contextlib import ExitStack, suppress
from itertools import permutations
from typing import NamedTuple

import rescind
from tests.chats import model, user
from tests.verification.bounded.oracle import Broken
from tests.verification.in_memory import InMemory

AGENTS = range(3)
FACT, CARD = "fact", "card"


class Ghost(NamedTuple):
    knows: tuple[frozenset, ...] = (frozenset(),) * len(AGENTS)
    #: What stood behind the stamp that is on its way, if one is.
    stamp: frozenset | None = None
    #: The callers whose tools are running, innermost last, each with its helper.
    calls: tuple[tuple[int, int], ...] = ()
    #: How many agents have made a move. They are alike, so the next new one is always the first.
    met: int = 0

    def moves(self):
        agents = [*AGENTS][: self.met + 1]
        if self.calls:
            helper, busy = self.calls[-1][1], {agent for pair in self.calls for agent in pair}
            pairs = [(helper, other) for other in agents if other not in busy]
            own = [(verb, helper) for verb in ("read", "say", "stamp")]
            return [("return",), *own, *(("call", *pair) for pair in pairs)]
        verbs = ["read", "hear", "say", "stamp", *["receive"] * (self.stamp is not None)]
        pairs = permutations([*AGENTS][: self.met + 2], 2)
        calls = [("call", a, b) for a, b in pairs if a <= self.met and b <= max(a + 1, self.met)]
        return [*((verb, agent) for verb in verbs for agent in agents), *calls]

    def after(self, verb, *agents):
        new = self._replace(met=max([self.met, *(agent + 1 for agent in agents)]))
        match verb, *agents:
            case "read" | "hear", agent:
                return new._told(agent, {FACT if verb == "read" else CARD})
            case "stamp", agent:
                return new._replace(stamp=self.knows[agent])
            case "receive", agent:
                return new._told(agent, self.stamp)
            case "call", caller, helper:
                calling = new._replace(calls=(*self.calls, (caller, helper)))
                return calling._told(helper, self.knows[caller])
            case ("return",):
                caller, helper = self.calls[-1]
                return new._replace(calls=self.calls[:-1])._told(caller, self.knows[helper])
        return new

    def _told(self, agent, news):
        knows = (old | news if each == agent else old for each, old in enumerate(self.knows))
        return self._replace(knows=tuple(knows))


class Team:
    def __init__(self):
        self.space = space = InMemory().space
        space.tool("ask", effect="read")
        space.tool("refund", grounded=["card"])
        self.fact = space.agent("kb").remember("The fee is 4821")
        self.chats = [space.agent(f"agent{n}").session(f"chat{n}") for n in AGENTS]
        self.running, self.stamp = [], None

    def make(self, verb, *agents):
        chat = self.chats[agents[-1]] if agents else None
        if verb == "read":
            chat.get(self.fact)
        elif verb in ("hear", "say"):
            chat.add((user if verb == "hear" else model)("Refund to card_4242"))
        elif verb == "stamp":
            self.stamp = chat.stamp()
        elif verb == "receive":
            with rescind.received(self.stamp):
                chat.add(user("Refund to card_4242"))
        elif verb == "call":
            attempt, block = self.chats[agents[0]].attempt("ask"), ExitStack()
            block.enter_context(attempt.running())
            self.running.append((attempt, block))
            chat.add(user("Refund to card_4242"))
        else:
            attempt, block = self.running.pop()
            block.close()
            attempt.returned("Refund to card_4242")

    def check(self, ghost):
        while self.running:
            self.running.pop()[1].close()
        for agent, chat in enumerate(self.chats):
            allowed = False
            with suppress(rescind.Blocked):
                allowed = bool(chat.act("refund", {"card": "card_4242"}, run=lambda card: None))
            if allowed != (CARD in ghost.knows[agent]):
                raise Broken(f"G2: agent {agent} {'has a' if allowed else 'lacks its'} ground")
        tainted = self.space.revoke(self.fact).sessions
        for agent, chat in enumerate(self.chats):
            if (chat.name in tainted) != (FACT in ghost.knows[agent]):
                raise Broken(f"G3: the revocation reached {tainted}")


def explore(depth, history=(), ghost=None):
    """Check every history of up to `depth` moves that ends in a message. Returns how many."""
    ghost, checked = ghost or Ghost(), 0
    if history and history[-1][0] in ("receive", "call", "return") and any(ghost.knows):
        team, checked = Team(), 1
        for move in history:
            team.make(*move)
        try:
            team.check(ghost)
        except Broken as error:
            raise Broken(f"{error}, after {history}") from None
    for move in ghost.moves() if len(history) < depth else ():
        checked += explore(depth, (*history, move), ghost.after(*move))
    return checked
