"""The one write loop, the same on a laptop and on a cluster (G1)."""

import os
import random
import threading
import time
from base64 import b32encode
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, Self, TypeVar, cast

from rescind_schema import codec, limits, sealing
from rescind_schema.codec import Entry
from rescind_schema.errors import Corrupt, Invalid, Unavailable
from rescind_streams.ports import Storage
from rescind_streams.protocol.draft import Draft
from rescind_streams.state.fold import fold

T = TypeVar("T")

#: Entries whose keys are fetched together while catching up.
_CATCH_UP_BATCH = 256
#: Writers that lose a race wait up to this long, at random, so that they fall out of step.
_BACK_OFF_SECONDS = 0.01


def wall_clock() -> int:
    return time.time_ns() // 1000


@dataclass(slots=True, eq=False)
class _Job:
    work: Callable[[Draft], Any]
    deadline: float
    result: Any = None
    error: BaseException | None = None
    done: bool = False


class Engine:
    """Runs work against one space. Threads may share it."""

    def __init__(self, space: str, storage: Storage, clock: Callable[[], int] = wall_clock) -> None:
        self.space, self.storage, self._clock = space, storage, clock
        self.lost_appends = 0
        self._turn = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._leader: _Job | None = None
        self._leader_left = threading.Condition(threading.Lock())
        #: A logical clock, and its time when the log was last asked where it ends.
        self._ticks, self._asked_at = count(1), 0

    def read(self, work: Callable[[Draft], T]) -> T:
        """Run `work` on a state that has every write which has returned. Its events are dropped."""
        began = next(self._ticks)
        self._take_turn(time.monotonic() + limits.DEADLINE_SECONDS)
        try:
            with self.storage.hold(write=False):
                # One question serves all the reads that were waiting when it was asked.
                asked_at, self._asked_at = self._asked_at, 0
                if fresh := began > asked_at:
                    asked_at = next(self._ticks)
                self._catch_up(fresh=fresh)
                self._asked_at = asked_at
                return work(self._draft())
        finally:
            self._turn.release()

    def write(self, work: Callable[[Draft], T]) -> T:
        """Run `work` and make its events durable. It may be run again if it loses a race.

        Whoever finds no leader becomes it, and writes one entry for everybody who is waiting.
        """
        job = _Job(work, time.monotonic() + limits.DEADLINE_SECONDS)
        self._waiting.append(job)
        try:
            while self._must_lead(job):
                try:
                    self._take_turn(job.deadline)
                    try:
                        self._write_entry()
                    finally:
                        self._turn.release()
                finally:
                    with self._leader_left:
                        self._leader = None
                        self._leader_left.notify_all()
        finally:
            job.deadline = 0.0  # If it is still queued, the next writer drops it.
        if job.error:
            raise job.error
        return cast(T, job.result)

    def close(self) -> None:
        with self._turn:
            self.storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _must_lead(self, job: _Job) -> bool:
        """Followers wait here, not for the turn: the next leader would keep their answers back."""
        with self._leader_left:
            while self._leader and not job.done:
                if not self._leader_left.wait(job.deadline - time.monotonic()):
                    raise self._too_busy()
            if job.done:
                return False
            self._leader = job
            return True

    def _take_turn(self, deadline: float) -> None:
        if not self._turn.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise self._too_busy()

    def _too_busy(self) -> Unavailable:
        return Unavailable(f"space '{self.space}' is too busy; retry with the same key")

    def _write_entry(self) -> None:
        jobs: list[_Job] = []
        try:
            landed = self._attempt(jobs)
        except BaseException as error:
            # An interrupt is this thread's alone; the others only learn that they do not know.
            shared = error if isinstance(error, Exception) else self._too_busy()
            for job in jobs:
                job.error, job.done = shared, True
            raise
        if landed:
            for job in jobs:
                job.done = True
        else:
            self._waiting.extendleft(reversed(jobs))

    def _attempt(self, jobs: list[_Job]) -> bool:
        storage = self.storage
        with storage.hold(write=True):
            # 1. Catch up. It need not be exact, because the append proves that nothing was missed.
            self._catch_up(fresh=False)
            head = storage.store.head
            # 2. Decide.
            draft = self._draft()
            blank = draft.mark()
            while self._waiting and (not jobs or draft.size < limits.GROUP_BYTES):
                jobs.append(self._waiting.popleft())
                self._run(jobs[-1], draft)
            if draft.mark() == blank:
                # With nothing to append, the answers need that proof from the log itself.
                self._catch_up(fresh=True)
                return storage.store.head == head
            # 3. Seal. Keys go first, so that no entry in the log is ever unreadable.
            entry, keys = self._seal(draft)
            data = codec.encode(entry)
            storage.vault.put(entry.seq, entry.nonce, keys)
            # 4. Append, if nobody else has.
            if not storage.log.append(head, data):
                self.lost_appends += 1
                storage.vault.discard(entry.seq, entry.nonce)
                time.sleep(random.uniform(0, _BACK_OFF_SECONDS))
                self._catch_up(fresh=True)
                return False
            # 5. Fold. The draft has done that already, with the same `evolve` as any reader.
            storage.vault.admit([entry])
            storage.store.apply(draft.changes, entry.sealed, codec.head_after(entry, data))
            storage.vault.destroy(draft.changes.erased)
            return True

    def _run(self, job: _Job, draft: Draft) -> None:
        start = draft.mark()
        try:
            if time.monotonic() > job.deadline:
                raise self._too_busy()
            job.result, job.error = job.work(draft), None
            draft.size += check_size(draft.size_since(start))
        except Exception as error:  # noqa: BLE001 - raised again in the thread that asked
            draft.roll_back(start)
            job.result, job.error = None, error

    def _draft(self) -> Draft:
        draft = Draft(self.storage.store, self._clock())
        if not draft.store.head.seq:
            draft.create(b32encode(os.urandom(5)).decode().lower(), sealing.new_key())
        return draft

    def _seal(self, draft: Draft) -> tuple[Entry, dict[int, bytes]]:
        head, contents = draft.store.head, draft.changes.parts
        keys = sealing.new_keys([row for row in contents if row > head.last_id])
        known = {}
        for row in contents.keys() - keys:
            if (key := self.storage.vault.key(row)) is None:
                raise Corrupt(f"the vault has lost the key of {draft.public(row)}; restore it")
            known[row] = key
        entry = Entry(
            format=codec.FORMAT,
            space=self.space,
            seq=head.seq + 1,
            previous=head.hash,
            time=draft.now,
            last_id=draft.last_id,
            nonce=os.urandom(16),
            events=draft.events,
            sealed=sealing.seal(keys | known, contents),
        )
        return entry, keys

    def _catch_up(self, *, fresh: bool) -> None:
        log, vault, store = self.storage.log, self.storage.vault, self.storage.store
        again = True
        while again:
            again = False
            tail = iter(log.tail(store.head, fresh=fresh))
            while batch := list(islice(tail, _CATCH_UP_BATCH)):
                entries = [codec.decode_entry(data) for data in batch]
                vault.admit(entries)
                for entry, data in zip(entries, batch, strict=True):
                    if not store.head.is_extended_by(entry):
                        raise Corrupt(f"entry {entry.seq} of '{self.space}' breaks the hash chain")
                    changes = fold(store, entry, codec.head_after(entry, data), vault.key)
                    vault.destroy(changes.erased)
                    # A key that is gone was erased by an entry that we may not have seen yet.
                    if any(sealed.id not in changes.parts for sealed in entry.sealed):
                        again = fresh = True


def check_size(size: int) -> int:
    allowed = limits.ENTRY_BYTES - 2 * limits.GROUP_BYTES
    if size > allowed:
        raise Invalid(f"one write may take {allowed:,} bytes and this takes {size:,}; split it")
    return size
