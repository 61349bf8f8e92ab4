"""Decides which turns run, and which of their pieces share a forward pass."""

from concurrent.futures import Future
from typing import NamedTuple

from torch import OutOfMemoryError

from rescind_services.replay.backend import Fate, SessionKey
from rescind_services.replay.cache import Piece
from rescind_services.replay.generation import Generation, shared_length
from rescind_services.replay.model import Model
from rescind_services.replay.residency import Residency

# Prompts join a pass until it has this many tokens. A larger pass is no faster for each token.
PASS_TOKENS = 256
# A turn starts with room for this many new tokens. Most end well before their limit.
FIRST_ROOM = 256


class Job(NamedTuple):
    session: SessionKey | None
    generation: Generation
    ended: Future[None]


class Scheduler:
    """Turns join and leave between passes, so a short one never waits for a long one."""

    def __init__(self, model: Model, batch: int, cache_bytes: int, share_passes: bool) -> None:
        self.residency = Residency(cache_bytes, model.bytes_per_token)
        self.passes = 0
        self._model, self._batch, self._share_passes = model, batch, share_passes
        # Lower than `batch` from when memory runs out until the engine is next idle.
        self._at_once = batch
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        # What a session's turn, already under way when `retain` came, may leave behind.
        self._owed_crops: dict[Generation, int] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def sessions(self) -> list[SessionKey]:
        active = (job.session for job in self._running + self._waiting if job.session)
        return list(dict.fromkeys([*self.residency.sessions(), *active]))

    def add(self, job: Job) -> None:
        if not self.busy:
            self._at_once = self._batch
        self._waiting.append(job)

    def retain(self, session: SessionKey, tokens: list[int]) -> Fate:
        fate: Fate = "zeroed" if session in self.sessions() else "not held"
        if cache := self.residency.get(session):
            if length := shared_length(cache.tokens, tokens):
                cache.crop(length)
            else:
                self.residency.drop(session)
        for job in self._running + self._waiting:
            if job.session == session:
                length = shared_length(job.generation.prompt, tokens)
                owed = self._owed_crops.get(job.generation, length)
                self._owed_crops[job.generation] = min(length, owed)
        return fate

    def step(self) -> None:
        """Make one pass. Raises only if the device has failed for good."""
        self._admit()
        if not self._running:
            return
        try:
            self._advance()
        except Exception as error:  # noqa: BLE001 (each caller is told, and the engine lives on)
            self._model.check_devices()
            if not (isinstance(error, OutOfMemoryError) and self._make_room()):
                for job in self._running.copy():
                    self._end(job, error)
        for job in [job for job in self._running if job.generation.done]:
            self._end(job, None)

    def close(self, error: Exception) -> None:
        for job in self._running.copy():
            self._end(job, error)
        while self._waiting:
            self._waiting.pop().ended.set_exception(error)
        self._drop_idle()

    def _drop_idle(self) -> bool:
        for session in (idle := self.residency.sessions()):
            self.residency.drop(session)
        return bool(idle)

    def _make_room(self) -> bool:
        """Have the running turns start again, fewer at once. False if that would free nothing."""
        if len(self._running) == 1 and not self._drop_idle():
            return False
        self._at_once = max(len(self._running) // 2, 1)
        for job in self._running:
            # The pass that failed has written some layers and not others.
            self.residency.take_back(job.generation.cache, None)
        self._waiting, self._running = self._running + self._waiting, []
        return True

    def _admit(self) -> None:
        for job in self._waiting.copy():
            if len(self._running) >= self._at_once:
                return
            if job.session and any(other.session == job.session for other in self._running):
                continue
            generation = job.generation
            tokens = len(generation.prompt) + min(generation.limit, FIRST_ROOM)
            try:
                cache = self.residency.lend(job.session, tokens)
            except Exception as error:  # noqa: BLE001 (this turn fails or waits, and no other)
                self._model.check_devices()
                if isinstance(error, OutOfMemoryError) and (self._running or self._drop_idle()):
                    self._at_once = max(len(self._running), 1)
                    return
                self._waiting.remove(job)
                self._owed_crops.pop(generation, None)
                job.ended.set_exception(error)
                continue
            if cache is None:
                return
            generation.start(cache, self._model.croppable)
            self._waiting.remove(job)
            self._running.append(job)

    def _advance(self) -> None:
        planned: list[tuple[Generation, Piece]] = []
        room = PASS_TOKENS
        for _, generation, _ in self._running:
            if not generation.prefilling:
                planned.append((generation, generation.next_piece()))
            while generation.prefilling and room > 0:
                planned.append((generation, generation.next_piece()))
                room -= len(planned[-1][1].tokens)
        for generation, piece in planned:
            if piece.wanted:
                held = len(generation.prompt) + len(generation.produced)
                self.residency.grow(piece.cache, held + piece.wanted - 1)
        for group in [planned] if self._share_passes else [[one] for one in planned]:
            results = self._model.forward([piece for _, piece in group])
            self.passes += 1
            for (generation, piece), logits in zip(group, results, strict=True):
                if piece.wanted:
                    generation.accept(logits)

    def _end(self, job: Job, error: Exception | None) -> None:
        self._running.remove(job)
        cache = job.generation.cache
        length = self._owed_crops.pop(job.generation, len(cache.tokens))
        keep = error is None and self._model.croppable and length > 0
        if keep:
            cache.crop(length)
        self.residency.take_back(cache, job.session if keep else None)
        if error is None:
            job.ended.set_result(None)
        else:
            job.ended.set_exception(error)
