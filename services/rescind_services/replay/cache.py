"""One session's keys and values. Whatever leaves a cache is overwritten with zeros first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from rescind_services.replay.backend import Decoding


class Cache:
    """Buffers that are written in place, so that there is one copy of each value to destroy.

    transformers' own cache reallocates at every token, and its `crop` only narrows a view.
    """

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.checkpoints: list[int] = []
        self.capacity = 0
        #: Of its latest turn. The date and switches in it decide which tokens a message has.
        self.decoding = Decoding()
        self._layers: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        # The cache of a model that keeps its own, which can be destroyed but not cropped.
        self.opaque: Any = None

    def write(
        self, layer: int, start: int, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Store `[1, heads, tokens, width]` at `start`; return everything up to its end."""
        if layer not in self._layers:
            self._layers[layer] = (self._blank(keys), self._blank(values))
        all_keys, all_values = self._layers[layer]
        end = start + keys.shape[2]
        all_keys[:, :, start:end] = keys
        all_values[:, :, start:end] = values
        return all_keys[:, :, :end], all_values[:, :, :end]

    @torch.inference_mode()
    def reserve(self, capacity: int) -> None:
        """Make room for this many tokens."""
        if capacity <= self.capacity:
            return
        self.capacity = capacity
        for layer, (keys, values) in self._layers.items():
            # Both are allocated first, so that running out of memory strands no copy.
            self._layers[layer] = grown = (self._blank(keys), self._blank(values))
            for old, new in zip((keys, values), grown, strict=True):
                new[:, :, : old.shape[2]] = old
                old.zero_()

    @torch.inference_mode()
    def crop(self, length: int) -> None:
        """Keep the first `length` tokens and zero the rest."""
        if length >= len(self.tokens):
            return
        assert self.opaque is None, "an opaque cache can only be destroyed"
        for buffer in self.buffers():
            buffer[:, :, length : len(self.tokens)].zero_()
        del self.tokens[length:]
        self.checkpoints = [position for position in self.checkpoints if position <= length]

    @torch.inference_mode()
    def destroy(self) -> None:
        for buffer in self.buffers():
            # A sliding window is a view of a larger tensor, all of which has to go.
            buffer.new_empty(0).set_(buffer.untyped_storage()).zero_()
        self.tokens, self.checkpoints, self.capacity = [], [], 0
        self._layers, self.opaque, self.decoding = {}, None, Decoding()

    @torch.inference_mode()
    def copy(self) -> "Cache":
        other = Cache()
        other.tokens, other.checkpoints = self.tokens.copy(), self.checkpoints.copy()
        other.capacity, other.decoding = self.capacity, self.decoding
        other._layers = {layer: (k.clone(), v.clone()) for layer, (k, v) in self._layers.items()}
        return other

    def buffers(self) -> Iterator[torch.Tensor]:
        for pair in self._layers.values():
            yield from pair
        for layer in getattr(self.opaque, "layers", ()):
            yield from _tensors(vars(layer))

    def _blank(self, like: torch.Tensor) -> torch.Tensor:
        return like.new_zeros(1, like.shape[1], self.capacity, like.shape[3])


class Piece(NamedTuple):
    """Tokens to append to a cache, and for how many of the last of them logits are wanted."""

    cache: Cache
    tokens: list[int]
    wanted: int


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
