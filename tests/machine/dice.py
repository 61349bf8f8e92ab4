"""The choices of one step."""

import random
import zlib


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def maybe(self, probability, value):
        return value if self.chance(probability) else None

    def some(self, things, most):
        """Each thing is ranked by its own name, so a choice survives the removal of other steps."""
        salt = self.random()
        return sorted(things, key=lambda thing: zlib.crc32(f"{thing}{salt}".encode()))[:most]

    def pick(self, things):
        """Raises `Skip` if there is nothing to pick."""
        if not (picked := self.some(things, 1)):
            raise Skip
        return picked[0]


class Skip(Exception):
    """The step has nothing to work on, or the ledger refused it."""
