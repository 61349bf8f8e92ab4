"""A transformers model, and the forward pass that the scheduler asks of it."""

import inspect
import sys
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import GatedRepoError
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, DynamicLayer
from transformers.utils.logging import disable_progress_bar

from rescind_schema.errors import Invalid
from rescind_services.replay.cache import Cache, Piece
from rescind_services.replay.kernels import (
    ATTENTION,
    Span,
    causal_mask,
    pinned_attention,
    steady_rows,
)
from rescind_services.replay.template import Template

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

# For a model that names no limit of its own, such as a recurrent one.
_UNBOUNDED_CONTEXT = 1 << 20
# Lengths of the trial pieces: kernels tend to switch at one row and at a handful.
_TRIAL_LENGTHS = (1, 3, 28)
# Two sound implementations of attention differ by rounding; a missing feature, by far more.
_TRIAL_TOLERANCE = {torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}


class Model:
    """What the model can do is found by trial at load, not from a list of architectures.

    `croppable`: its state is one key and value a token, which pieces can be appended to and cut
    from. Otherwise (sliding window, recurrent) every turn is prefilled from the start.
    `steady`: sharing a pass changes no bit of any session's result.
    """

    def __init__(self, name: str, device: str = "auto", dtype: str = "auto") -> None:
        self.name = name
        chosen = _choose_device(device)
        self.dtype = _choose_dtype(dtype, chosen)
        # Weights go straight to the GPUs, as many as they need. Quantised ones cannot move later.
        placement = {"device_map": "auto"} if chosen.type == "cuda" else {}
        tokenizer, self._network = _load(name, dtype=self.dtype, **placement)
        self.device: torch.device = self._network.eval().device
        self._like = torch.empty(0, dtype=self.dtype, device=self.device)
        self._parameters = inspect.signature(self._network.forward).parameters
        self.template = Template(tokenizer)
        config = self._network.config.get_text_config(decoder=True)
        self.context: int = getattr(config, "max_position_embeddings", 0) or _UNBOUNDED_CONTEXT
        self.stops = _stops(tokenizer, self._network.generation_config)
        self.bytes_per_token = 0
        with pinned_attention(self.device):
            self.croppable = _has_plain_attention(self._network, config) and self._adopt_pieces()
        self.steady = self.croppable and self._is_steady()

    def forward(self, pieces: Sequence[Piece]) -> list[torch.Tensor]:
        """Append each piece to its cache, in order, and return the logits that each wants."""
        with pinned_attention(self.device):
            if self.croppable:
                return self._forward_together(pieces)
            return [self._forward_stock(piece) for piece in pieces]

    def is_named(self, name: str) -> bool:
        """Whether this is the model of that name. A folder is, if its real path ends with it."""
        folder = Path(self.name)
        return name == self.name or (
            folder.is_dir() and folder.resolve().as_posix().endswith(f"/{name}")
        )

    def check_devices(self) -> None:
        """Raise if a device no longer works, as after an illegal memory access."""
        for device in {weights.device for weights in self._network.parameters()}:
            if device.type == "cuda":
                torch.cuda.synchronize(device)

    @torch.inference_mode()
    def _forward_together(self, pieces: Sequence[Piece]) -> list[torch.Tensor]:
        ends = list(accumulate(len(piece.tokens) for piece in pieces))
        spans: list[Span] = []
        positions: list[int] = []
        wanted: list[int] = []
        for piece, end in zip(pieces, ends, strict=True):
            start, count = len(piece.cache.tokens), len(piece.tokens)
            mask = causal_mask(start, count, self._like)
            spans.append(Span(piece.cache, slice(end - count, end), start, mask))
            positions += range(start, start + count)
            wanted += range(end - piece.wanted, end)
            piece.cache.tokens += piece.tokens
        logits = self._network(
            input_ids=self._row([token for piece in pieces for token in piece.tokens]),
            position_ids=self._row(positions),
            # A list, since a tensor would be moved to the first GPU and the last layer may be on
            # another. Not every kernel takes zero rows.
            logits_to_keep=wanted or [0],
            use_cache=False,
            spans=spans,
        ).logits[0, : len(wanted)]
        return list(logits.split([piece.wanted for piece in pieces]))

    @torch.inference_mode()
    def _forward_stock(self, piece: Piece) -> torch.Tensor:
        state = "cache_params" if "cache_params" in self._parameters else "past_key_values"
        options = {state: piece.cache.opaque}
        if "logits_to_keep" in self._parameters:
            options["logits_to_keep"] = piece.wanted
        output = self._network(input_ids=self._row(piece.tokens), use_cache=True, **options)
        piece.cache.opaque = output[state]
        piece.cache.tokens += piece.tokens
        logits: torch.Tensor = output.logits[0, -piece.wanted :]
        return logits

    def _adopt_pieces(self) -> bool:
        """Switch to attention by pieces, if that gives the logits of the stock model."""
        piece = _trial_piece(_TRIAL_LENGTHS[1])
        expected = self._forward_stock(piece._replace(cache=Cache())).float()
        stock = self._network.config._attn_implementation
        self._network.set_attn_implementation(ATTENTION)
        try:
            error = (self._forward_together([piece])[0].float() - expected).norm() / expected.norm()
        except NotImplementedError:
            error = float("inf")
        held = sum(buffer.nbytes for buffer in piece.cache.buffers())
        if not (held and error < _TRIAL_TOLERANCE[self.dtype]):
            self._network.set_attn_implementation(stock)
            return False
        self.bytes_per_token = held // piece.cache.capacity
        # Routers of mixture models read their weights directly, which packing would break.
        if not any("experts" in name for name, _ in self._network.named_modules()):
            steady_rows(self._network)
        return True

    def _is_steady(self) -> bool:
        together = self.forward([_trial_piece(length) for length in _TRIAL_LENGTHS])
        alone = [self.forward([_trial_piece(length)])[0] for length in _TRIAL_LENGTHS]
        return all(map(torch.equal, together, alone))

    def _row(self, numbers: list[int]) -> torch.Tensor:
        return torch.tensor([numbers], device=self.device)


