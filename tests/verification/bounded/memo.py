"""Asking a pure function again only when something that it would read is different.

The rules have no clock, randomness or I/O, so what they read next follows from what they have
read so far. Each question has a tree: a fork names a cell, and has a branch for each of its values.
"""

from tests.verification.bounded.snapshot import Reading

#: About a gigabyte. Forgetting costs only time.
_MOST_ANSWERS = 600_000
#: No move changes these.
_CONSTANT = ("identity", "policy", "trust/", "agent/", "tool/")


class Memo:
    def __init__(self, *, enabled=True):
        self._trees, self._answers, self._enabled = {}, 0, enabled
        self.calls = 0

    def ask(self, snapshot, function, *arguments):
        """`function(store, *arguments)`. If it uses the head's last id, pass that in too."""
        get = snapshot.cells.get
        tree = self._trees.get((function, arguments))
        while type(tree) is _Fork:
            tree = tree.get(get(tree.key))
        if tree is not None:
            return tree[0]
        store = Reading(snapshot)
        answer = function(store, *arguments)
        self.calls += 1
        if self._enabled:
            self._remember((function, arguments), store.read, answer)
        return answer

    def _remember(self, question, read, answer):
        self._answers += 1
        if self._answers > _MOST_ANSWERS:
            self._trees, self._answers = {}, 0
        branches, branch = self._trees, question
        for key, cell in read.items():
            if isinstance(key, str) and key.startswith(_CONSTANT):
                continue
            if branch not in branches:
                branches[branch] = _Fork()
                branches[branch].key = key
            branches, branch = branches[branch], cell
            assert branches.key == key, "the rules read differently from equal tables"
        branches[branch] = (answer,)


class _Fork(dict):
    __slots__ = ("key",)
