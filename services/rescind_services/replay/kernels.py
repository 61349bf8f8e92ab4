"""Lets sessions share a forward pass without touching each other's numbers.

A pass is one row of tokens with no padding. Attention runs piece by piece, against each session's
own cache, so it cannot depend on what else is in the pass. The other layers work row by row, but
their stock kernels round differently as the number of rows changes; on a CPU they are replaced.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from rescind_services.replay.cache import Cache

ATTENTION = "rescind_pieces"

# ATen shares a larger tensor among threads, and some builds finish each share with a scalar
# loop whose `exp` rounds differently from the vector one.
_SERIAL_ELEMENTS = 32_768 - 1


class Span(NamedTuple):
    """Where a piece lies in the pass and in its cache."""

    cache: Cache
    rows: slice
    start: int
    mask: torch.Tensor | None


def pinned_attention(device: torch.device) -> AbstractContextManager[Any]:
    """On newer GPUs torch prefers cuDNN, which plans anew for each shape and is not repeatable."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def causal_mask(start: int, count: int, like: torch.Tensor) -> torch.Tensor | None:
    if count == 1:
        return None
    return like.new_full((count, start + count), float("-inf")).triu_(start + 1)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    spans: Sequence[Span] = (),
    scaling: float | None = None,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    if not spans:
        raise NotImplementedError("this architecture does not hand its arguments on to attention")
    heads, shared_heads = query.shape[1], key.shape[1]
    outputs = []
    for cache, rows, start, mask in spans:
        keys, values = cache.write(module.layer_idx, start, key[:, :, rows], value[:, :, rows])
        # Heads that share keys become rows of one query. So the keys are read once, and the kernel
        # need not know of grouped queries, which the one pinned for CUDA does not.
        asked = query[:, :, rows].reshape(1, shared_heads, -1, query.shape[3])
        if mask is not None:
            mask = mask.to(query.device).repeat(heads // shared_heads, 1)
        output = nn.functional.scaled_dot_product_attention(
            asked, keys, values, mask, scale=scaling
        )
        outputs.append(output.reshape(1, heads, -1, value.shape[3]))
    return torch.cat(outputs, dim=2).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend)


class _PackedLinear(nn.Module):
    """oneDNN's product with packed weights: a row's sum has one order for any number of rows."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 8)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, rows: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")


class _SerialActivation(nn.Module):
    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self._activation = activation

    def forward(self, rows: torch.Tensor) -> Any:
        if rows.numel() <= _SERIAL_ELEMENTS:
            return self._activation(rows)
        slabs = torch.split(rows, max(1, _SERIAL_ELEMENTS // rows.shape[-1]), dim=-2)
        return torch.cat([self._activation(slab) for slab in slabs], dim=-2)


def steady_rows(network: nn.Module) -> None:
    """Where torch allows it, make each row's result independent of the rows beside it."""
    weight = next(network.parameters())
    packable = hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    if not (packable and weight.device.type == "cpu" and weight.dtype == torch.float32):
        return
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, _PackedLinear(child))
            elif name == "act_fn":
                setattr(parent, name, _SerialActivation(child))
