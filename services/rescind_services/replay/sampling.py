"""Chooses a token from logits, with noise that a twin session draws too."""

import hashlib

import torch

from rescind_services.replay.backend import Decoding


def choose(logits: torch.Tensor, decoding: Decoding, turn: int, position: int) -> int:
    """The token at `position` of a session's `turn`th model turn.

    This is the Gumbel-max draw, and its noise depends on the seed, turn and position alone. No
    generator carries state from a revoked turn, a refused draft or a neighbour in the batch. It is
    drawn where the logits are, so only one number leaves the device.
    """
    if decoding.temperature == 0:
        return int(logits.argmax())
    digest = hashlib.sha256(f"{decoding.seed}/{turn}/{position}".encode()).digest()
    generator = torch.Generator(logits.device).manual_seed(int.from_bytes(digest[:8]))
    uniform = torch.rand(
        logits.shape, generator=generator, dtype=torch.float64, device=logits.device
    )
    noise = -(-uniform.log()).log()
    return int((logits.double() + decoding.temperature * noise).argmax())
