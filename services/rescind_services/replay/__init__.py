"""Rebuilds tainted sessions with a model. Only `load` needs torch."""

from rescind_schema.extras import require
from rescind_services.replay.backend import (
    DEFAULT_BATCH,
    DEFAULT_CACHE_BYTES,
    Backend,
    Decoding,
    Mode,
)
from rescind_services.replay.hosted import Hosted
from rescind_services.replay.worker import Worker

__all__ = ["DEFAULT_MODEL", "Decoding", "Hosted", "Worker", "load"]

#: Small enough for any laptop. Rebuild real sessions with the model that their agents use.
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(
    model: str = DEFAULT_MODEL,
    *,
    mode: Mode = "exact",
    device: str = "auto",
    dtype: str = "auto",
    batch: int = DEFAULT_BATCH,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
) -> Backend:
    """A transformers model, by name or folder, with room for its sessions' caches."""
    require("replay", "torch", "transformers")
    from rescind_services.replay.engine import Engine
    from rescind_services.replay.model import Model

    return Engine(Model(model, device, dtype), mode, batch, cache_bytes)
