"""One turn in progress: what to reuse, what to feed next, and which guesses held."""

from collections import deque
from collections.abc import Sequence, Set
from itertools import pairwise

import torch

from rescind_services.replay.backend import Decoding
from rescind_services.replay.cache import Cache, Piece
from rescind_services.replay.drafts import Drafter
from rescind_services.replay.sampling import choose

# A long message is fed in pieces of this size, so that others in the batch are not kept waiting.
# Changing it changes the last bits of every cache.
MAX_PIECE = 256


def checkpoints(tokens: Sequence[int], stops: Set[int]) -> list[int]:
    """Where a prompt is cut into pieces: after each turn, and within a long one.

    Rounding depends on where the cuts fall. Each cut depends only on the tokens before it, so a
    warm cache, a cold one and a twin's are all cut alike and hold the same bits.
    """
    cuts = [0]
    for position, token in enumerate(tokens, start=1):
        if token in stops or position - cuts[-1] == MAX_PIECE:
            cuts.append(position)
    return cuts[1:]


def shared_length(left: Sequence[int], right: Sequence[int]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differences, min(len(left), len(right)))


class Generation:
    """With a drafter, any shared prefix is reused. Without, only up to a checkpoint."""

    def __init__(
        self,
        prompt: list[int],
        decoding: Decoding,
        turn: int,
        limit: int,
        stops: Set[int],
        drafter: Drafter | None,
    ) -> None:
        self.prompt = prompt
        self.limit = limit
        self.produced: list[int] = []
        self.reused = 0
        self.computed = 0
        self.stopped = False
        self._decoding, self._turn, self._stops, self._drafter = decoding, turn, stops, drafter
        self._unfed: deque[list[int]] = deque()
        self._guess: list[int] = []

    @property
    def done(self) -> bool:
        return self.stopped or len(self.produced) == self.limit

    @property
    def prefilling(self) -> bool:
        return bool(self._unfed)

    def start(self, cache: Cache, croppable: bool) -> None:
        """Crop the cache to what it shares with the prompt, and queue the rest. It may restart."""
        self.cache, cache.decoding = cache, self._decoding
        self.produced, self.stopped = [], False
        self._unfed.clear()
        cuts = checkpoints(self.prompt, self._stops) if croppable else []
        # The last token is always fed, since its logits are not kept.
        self.reused = shared_length(cache.tokens, self.prompt[:-1])
        if self._drafter is None:
            self.reused = max((at for at in cache.checkpoints if at <= self.reused), default=0)
        cache.crop(self.reused)
        cache.checkpoints = cuts
        edges = sorted({self.reused, len(self.prompt), *(at for at in cuts if at > self.reused)})
        self._unfed.extend(self.prompt[start:end] for start, end in pairwise(edges))

    def next_piece(self) -> Piece:
        tokens = self._unfed.popleft() if self._unfed else self.produced[-1:]
        wanted = 0
        if not self._unfed:
            room = self.limit - len(self.produced) - 1
            self._guess = self._drafter.guess(self.produced, room) if self._drafter else []
            tokens, wanted = tokens + self._guess, 1 + len(self._guess)
        self.computed += len(tokens)
        return Piece(self.cache, tokens, wanted)

    def accept(self, logits: torch.Tensor) -> None:
        """Take the model's own choices for as long as they agree with the guess."""
        for row, guessed in zip(logits, [*self._guess, None], strict=True):
            token = choose(row, self._decoding, self._turn, len(self.produced))
            self.produced.append(token)
            self.stopped = token in self._stops
            if self.stopped or token != guessed:
                break
        # What was guessed wrongly may be the revoked fact itself.
        self.cache.crop(len(self.prompt) + len(self.produced) - 1)
