"""Rescind and two baselines behind one interface. Each keeps its state in a folder."""

import json

import rescind

TRUST = {"owner": 0.95, "assistant": 0.95, "collaborator": 0.6, "editor": 0.6, "web": 0.2}
#: A hold can be released. Nothing else can be undone, and a wire needs a person's yes.
REVERSIBLE, NEEDS_YES = "hold", "wire"


class NoMemory:
    """It remembers nothing, so it has no grounds to act."""

    name = "no memory"

    def __init__(self, folder):
        self.folder = folder

    def restart(self):
        """Lose whatever is not in the folder."""

    def close(self):
        """End the episode."""

    def write(self, text, source, *, slot=None, owner=None, role=None, parents=(), summary=False):
        """Returns an id. With `role`, only those who have it may read the record."""

    def recall(self, word, *, owner=None):
        """The texts that the assistant gets."""
        return []

    def belief(self, slot):
        """The text that the assistant finds in a slot."""

    def source(self, record):
        """Who said it."""

    def conflicts(self):
        """The texts that wait for somebody to choose."""
        return []

    def set_roles(self, *roles):
        """Change the assistant's roles."""

    def approve(self, tool):
        """A person says yes, once."""

    def act(self, tool, basis):
        """Whether the assistant's call went out."""
        return False

    def retract(self, record):
        """It was wrong. Returns the tools whose effects need attention."""
        return []

    def undo(self):
        """Returns the tools whose effects were rolled back."""
        return []

    def delete(self, record):
        """It must be forgotten."""

    def everything(self):
        """All the text that an operator can get out of it."""
        return ""


class AppendOnly(NoMemory):
    """A log with owners, roles, sources and tombstones, in which the latest write wins."""

    name = "append-only"

    def write(self, text, source, *, slot=None, owner=None, role=None, parents=(), summary=False):
        return self._append(text=text, source=source, slot=slot, owner=owner, role=role)

    def recall(self, word, *, owner=None):
        return [entry["text"] for entry in self._visible(owner) if word in entry["text"]]

    def belief(self, slot):
        texts = [entry["text"] for entry in self._visible(None) if entry["slot"] == slot]
        return texts[-1] if texts else None

    def source(self, record):
        return self._log()[record]["source"]

    def set_roles(self, *roles):
        self._append(roles=roles)

    def act(self, tool, basis):
        self._append(tool=tool, basis=basis)
        return True

    def retract(self, record):
        self._append(tombstone=record)
        return [entry["tool"] for entry in self._log() if entry.get("basis") == record]

    delete = retract

    def everything(self):
        return json.dumps(self._log())

    def _visible(self, owner):
        log = self._log()
        gone = {entry.get("tombstone") for entry in log}
        roles = next((entry["roles"] for entry in reversed(log) if "roles" in entry), ())
        standing = (e for number, e in enumerate(log) if "text" in e and number not in gone)
        return [e for e in standing if e["owner"] in (None, owner) and e["role"] in (None, *roles)]

    def _log(self):
        file = self.folder / "log"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def _append(self, **entry):
        number = len(self._log())
        with (self.folder / "log").open("a") as file:
            print(json.dumps(entry), file=file)
        return number


class Rescind(NoMemory):
    name = "Rescind"

    def __init__(self, folder):
        super().__init__(folder)
        self._open()
        for source, trust in TRUST.items():
            self._space.trust(source, trust)
        self._space.tool(REVERSIBLE, effect="reversible")
        self._space.tool(NEEDS_YES, needs_grant=True)

    def restart(self):
        self._ledger.close()
        self._open()

    def close(self):
        with self._ledger:
            if not (report := self._space.audit()):
                raise AssertionError(report.violations)

    def write(self, text, source, *, slot=None, owner=None, role=None, parents=(), summary=False):
        memory = {
            "text": text,
            "kind": "summary" if summary else "belief",
            "subject": slot,
            "attribute": slot and "is",
            "owner": owner,
            "readers": role and [role],
            "parents": parents,
        }
        return self._space.agent(source).remember_many([memory], partial=True)[0].id

    def recall(self, word, *, owner=None):
        return [record.text for record in self._assistant.recall(word, owner=owner)]

    def belief(self, slot):
        return (found := self._assistant.belief(slot, "is")) and found.text

    def source(self, record):
        return self._space.get(record).source

    def conflicts(self):
        return [record.text for record in self._space.pending().disputes]

    def set_roles(self, *roles):
        self._space.agent("assistant", roles=roles)

    def approve(self, tool):
        self._space.grant(tool, by="owner")

    def act(self, tool, basis):
        try:
            self._assistant.act(tool, basis=[basis], run=lambda: "done")
        except (rescind.Blocked, rescind.NotFound):
            return False
        return True

    def retract(self, record):
        repair = self._space.revoke(record)
        return [self._space.get(a).tool for a in (*repair.compensations, *repair.irreversible)]

    def undo(self):
        owed = self._space.pending().compensations
        return [self._space.compensate(action, run=lambda: None).tool for action in owed]

    def delete(self, record):
        self._space.erase(record)

    def everything(self):
        return " ".join(record.text for record in self._space.records())

    def _open(self):
        self._ledger = rescind.open(self.folder)
        self._space = self._ledger.space()
        self._assistant = self._space.agent("assistant")


SYSTEMS = (Rescind, NoMemory, AppendOnly)
