"""One seed picks the workload, the faults and the interleaving.

There are no threads. Whenever a process calls a server, another may do a whole step meanwhile.
"""

import os
import random
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from unittest import mock

from msgspec import msgpack
from msgspec.structs import replace

import rescind
from rescind_schema import limits
from rescind_schema.api.requests import Command
from rescind_schema.stored import codec, events
from rescind_streams.cluster import deployment, log, snapshot, storage, views
from rescind_streams.cluster.keyring import Master, fingerprint
from rescind_streams.engine import loop
from rescind_streams.engine.loop import Engine
from rescind_streams.processors.projector import Projector
from rescind_streams.service import Service
from rescind_streams.state.indexes import is_of_content
from tests.verification.simulation.network import MASTER_KEY, Connection, Died
from tests.verification.simulation.tables import Tables
from tests.verification.workload import Clock, Workload

SPACE = "s"
GATEWAYS, PROCESSORS = 4, 2
#: Processes that may be in the middle of a step at once.
_DEEPEST = 3
#: A run has under a tenth as many chances of a fault, unless it is caught in a loop.
_MOST_MOMENTS = 200_000


class World:
    def __init__(self, seed):
        self.seed, self.random, self.clock = seed, random.Random(f"world {seed}"), Clock()
        self.log, self.tables, self.published = [], Tables(), []
        self.faults, self._delayed, self._keys = Counter(), [], count()
        self._gateways, self._projectors, self._busy = {}, {}, set()
        self._emptying, self._moments = [], count()
        self._fault_rate = self._overlap_rate = 0.0
        self.master = Master(1, fingerprint(MASTER_KEY))
        row = deployment.Deployment(1, "log", uuid.UUID(int=1), 1, [self.master.fingerprint])
        deployment.create(Connection(self).database, row)
        self.space = rescind.Ledger(self).space(SPACE)
        self._urandom = random.Random(seed).randbytes
        with self._repeatably():
            self.workload = Workload(self.space, seed, self.clock)

    def run(self, steps):
        with (
            mock.patch.object(limits, "STEP_EDGES", self.random.choice([2, 5, 2000])),
            mock.patch.object(loop, "_BACK_OFF_SECONDS", 0),
            self._repeatably(),
            # Small enough that gateways evict pages, move to newer checkpoints and skip ahead.
            mock.patch.object(snapshot, "CACHE_BYTES", self.random.choice([120_000, 10**9])),
            mock.patch.object(snapshot, "_CHANGES_A_READ", self.random.choice([1, 400])),
            mock.patch.object(snapshot, "_CROWDED", self.random.choice([3, 499])),
            mock.patch.object(storage, "TAIL_BYTES", self.random.choice([10_000, 60_000])),
            mock.patch.object(log, "LONG_TAIL_BYTES", self.random.choice([2_000, 10**9])),
        ):
            self._fault_rate = self.random.choice([0.005, 0.02, 0.04])
            self._overlap_rate = self.random.choice([0.03, 0.1])
            self._steps_left = steps
            while self._steps_left > 0:
                self._step()
            self._fault_rate = self._overlap_rate = 0.0
            while self._emptying:
                self._empty_views()
            while self._delayed:
                self._delayed.pop()()
            self.space.pending()
            self._projectors.clear()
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
        named = {
            row["block"]
            for row in self.tables.rows("pages")
            if is_of_content(row["kind"], row["key"])
        }
        if not self.faults["views emptied"]:
            assert not named & erased, "the views have an erased record's names"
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
                answer = self._gateways[name].execute(request)
                self._note_views(self._gateways[name].engine.storage.store)
                return answer

    def _note_views(self, store):
        if store.snapshot.weight:
            ends = max((row["seq"] for row in self.tables.rows("checkpoints")), default=0)
            self.faults["paged, views behind"] += ends < store.head.seq
            self.faults["paged, views ahead"] += ends > store.snapshot.checkpoint.head.seq

    def publish(self, partition, publications):
        self.meanwhile()
        self.published += [
            msgpack.decode(value)[0]["seq"] for topic, _, value in publications if topic == "events"
        ]

    def fault(self, kind, share=1.0):
        assert next(self._moments) < _MOST_MOMENTS, "it never comes to rest"
        happens = self.random.random() < self._fault_rate * share
        self.faults[kind] += happens
        return happens

    def later(self, effect):
        self._delayed.append(effect)

    def meanwhile(self, share=1.0):
        if self.fault("process died", 0.3 * share):
            raise Died
        if len(self._busy) < _DEEPEST and self.random.random() < self._overlap_rate:
            self._step()

    def _step(self):
        if self._delayed and self.random.random() < 0.2:
            self._delayed.pop(self.random.randrange(len(self._delayed)))()
        elif self.random.random() < 0.5 if self._emptying else self.fault("views emptied"):
            self._empty_views()
        elif self.random.random() < 0.15:
            self._project(self.random.randrange(PROCESSORS))
        elif self._steps_left > 0:
            self._steps_left -= 1
            self.workload.step()

    def _empty_views(self):
        """One step of `empty_views`, so that everybody else goes on between the steps."""

        def name(generation):
            cql = "INSERT INTO deployment (name, generation) VALUES (?, ?)"
            self.tables.execute(cql, ("rescind", generation))

        if not self._emptying:
            tables = self.random.sample(views.FOR_LOADING, len(views.FOR_LOADING))
            self._emptying = [
                partial(name, None),
                *(partial(self.tables.truncate, table) for table in tables),
                partial(name, uuid.UUID(int=self.random.getrandbits(128))),
            ]
        self._emptying.pop(0)()

    def _project(self, number):
        """Both work on the one partition, as a processor and the zombie of its forerunner do."""
        name = f"processor {number}"
        if name in self._busy:
            return
        with self._as(name, self._projectors):
            try:
                if name not in self._projectors:
                    self._projectors[name] = Projector(Connection(self), 0, self)
                projector = self._projectors[name]
                list(projector.take(end=len(self.log)))
                if projector.generation != Connection(self).views.generation():
                    raise rescind.Unavailable("its lane is told of the new generation")
            # While the views are being emptied, a processor may find them not whole.
            except (rescind.Unavailable, rescind.Corrupt):
                if not self._fault_rate:
                    raise
                self._projectors.pop(name, None)

    @contextmanager
    def _repeatably(self):
        """The space's secret decides where names are filed, and so how many reads there are."""
        with (
            mock.patch.object(os, "urandom", self._urandom),
            mock.patch.object(views, "TRUSTED_SECONDS", 0),
        ):
            yield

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
