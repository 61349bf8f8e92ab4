"""Who may be shown each canary."""

import re
from dataclasses import dataclass, field

import msgspec

_CANARY = re.compile(r"[KS]\d+X\d+Z", re.IGNORECASE)
_PADDING = "/" * 70_000


class Fault(BaseException):
    """A broken guarantee. It is no `Exception`, so that it is not taken for a tool's failure."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def found_in(value):
    text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
    return frozenset(word.upper() for word in _CANARY.findall(text))


def repeatable(value):
    """Subjects have canaries of their own, which nobody repeats."""
    return frozenset(word for word in found_in(value) if word.startswith("K"))


def image_of(text):
    """The same canaries, in content that is large enough to be stored apart from its record."""
    return f"data:image/png;base64,{_PADDING}{'/'.join(sorted(found_in(text)))}{_PADDING}"


@dataclass
class Canary:
    owner: str | None = None
    #: A reader needs a name or a role from each of these.
    readers: list[frozenset[str]] = field(default_factory=list)
    #: The tasks to which its scope confines it.
    tasks: list[str] = field(default_factory=list)
    #: The record in which it was first stored.
    home: str | None = None
    #: What took it back and is still in force.
    taken_back: set[str] = field(default_factory=set)
    #: How it was erased.
    erased: str | None = None
    #: For each rule, the canaries of records that the operator has exempted from it, by `confirm`,
    #: `declassify` or `keep`. It may appear in a text that has one of them.
    exempt: dict[str, set[str]] = field(default_factory=dict)
    #: The agents that were shown it. A later restriction cannot make them forget it.
    shown: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Audience:
    """Whom a reply goes to. The default is the operator, who may see all that is not erased."""

    agent: str | None = None
    names: frozenset[str] | None = None
    owners: frozenset[str] | None = None
    #: Outside a session, an agent that names a record also names that record's owner.
    by_id: bool = False
    #: Scope binds reads alone, so for any other call this is None.
    tasks: frozenset[str] | None = None
    sees_taken_back: bool = True


class Canaries(dict[str, Canary]):
    def broken_rule(self, word, beside, audience):
        """The rule that is broken if `audience` gets `word`, in a text with the words `beside`."""
        if (canary := self.get(word)) is None:
            return None
        new = audience.agent not in canary.shown
        rules = {
            "erased": canary.erased,
            "owner": audience.owners is not None and canary.owner not in (None, *audience.owners),
            "readers": new
            and audience.names is not None
            and any(audience.names.isdisjoint(clause) for clause in canary.readers),
            "scope": new and audience.tasks is not None and set(canary.tasks) - audience.tasks,
            "taken back": canary.taken_back and not audience.sees_taken_back,
        }
        broken = (rule for rule, applies in rules.items() if applies)
        return next(
            (rule for rule in broken if beside.isdisjoint(canary.exempt.get(rule, ()))), None
        )

    def among(self, words):
        return [self[word] for word in sorted(words) if word in self]

    def exempt(self, rule, words, beside):
        for canary in self.among(words):
            canary.exempt.setdefault(rule, set()).update(beside)
