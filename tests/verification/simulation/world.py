"""One seed picks the workload, the faults and the interleaving.

There are no threads. Whenever a process calls a server, another may do a whole step meanwhile.
"""

import random
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from unittest import mock

from msgspec import msgpack
from msgspec.structs import replace

import rescind
from rescind_schema import codec, events, limits
from rescind_schema.requests import Command
from rescind_streams import engine
from rescind_streams.cluster import deployment
from rescind_streams.cluster.keyring import Master, fingerprint
from rescind_streams.engine import Engine
from rescind_streams.processors.projector import Projector
from rescind_streams.service import Service
from tests.verification.simulation.network import MASTER_KEY, Connection, Died
from tests.verification.simulation.tables import Tables
from tests.verification.workload import Clock, Workload

SPACE = "s"
GATEWAYS, PROCESSORS = 4, 2
#: Processes that may be in the middle of a step at once.
_DEEPEST = 3


class World:
    def __init__(self, seed):
        self.seed, self.random, self.clock = seed, random.Random(f"world {seed}"), Clock()
        self.log, self.tables, self.published = [], Tables(), []
        self.faults, self._delayed, self._keys = Counter(), [], count()
        self._gateways, self._projectors, self._busy = {}, {}, set()
        self._fault_rate = self._overlap_rate = 0.0
        self.master = Master(1, fingerprint(MASTER_KEY))
        row = deployment.Deployment(1, "log", uuid.UUID(int=1), 1, [self.master.fingerprint])
        deployment.create(Connection(self).database, row)
        self.space = rescind.Ledger(self).space(SPACE)
        self.workload = Workload(self.space, seed, self.clock)

    def run(self, steps):
        with (
            mock.patch.object(limits, "STEP_EDGES", self.random.choice([2, 5, 2000])),
            mock.patch.object(engine, "_BACK_OFF_SECONDS", 0),
        ):
            self._fault_rate = self.random.choice([0.005, 0.02, 0.04])
            self._overlap_rate = self.random.choice([0.03, 0.1])
            self._steps_left = steps
            while self._steps_left > 0:
                self._step()
            self._fault_rate = self._overlap_rate = 0.0
            while self._delayed:
                self._delayed.pop()()
            self.space.pending()
            self._project(0)
        return self

    def judge(self):
        # Each gateway as it stands, and a new one that loads from the views.
        for gateway in (*self._gateways.values(), self._new_gateway()):
            report = rescind.Ledger(_Only(gateway)).space(SPACE).audit()
            assert report.ok, report.violations
        records = {record.id: record for record in self.space.records()}
        assert records.keys() >= set(self.workload.records), "a write that returned was lost"
        texts = Counter(r.text for r in records.values() if _as_its_writer_sent_it(r))
        assert max(texts.values(), default=1) == 1, "a write happened twice"

        entries = [codec.decode_entry(data) for data in gateway.engine.storage.log.read(0)]
        firsts = list(dict.fromkeys(self.published))
        assert firsts == [entry.seq for entry in entries], "an entry was published out of turn"
        erasures = (e for entry in entries for e in entry.events if isinstance(e, events.Erased))
        erased = {number for event in erasures for number in event.row.ids}
        nonces = {entry.nonce for entry in entries}
        appended = {codec.decode_entry(message.value).nonce for message in self.log}
        for row in self.tables.rows("keys"):
            assert row["id"] not in erased, "the vault has an erased key"
            assert row["nonce"] not in appended - nonces, "the vault has a losing entry's key"
        self.faults["lost races"] = len(appended - nonces)
        return report

    def call(self, space, request):
        """As the remote client does: give it a key, and send it again until it is answered."""
        if isinstance(request, Command) and request.key is None:
            request = replace(request, key=f"key {next(self._keys)}")
        while True:
            name = self.random.choice([n for n in range(GATEWAYS) if n not in self._busy])
            with self._as(name, self._gateways), suppress(rescind.Unavailable):
                if name not in self._gateways:
                    self._gateways[name] = self._new_gateway()
                return self._gateways[name].execute(request)

    def publish(self, partition, publications):
        self.meanwhile()
        self.published += [
            msgpack.decode(value)[0]["seq"] for topic, _, value in publications if topic == "events"
        ]

    def fault(self, kind):
        happens = self.random.random() < self._fault_rate
        self.faults[kind] += happens
        return happens

    def later(self, effect):
        self._delayed.append(effect)

    def meanwhile(self):
        if self.random.random() < 0.3 and self.fault("process died"):
            raise Died
        if len(self._busy) < _DEEPEST and self.random.random() < self._overlap_rate:
            self._step()

    def _step(self):
        if self._delayed and self.random.random() < 0.2:
            self._delayed.pop(self.random.randrange(len(self._delayed)))()
        elif self.random.random() < 0.15:
            self._project(self.random.randrange(PROCESSORS))
        elif self._steps_left > 0:
            self._steps_left -= 1
            self.workload.step()

    def _project(self, number):
        """Both work on the one partition, as a processor and the zombie of its forerunner do."""
        name = f"processor {number}"
        if name in self._busy:
            return
        with self._as(name, self._projectors):
            try:
                if name not in self._projectors:
                    self._projectors[name] = Projector(Connection(self), 0, self)
                list(self._projectors[name].take(end=len(self.log)))
            except rescind.Unavailable:
                self._projectors.pop(name, None)

    def _new_gateway(self):
        return Service(Engine(SPACE, Connection(self).storage(SPACE), self.clock))

    @contextmanager
    def _as(self, name, processes):
        self._busy.add(name)
        try:
            yield
        except Died:
            processes.pop(name, None)
        finally:
            self._busy.remove(name)


class _Only:
    def __init__(self, gateway):
        self.call = lambda space, request: gateway.execute(request)


def _as_its_writer_sent_it(record):
    """Not a copy that a confirmation or a rebuild made. Each such text is sent once."""
    return record.text.startswith("note ") and record.text[5:].isdigit() and not record.replaces
