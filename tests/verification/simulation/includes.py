"""The same world with a second space, which the first includes."""

from contextlib import nullcontext, suppress
from itertools import count

from msgspec.structs import replace

import rescind
from rescind_schema.api import commands
from rescind_schema.api.requests import Command
from rescind_streams.engine.loop import Engine
from rescind_streams.includes.sources import Neighbours
from rescind_streams.service import Service
from tests.verification.simulation.network import Connection
from tests.verification.simulation.world import GATEWAYS, SPACE, World
from tests.verification.workload import REFUSALS

LIBRARY = "library"


class Gateway:
    """One process, with both spaces. A revocation in it leaves the other space to follow later."""

    def __init__(self, world):
        self._connection, self._clock, self._services = Connection(world), world.clock, {}
        self._neighbours = Neighbours(self._connection.registry, self._using, attended=True)

    def service(self, space):
        if space not in self._services:
            engine = Engine(space, self._connection.storage(space), self._clock)
            self._services[space] = Service(engine, neighbours=self._neighbours)
        return self._services[space]

    def _using(self, space):
        return nullcontext(self.service(space))


class Librarian:
    """Mixes a library's changes, and reads of it, into the space's own workload."""

    def __init__(self, world):
        self._own, self._random, self._numbers = world.workload, world.random, count(1000)
        self._space, self.library = world.space, rescind.Ledger(world).space(LIBRARY)
        #: The codes whose revocation has returned, each with when; and those being worked on.
        self._withdrawn, self._busy, self._time = {}, set(), count()
        self.checked = 0
        self.library.trust("library", 0.95)
        self._codes = []
        for _ in range(3):
            self._publish()
        self._space.include(LIBRARY)

    def step(self):
        moves = [self._own.step, self._read, self._read, self._withdraw, self._publish]
        with suppress(*REFUSALS):
            self._random.choice(moves)()

    def _publish(self):
        code = f"Q{next(self._numbers)}Z"
        page = {code: f"The parcel code is {code}."}
        self.library._channel.send(commands.Sync, source="library", documents=page, partial=True)
        self._codes.append(code)

    def _withdraw(self):
        code = self._random.choice(self._codes[-4:])
        if code in self._busy or code in self._withdrawn:
            return
        self._busy.add(code)
        if self._random.random() < 0.25:
            self.library.erase(subject=code)
            self._withdrawn[code] = next(self._time)
        else:
            repair = self.library.revoke(document=code)
            self._withdrawn[code] = next(self._time)
            self._read()
            if self._random.random() < 0.5:
                del self._withdrawn[code]
                self.library.undo(repair)
        self._busy.remove(code)

    def _read(self):
        """Nothing that was withdrawn when a call began, and still is, may be in its answer."""
        chat = self._space.agent("reader").session(f"reading {next(self._numbers)}")
        before = dict(self._withdrawn)
        found = chat.recall("parcel code", limit=4)
        self._check(found, before)
        for passage in [record for record in found if record.space][:1]:
            chat.remember(f"My parcel has code {passage.subject}")
            before = dict(self._withdrawn)
            with suppress(rescind.Blocked):
                arguments = {"parcel": next(self._numbers)}
                chat.act("collect", arguments, basis=[passage], run=lambda parcel: "done")
                self._check([passage], before)

    def _check(self, records, before):
        for code in (code for code, when in before.items() if self._withdrawn.get(code) == when):
            self.checked += 1
            assert not any(code in record.text for record in records), f"{code} was served"


class IncludingWorld(World):
    def __init__(self, seed):
        super().__init__(seed)
        with self._repeatably():
            self.workload = Librarian(self)

    def judge(self):
        with self._repeatably():
            self.workload._read()
            for space in (self.workload.library, self.space):
                report = space.audit()
                assert report.ok, report.violations
        self.faults["withdrawals checked"] = self.workload.checked
        return report

    def call(self, space, request):
        if isinstance(request, Command) and request.key is None:
            request = replace(request, key=f"key {next(self._keys)}")
        while True:
            name = self.random.choice([n for n in range(GATEWAYS) if n not in self._busy])
            with self._as(name, self._gateways), suppress(rescind.Unavailable):
                if name not in self._gateways:
                    self._gateways[name] = Gateway(self)
                if self.random.random() < 0.05:
                    self._gateways[name].service(SPACE).follow()  # As a processor's visit does.
                return self._gateways[name].service(space).execute(request)