def _trial_piece(length: int) -> Piece:
    cache = Cache()
    cache.reserve(length)
    return Piece(cache, list(range(10, 10 + length)), wanted=1)


def _has_plain_attention(network: Any, config: Any) -> bool:
    # These rotary embeddings rescale with the longest position in the pass.
    rescaled = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return (
        network.is_backend_compatible()
        and rescaled not in ("dynamic", "longrope")
        and not getattr(config, "attn_logit_softcapping", None)
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)
    )


def _load(name: str, **options: Any) -> tuple[Any, Any]:
    if not sys.stderr.isatty():
        disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        try:
            # Once fetched, a model stays as it is: a twin needs the same weights.
            return _read(name, local_files_only=True, **options)
        except (OSError, ValueError):
            if Path(name).exists():
                raise
        # The loaders would try each file many times before saying that the hub is out of reach.
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
        return _read(name, local_files_only=False, **options)
    except GatedRepoError as error:
        raise Invalid(
            f"the model {name} is gated: accept its licence on the hub, and set HF_TOKEN"
        ) from error
    except Exception as error:  # Hub, HTTP, weights and tokenizer have no error in common.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Invalid(f"cannot load the model {name}: {cause}") from error


def _read(name: str, local_files_only: bool, **options: Any) -> tuple[Any, Any]:
    network = AutoModelForCausalLM.from_pretrained(
        name, local_files_only=local_files_only, trust_remote_code=False, **options
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(
        name, local_files_only=local_files_only, trust_remote_code=False
    )
    if not tokenizer.chat_template:
        raise Invalid("it has no chat template; choose an instruction-tuned model")
    return tokenizer, network


def _stops(tokenizer: Any, generation: Any) -> frozenset[int]:
    declared = generation.eos_token_id
    stops = [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
    return frozenset(token for token in stops if token is not None)


def _choose_device(device: str) -> torch.device:
    if device not in ("auto", "cpu", "cuda"):
        raise Invalid(f"device must be auto, cpu or cuda, not {device!r}")
    if device == "cpu":
        return torch.device("cpu")
    if device == "cuda" and not torch.cuda.is_available():
        raise Invalid("device cuda was asked for, but torch sees no GPU; use cpu or auto")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _choose_dtype(dtype: str, device: torch.device) -> torch.dtype:
    if dtype == "auto":
        return torch.bfloat16 if device.type == "cuda" else torch.float32
    if dtype not in DTYPES:
        raise Invalid(f"dtype must be auto or one of {', '.join(DTYPES)}, not {dtype!r}")
    return DTYPES[dtype]
