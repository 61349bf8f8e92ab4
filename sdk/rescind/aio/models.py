"""A user's chat model, as the blocking SDK can call it from an event loop."""

from collections.abc import Callable
from typing import Any

from rescind.aio.bridge import blocking


def blocking_model(model: Callable[..., Any]) -> Callable[..., Any]:
    """As `blocking`, and it keeps the model's way of giving structured output."""
    bridged = blocking(model)
    if structured := getattr(model, "structured", None):
        vars(bridged)["structured"] = blocking(structured)
    return bridged
