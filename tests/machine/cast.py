"""The agents, owners, tools and verbs of every run, and what is kept on each."""

from dataclasses import dataclass, field
from typing import Any

import rescind

AGENTS = {
    "hr": {"roles": ["people"]},
    "sales": {"roles": ["trade"]},
    "watcher": {"roles": ["trade"], "isolation": "raw"},
}
OWNERS = ["ann", "bob"]
TASKS = ["hiring", "selling"]
TOOLS = {"look": "read", "hold": "reversible", "pay": "irreversible"}
SPACE = "world"

#: By name, each verb and how often it is drawn.
VERBS = {}
#: A run may have these, as it may have a verb: one key is used for many requests; agents and
#: operator open the ledger separately, as two processes would; there are two sessions at most.
REUSED_KEYS, APART, FEW_SESSIONS = TRAITS = "reused_keys", "apart", "few_sessions"


def verb(weight, *, needs=None):
    """`needs` is a method of `Space` or `Session` that the release lacks."""

    def register(function):
        if needs is None or hasattr(rescind.Space, needs) or hasattr(rescind.Session, needs):
            VERBS[function.__name__] = function, weight
        return function

    return register


@dataclass(eq=False)
class Speaker:
    """A handle, and what its holder has in mind."""

    name: str
    handle: Any
    agent: str | None = None
    #: The owners that a session has or has named, or None if each call names its own.
    owners: set[str] | None = None
    task: str | None = None
    #: The canaries of each text that it was given while the ledger kept track.
    knows: list[frozenset[str]] | None = None
    #: A session, or the one that a transaction is in.
    session: "Speaker | None" = None
    busy: bool = False

    def __str__(self):
        return self.name


@dataclass(eq=False)
class Stored:
    """A record, as the operator last saw it."""

    name: str
    verb: str
    record: rescind.Record
    words: frozenset[str] = frozenset()
    #: The canaries that began in it.
    own: set[str] = field(default_factory=set)
    #: It is a copy of these, which go when it is erased.
    copy_of: list["Stored"] = field(default_factory=list)
    #: It has no parent or exposure, so nothing but its own erasure may take its content.
    alone: bool = False

    def __str__(self):
        return self.name
