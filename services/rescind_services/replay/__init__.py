"""Rebuilds tainted sessions with a model. Only `load` needs torch."""

from rescind_schema.errors import Invalid
from rescind_schema.extras import require
from rescind_services.replay.backend import (
    DEFAULT_BATCH,
    DEFAULT_CACHE_BYTES,
    Backend,
    Decoding,
    Mode,
)
from rescind_services.replay.hosted import DEFAULT_TIMEOUT_SECONDS, Hosted
from rescind_services.replay.llama_cpp import LlamaCpp
from rescind_services.replay.salted import Salted
from rescind_services.replay.worker import Worker

__all__ = ["DEFAULT_MODEL", "Decoding", "Hosted", "Worker", "connect", "load"]

#: Small enough for any laptop. Rebuild real sessions with the model that their agents use.
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVERS = ("vllm", "sglang", "llama.cpp")


def connect(
    server: str,
    url: str,
    model: str | None = None,
    *,
    api_key: str | None = None,
    batch: int = DEFAULT_BATCH,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Backend:
    """A serving engine. Raises `Invalid` if it is not set up to reuse caches and keep them apart.

    Args:
        server: `"vllm"`, `"sglang"` or `"llama.cpp"`.
        url: Its address, up to and including `/v1`.
        model: For sessions that recorded none. By default, the first that the server lists.
        api_key: The server's key.
        batch: How many turns to ask for at once.
        timeout: How many seconds to wait for one answer.
    """
    if server not in SERVERS:
        raise Invalid(f"server must be one of {', '.join(SERVERS)}, not {server!r}")
    if server == "llama.cpp":
        return LlamaCpp(url, model, api_key, batch, timeout=timeout)
    return Salted(url, model, api_key, batch, engine=server, timeout=timeout)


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
