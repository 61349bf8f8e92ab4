"""The one write loop, the same on a laptop and on a cluster (G1)."""

import os
import random
import time
from base64 import b32encode
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Self, TypeVar

from rescind_schema import limits
from rescind_schema.errors import Corrupt, Invalid, Unavailable
from rescind_schema.stored import codec, sealing
from rescind_schema.stored.codec import Entry
from rescind_streams.engine.batches import batches
from rescind_streams.engine.clock import SpaceClock, wall_clock
from rescind_streams.engine.metering import metered, timed
from rescind_streams.engine.scheduler import Job, Scheduler
from rescind_streams.ports import Storage
from rescind_streams.rules.draft import Draft
from rescind_streams.state.evolve import fold
from rescind_streams.state.tables import Abroad

T = TypeVar("T")

#: Entries of about this size have their keys fetched together while catching up.
_CATCH_UP_BYTES = limits.MIB // 2
#: Writers that lose a race wait up to this long, at random, so that they fall out of step.
_BACK_OFF_SECONDS = 0.01


class Stale(Unavailable):
    """Raised by a store whose state has been overtaken. The engine catches up, and starts again."""


class Engine:
    """Runs work against one space. Threads may share it."""

    def __init__(self, space: str, storage: Storage, clock: Callable[[], int] = wall_clock) -> None:
        self.space, self.storage, self._clock = space, storage, SpaceClock(clock)
        self.lost_appends = 0
        #: Given to each draft.
        self.abroad: Abroad | None = None
        self._scheduler = Scheduler(space)
        #: A logical clock, and its time when the log was last asked where it ends.
        self._ticks, self._asked_at = count(1), 0

    def read(self, work: Callable[[Draft], T], *, fresh: bool = True) -> T:
        """Run `work` on a state that has every write which has returned. Its events are dropped.

        It is run again if the store turns out to be stale. Without `fresh`, the state may lack
        what other processes have written lately.
        """
        deadline = time.monotonic() + limits.DEADLINE_SECONDS
        step = partial(self._read, metered(work), next(self._ticks) if fresh else 0)
        while True:
            try:
                return self._scheduler.alone(deadline, lambda: self._holding(step, write=False))
            except Stale:
                if time.monotonic() > deadline:
                    raise

    def write(self, work: Callable[[Draft], T]) -> T:
        """Run `work` and make its events durable. It may be run again if it loses a race."""
        job = Job(metered(work), time.monotonic() + limits.DEADLINE_SECONDS)
        result: T = self._scheduler.together(job, self._write_entry)
        return result

    def close(self) -> None:
        self._scheduler.alone(None, self.storage.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _holding(self, step: Callable[[], T], *, write: bool) -> T:
        hold = self.storage.hold(write=write)
        try:
            with hold:
                return step()
        except BaseException as error:
            # If Ctrl-C came while entering or leaving the block, `with` did not end the hold.
            hold.__exit__(type(error), error, error.__traceback__)
            raise

    def _read(self, work: Callable[[Draft], T], began: int) -> T:
        # One question serves all the reads that were waiting when it was asked.
        asked_at, self._asked_at = self._asked_at, 0
        if fresh := began > asked_at:
            asked_at = next(self._ticks)
        self._catch_up(fresh=fresh)
        self._asked_at = asked_at
        return work(timed(self._draft()))

    def _write_entry(self, jobs: list[Job]) -> bool:
        try:
            return self._holding(partial(self._attempt, jobs), write=True)
        except Stale:
            return False

    def _attempt(self, jobs: list[Job]) -> bool:
        storage = self.storage
        # 1. Catch up. It need not be exact, because the append proves that nothing was missed.
        self._catch_up(fresh=False)
        head = storage.store.head
        # 2. Decide.
        draft = self._draft()
        blank = draft.mark()
        while draft.size < limits.GROUP_BYTES and (job := self._scheduler.take(jobs)):
            self._run(job, draft)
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

    def _run(self, job: Job, draft: Draft) -> None:
        start = draft.mark()
        try:
            if time.monotonic() > job.deadline:
                raise self._scheduler.too_busy()
            job.result, job.error = job.work(draft), None
            draft.size += check_size(draft.size_since(start), self.storage.log.entry_bytes)
        except Stale:
            raise
        except Exception as error:  # noqa: BLE001 - raised again in the thread that asked
            draft.roll_back(start)
            job.result, job.error = None, error

    def _draft(self) -> Draft:
        store = self.storage.store
        draft = Draft(store, self._clock.now(self.storage.log, store.head))
        draft.abroad = self.abroad
        if not draft.store.head.seq:
            draft.create(b32encode(os.urandom(5)).decode().lower(), sealing.new_key())
        elif draft.now < store.head.time:
            draft.set_back()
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
            tail = log.tail(store.head, fresh=fresh)
            for batch in batches(tail, _CATCH_UP_BYTES) if tail else ():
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


def check_size(size: int, entry_bytes: int = limits.ENTRY_BYTES) -> int:
    allowed = entry_bytes - 2 * limits.GROUP_BYTES
    if size > allowed:
        raise Invalid(f"one write may take {allowed:,} bytes and this takes {size:,}; split it")
    return size
